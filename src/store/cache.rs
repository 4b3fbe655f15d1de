//! Caches each server's last listing in SQLite. The key is the fingerprint of the server's definition.
//! Definitions with equal listings share one copy.

use std::path::{Path, PathBuf};
use std::sync::Once;

use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::database::{self, Database};
use crate::digest::sha256;

const SCHEMA: &str = "PRAGMA auto_vacuum = FULL; \
    CREATE TABLE IF NOT EXISTS listings (digest TEXT PRIMARY KEY, bytes INTEGER NOT NULL, json TEXT NOT NULL); \
    CREATE TABLE IF NOT EXISTS definitions \
    (fingerprint TEXT PRIMARY KEY, digest TEXT NOT NULL, handshake_hint TEXT, listed_at INTEGER NOT NULL)";
/// Each new token or directory can give a server a new fingerprint, so without limits the file would keep growing.
const MAX_DEFINITIONS: u32 = 2000;
const MAX_BYTES: u32 = 128 << 20;

pub struct Row {
    /// A `Listing`, as JSON.
    pub listing: String,
    /// The SHA-256 of `listing`.
    pub digest: String,
    /// Data that the source saves for its next start.
    pub handshake_hint: Option<String>,
    /// Milliseconds since the epoch.
    pub listed_at: i64,
}

pub struct Cache {
    database: Database,
    /// The file of format 1, which had a copy of the listing for each definition.
    old_file: PathBuf,
    migration: Once,
}

impl Cache {
    pub fn new(state: &Path) -> Self {
        let database = Database::new(state, "catalogs-2.db", SCHEMA);
        Self { database, old_file: state.join("catalogs-1.db"), migration: Once::new() }
    }

    fn database(&self) -> &Database {
        self.migration.call_once(|| {
            let old_file = self.old_file.clone();
            if old_file.exists() {
                self.database.write(move |database| migrate(&old_file, database));
            }
        });
        &self.database
    }

    /// Reads a row, and passes it to `parse`, which also runs in the background.
    pub async fn get<T: Send + 'static>(
        &self,
        fingerprint: String,
        parse: impl Fn(Row) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let read = move |database: &Connection| {
            let mut query = database.prepare_cached(
                "SELECT json, digest, handshake_hint, listed_at FROM definitions JOIN listings USING (digest) \
                 WHERE fingerprint = ?",
            )?;
            let row = query.query_row([&fingerprint], |row| row.try_into()).optional()?;
            Ok(row.and_then(|(listing, digest, handshake_hint, listed_at)| {
                parse(Row { listing, digest, handshake_hint, listed_at })
            }))
        };
        self.database().read(read).await?
    }

    pub fn put(&self, fingerprint: String, row: Row) {
        self.database().write(move |database| {
            let transaction = database.unchecked_transaction()?;
            insert(database, &fingerprint, &row)?;
            trim(database, MAX_BYTES)?;
            transaction.commit()
        });
    }

    pub async fn flush(&self) {
        self.database.flush().await;
    }
}

fn insert(database: &Connection, fingerprint: &str, row: &Row) -> rusqlite::Result<()> {
    // The comparison mends a stored copy that has been damaged.
    database.execute(
        "INSERT INTO listings VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET json = ?3 WHERE json != ?3",
        (&row.digest, row.listing.len() as i64, &row.listing),
    )?;
    database.execute(
        "REPLACE INTO definitions VALUES (?, ?, ?, ?)",
        (fingerprint, &row.digest, &row.handshake_hint, row.listed_at),
    )?;
    Ok(())
}

/// Keeps the most recently listed definitions, and as many of their listings as fit in `max_bytes`.
fn trim(database: &Connection, max_bytes: u32) -> rusqlite::Result<()> {
    database.execute(
        "DELETE FROM definitions WHERE rowid IN \
         (SELECT rowid FROM definitions ORDER BY listed_at DESC LIMIT -1 OFFSET ?)",
        [MAX_DEFINITIONS],
    )?;
    database.execute(
        "DELETE FROM listings WHERE digest NOT IN (SELECT digest FROM \
         (SELECT digest, sum(bytes) OVER (ORDER BY max(listed_at) DESC, digest) AS total \
          FROM definitions JOIN listings USING (digest) GROUP BY digest) WHERE total <= ?)",
        [max_bytes],
    )?;
    Ok(())
}

/// Moves the rows of format 1 into `database`. A row that cannot be read only costs one listing, so it is skipped.
fn migrate(old_file: &Path, database: &Connection) -> rusqlite::Result<()> {
    let transaction = database.unchecked_transaction()?;
    if let Ok(old) = Connection::open_with_flags(old_file, OpenFlags::SQLITE_OPEN_READ_WRITE)
        && let Ok(mut query) = old.prepare("SELECT fingerprint, listing, memo, listed_at FROM catalogs")
    {
        let rows = query.query_map([], |row| <(String, String, _, _)>::try_from(row))?;
        for (fingerprint, listing, handshake_hint, listed_at) in rows.flatten() {
            let digest = sha256(listing.as_bytes());
            insert(database, &fingerprint, &Row { listing, digest, handshake_hint, listed_at })?;
        }
    }
    transaction.commit()?;
    database::remove(old_file);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_listings_count_once_and_the_oldest_goes_when_they_do_not_fit() {
        let database = Connection::open_in_memory().unwrap();
        database.execute_batch(SCHEMA).unwrap();
        for (listed_at, listing) in (0..).zip(["aaaa", "bbbb", "aaaa", "cccc", "aaaa"]) {
            let row =
                Row { listing: listing.into(), digest: listing.into(), handshake_hint: None, listed_at };
            insert(&database, &format!("definition {listed_at}"), &row).unwrap();
        }
        trim(&database, 8).unwrap();
        let kept = "SELECT group_concat(json ORDER BY json) FROM listings";
        assert_eq!(database.query_row(kept, [], |row| row.get::<_, String>(0)).unwrap(), "aaaa,cccc");
    }
}

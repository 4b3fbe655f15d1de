//! Caches each server's last listing in SQLite. The key is the fingerprint of the server's definition.

use std::path::Path;

use rusqlite::OptionalExtension;

use super::database::Database;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS catalogs \
    (fingerprint TEXT PRIMARY KEY, listing TEXT NOT NULL, memo TEXT, listed_at INTEGER NOT NULL)";
/// Each new token gives a server a new fingerprint, so without a limit the table would keep growing.
const MAX_ROWS: u32 = 2000;

pub struct Row {
    /// A `Listing`, as JSON.
    pub listing: String,
    /// Data that the source saves for its next start.
    pub handshake_hint: Option<String>,
    /// Milliseconds since the epoch.
    pub listed_at: i64,
}

pub struct Cache(Database);

impl Cache {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, "catalogs-1.db", SCHEMA))
    }

    pub fn get(&mut self, fingerprint: &str) -> Option<Row> {
        // Do not create the file for a read, because that would delay the server's first start.
        if !self.0.exists() {
            return None;
        }
        self.0.with(|database| {
            let read = |row: &rusqlite::Row| {
                Ok(Row { listing: row.get(0)?, handshake_hint: row.get(1)?, listed_at: row.get(2)? })
            };
            let mut query = database
                .prepare_cached("SELECT listing, memo, listed_at FROM catalogs WHERE fingerprint = ?")?;
            query.query_row([fingerprint], read).optional()
        })?
    }

    /// Updates the time of a listing that has not changed. If the row is missing or differs, writes it again.
    pub fn touch(&mut self, fingerprint: &str, row: &Row) {
        let update = "UPDATE catalogs SET listed_at = ? WHERE fingerprint = ? AND listing = ?";
        if self.0.with(|database| database.execute(update, (row.listed_at, fingerprint, &row.listing)))
            == Some(0)
        {
            self.put(fingerprint, row);
        }
    }

    pub fn put(&mut self, fingerprint: &str, row: &Row) {
        self.0.with(|database| {
            database.execute(
                "REPLACE INTO catalogs VALUES (?, ?, ?, ?)",
                (fingerprint, &row.listing, &row.handshake_hint, row.listed_at),
            )?;
            let excess_rows = "SELECT rowid FROM catalogs ORDER BY listed_at DESC LIMIT -1 OFFSET ?";
            database.execute(&format!("DELETE FROM catalogs WHERE rowid IN ({excess_rows})"), [MAX_ROWS])
        });
    }
}

//! Each server's last listing, in SQLite, by the fingerprint of its definition.

use std::path::Path;

use rusqlite::OptionalExtension;

use super::database::Database;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS catalogs \
    (fingerprint TEXT PRIMARY KEY, listing TEXT NOT NULL, memo TEXT, listed_at INTEGER NOT NULL)";
/// A changed token is a new definition, so rows would pile up.
const ROWS_KEPT: u32 = 2000;

pub struct Row {
    /// A `Listing`, as JSON.
    pub listing: String,
    /// What the source wants to be told when it next starts.
    pub memo: Option<String>,
    /// Milliseconds since the epoch.
    pub listed_at: i64,
}

pub struct Cache(Database);

impl Cache {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, "catalogs-1.db", SCHEMA))
    }

    pub fn get(&mut self, fingerprint: &str) -> Option<Row> {
        // Making the file can wait until a server has started.
        self.0.exists().then_some(())?;
        self.0.with(|database| {
            let read = |row: &rusqlite::Row| {
                Ok(Row { listing: row.get(0)?, memo: row.get(1)?, listed_at: row.get(2)? })
            };
            let mut query = database
                .prepare_cached("SELECT listing, memo, listed_at FROM catalogs WHERE fingerprint = ?")?;
            query.query_row([fingerprint], read).optional()
        })?
    }

    /// Notes that the server was listed again, with the same outcome. The row may have been lost since.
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
                (fingerprint, &row.listing, &row.memo, row.listed_at),
            )?;
            let beyond_the_newest = "SELECT rowid FROM catalogs ORDER BY listed_at DESC LIMIT -1 OFFSET ?";
            database
                .execute(&format!("DELETE FROM catalogs WHERE rowid IN ({beyond_the_newest})"), [ROWS_KEPT])
        });
    }
}

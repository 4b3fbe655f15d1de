//! Which sessions have an instance of which entry, for the next daemon to know what was lost.

use std::path::Path;

use super::database::Database;

/// A session that has not come back within a week is not coming.
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS holdings (session TEXT, entry TEXT, since INTEGER, \
    PRIMARY KEY (session, entry)); DELETE FROM holdings WHERE since < unixepoch('now', '-7 days')";

pub struct Holdings(Database);

impl Holdings {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, "sessions-1.db", SCHEMA))
    }

    pub fn all(&mut self) -> Vec<(String, String)> {
        let read = |database: &rusqlite::Connection| {
            database
                .prepare("SELECT session, entry FROM holdings")?
                .query_map([], |row| row.try_into())?
                .collect()
        };
        self.0.with(read).unwrap_or_default()
    }

    pub fn set(&mut self, session: &str, entry: &str, is_held: bool) {
        let change = match is_held {
            true => "REPLACE INTO holdings VALUES (?, ?, unixepoch())",
            false => "DELETE FROM holdings WHERE session = ? AND entry = ?",
        };
        self.0.with(|database| database.execute(change, [session, entry]));
    }
}

//! Records which sessions rely on an instance of which server. After a restart, the next daemon uses this to
//! tell those sessions that their state was lost.

use std::path::Path;

use super::database::Database;

const FILE: &str = "sessions-1.db";
/// Rows older than a week are deleted, because such a session is unlikely to return.
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS holdings \
    (dependant TEXT, server TEXT, fingerprint TEXT, since INTEGER, PRIMARY KEY (dependant, fingerprint)); \
    DELETE FROM holdings WHERE since < unixepoch('now', '-7 days')";

pub struct SessionRecord {
    /// A session's id, or `pid:N`.
    pub dependant: String,
    pub server: String,
    pub fingerprint: String,
}

pub struct SessionRecords(Database);

impl SessionRecords {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, FILE, SCHEMA))
    }

    pub fn all(&mut self) -> Vec<SessionRecord> {
        let holding = |row: &rusqlite::Row| {
            Ok(SessionRecord { dependant: row.get(0)?, server: row.get(1)?, fingerprint: row.get(2)? })
        };
        let read = |database: &rusqlite::Connection| {
            database
                .prepare("SELECT dependant, server, fingerprint FROM holdings")?
                .query_map([], holding)?
                .collect()
        };
        if !self.0.exists() {
            return Vec::new();
        }
        self.0.with(read).unwrap_or_default()
    }

    pub fn add(&mut self, SessionRecord { dependant, server, fingerprint }: &SessionRecord) {
        self.0.with(|database| {
            database.execute(
                "REPLACE INTO holdings VALUES (?, ?, ?, unixepoch())",
                [dependant, server, fingerprint],
            )
        });
    }

    pub fn remove(&mut self, SessionRecord { dependant, fingerprint, .. }: &SessionRecord) {
        self.0.with(|database| {
            database.execute(
                "DELETE FROM holdings WHERE dependant = ? AND fingerprint = ?",
                [dependant, fingerprint],
            )
        });
    }
}

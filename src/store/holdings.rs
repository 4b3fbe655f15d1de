//! Records which sessions rely on an instance of which server. After a restart, the next daemon uses this to
//! tell those sessions that their state was lost.

use std::path::Path;

use super::database::Database;

const FILE: &str = "sessions-1.db";
/// Rows older than a week are deleted, because such a session is unlikely to return.
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS holdings \
    (dependant TEXT, server TEXT, fingerprint TEXT, since INTEGER, PRIMARY KEY (dependant, fingerprint)); \
    DELETE FROM holdings WHERE since < unixepoch('now', '-7 days')";

#[derive(Clone)]
pub struct SessionRecord {
    /// A session's id, `pid:N`, or the id of a session that shares an instance.
    pub dependant: String,
    pub server: String,
    pub fingerprint: String,
}

#[derive(Clone)]
pub struct SessionRecords(Database);

impl SessionRecords {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, FILE, SCHEMA))
    }

    pub async fn all(&self) -> Vec<SessionRecord> {
        let holding = |row: &rusqlite::Row| {
            Ok(SessionRecord { dependant: row.get(0)?, server: row.get(1)?, fingerprint: row.get(2)? })
        };
        let read = move |database: &rusqlite::Connection| {
            database
                .prepare("SELECT dependant, server, fingerprint FROM holdings")?
                .query_map([], holding)?
                .collect()
        };
        self.0.read(read).await.unwrap_or_default()
    }

    pub fn add(&self, SessionRecord { dependant, server, fingerprint }: SessionRecord) {
        self.0.write(move |database| {
            database.execute(
                "REPLACE INTO holdings VALUES (?, ?, ?, unixepoch())",
                [&dependant, &server, &fingerprint],
            )
        });
    }

    pub fn remove(&self, SessionRecord { dependant, fingerprint, .. }: SessionRecord) {
        self.0.write(move |database| {
            database.execute(
                "DELETE FROM holdings WHERE dependant = ? AND fingerprint = ?",
                [&dependant, &fingerprint],
            )
        });
    }

    pub async fn flush(&self) {
        self.0.flush().await;
    }
}

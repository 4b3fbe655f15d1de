//! Each server's last listing, in SQLite, by the fingerprint of its definition.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension};

use crate::config::files;

/// The format is in the name, so that daemons of different versions never read each other's rows.
const FILE: &str = "catalogs-1.db";
/// A changed token is a new definition, so rows would pile up.
const ROWS_KEPT: u32 = 2000;

pub struct Row {
    /// A `Listing`, as JSON.
    pub listing: String,
    /// What the source wants to be told when it next starts.
    pub memo: Option<String>,
}

pub struct Cache {
    state: PathBuf,
    database: Option<Connection>,
}

impl Cache {
    pub fn new(state: &Path) -> Self {
        Self { state: state.to_owned(), database: None }
    }

    pub fn get(&mut self, fingerprint: &str) -> Option<Row> {
        self.with(|database| {
            let read = |row: &rusqlite::Row| Ok(Row { listing: row.get(0)?, memo: row.get(1)? });
            let mut query =
                database.prepare_cached("SELECT listing, memo FROM catalogs WHERE fingerprint = ?")?;
            query.query_row([fingerprint], read).optional()
        })?
    }

    pub fn put(&mut self, fingerprint: &str, row: &Row) {
        self.with(|database| {
            database
                .execute("REPLACE INTO catalogs VALUES (?, ?, ?)", (fingerprint, &row.listing, &row.memo))?;
            let beyond_the_newest = "SELECT rowid FROM catalogs ORDER BY rowid DESC LIMIT -1 OFFSET ?";
            database
                .execute(&format!("DELETE FROM catalogs WHERE rowid IN ({beyond_the_newest})"), [ROWS_KEPT])
        });
    }

    /// Runs `work`, once more on a new file if this one is damaged. Any other failure is a miss.
    fn with<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let mut outcome = self.open().and_then(&work);
        let code = outcome.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
            tracing::warn!("the catalog cache is damaged; starting a new one");
            self.database = None;
            for suffix in ["", "-wal", "-shm"] {
                let _ = std::fs::remove_file(self.state.join(format!("{FILE}{suffix}")));
            }
            outcome = self.open().and_then(&work);
        }
        outcome.inspect_err(|cause| tracing::warn!("cannot use the catalog cache: {cause}")).ok()
    }

    fn open(&mut self) -> rusqlite::Result<&Connection> {
        match &mut self.database {
            Some(database) => Ok(database),
            vacant => {
                // If this fails, so does the opening, with the cause.
                let _ = files::create_private_dir(&self.state);
                let database = Connection::open(self.state.join(FILE))?;
                database.busy_timeout(Duration::from_secs(1))?;
                database.execute_batch(
                    "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA cache_size = -256;
                     CREATE TABLE IF NOT EXISTS catalogs (fingerprint TEXT PRIMARY KEY, listing TEXT NOT NULL, memo TEXT)",
                )?;
                Ok(vacant.insert(database))
            }
        }
    }
}

//! A SQLite file that is opened on first use, and replaced if it is damaged.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};

use crate::config::files;

pub struct Database {
    state: PathBuf,
    /// Its format's version is in the name, so that no daemon misreads another's rows.
    name: &'static str,
    schema: &'static str,
    connection: Option<Connection>,
}

impl Database {
    pub fn new(state: &Path, name: &'static str, schema: &'static str) -> Self {
        Self { state: state.to_owned(), name, schema, connection: None }
    }

    pub fn exists(&self) -> bool {
        self.state.join(self.name).exists()
    }

    /// Runs `work`, once more on a new file if this one is damaged. A failure is logged.
    pub fn with<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let mut outcome = self.open().and_then(&work);
        let code = outcome.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
            tracing::warn!("{} is damaged; starting a new one", self.name);
            self.connection = None;
            for suffix in ["", "-wal", "-shm"] {
                let _ = std::fs::remove_file(self.state.join(format!("{}{suffix}", self.name)));
            }
            outcome = self.open().and_then(&work);
        }
        outcome.inspect_err(|cause| tracing::warn!("cannot use {}: {cause}", self.name)).ok()
    }

    fn open(&mut self) -> rusqlite::Result<&Connection> {
        match &mut self.connection {
            Some(connection) => Ok(connection),
            vacant => {
                // If this fails, so does the opening, with the cause.
                let _ = files::create_private_dir(&self.state);
                let connection = Connection::open(self.state.join(self.name))?;
                connection.busy_timeout(Duration::from_secs(1))?;
                connection.execute_batch(
                    "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA cache_size = -256",
                )?;
                connection.execute_batch(self.schema)?;
                Ok(vacant.insert(connection))
            }
        }
    }
}

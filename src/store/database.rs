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

    /// Runs `work`, and if it fails, once more on a new connection, to a new file if this one is damaged.
    /// A second failure is logged.
    pub fn with<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let outcome = self.open().and_then(&work).or_else(|cause| {
            self.connection = None;
            if is_damage(&cause) {
                tracing::warn!("{} is damaged ({cause}); starting a new one", self.name);
                for suffix in ["", "-journal", "-wal", "-shm"] {
                    let _ = std::fs::remove_file(self.state.join(format!("{}{suffix}", self.name)));
                }
            }
            self.open().and_then(&work)
        });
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
                // WAL maps its index into memory, where a file that is cut short is a SIGBUS.
                connection.execute_batch(
                    "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_size = -256",
                )?;
                connection.execute_batch(self.schema)?;
                Ok(vacant.insert(connection))
            }
        }
    }
}

/// Damage has many faces: a missing table, text that is not UTF-8, a file that has gone. So it is whatever the
/// surroundings do not explain.
fn is_damage(cause: &rusqlite::Error) -> bool {
    use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory, SystemIoFailure};
    !matches!(
        cause.sqlite_error_code(),
        Some(CannotOpen | DatabaseBusy | DiskFull | OutOfMemory | SystemIoFailure)
    )
}

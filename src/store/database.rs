//! A SQLite file that is opened on first use, and replaced if it is damaged.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};

use crate::config::files;

pub struct Database {
    state: PathBuf,
    /// The file's name. It includes the version of the format, so that no daemon reads rows of another version.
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

    /// Runs `work`. If it fails, runs it once more on a new connection, after deleting the file if that is
    /// damaged. A second failure is logged, and gives `None`.
    pub fn with<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let outcome = self.open().and_then(&work).or_else(|cause| {
            self.connection = None;
            if is_corruption(&cause) {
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
                // If this fails, opening the database fails too and reports the cause.
                let _ = files::create_private_dir(&self.state);
                let connection = Connection::open(self.state.join(self.name))?;
                connection.busy_timeout(Duration::from_secs(1))?;
                // WAL is not used. It maps its index into memory, so a truncated file would cause a SIGBUS.
                connection.execute_batch(
                    "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_size = -256",
                )?;
                connection.execute_batch(self.schema)?;
                Ok(vacant.insert(connection))
            }
        }
    }
}

/// A damaged file can cause many errors, such as a missing table or text that is not UTF-8. So every error
/// counts as damage, except those that the state of the system explains.
fn is_corruption(cause: &rusqlite::Error) -> bool {
    use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory, SystemIoFailure};
    !matches!(
        cause.sqlite_error_code(),
        Some(CannotOpen | DatabaseBusy | DiskFull | OutOfMemory | SystemIoFailure)
    )
}

//! A SQLite file that is opened on first use, and replaced if it is damaged.
//!
//! All work on it runs in the background, one job at a time and in the order of submission. So a read sees
//! every earlier write, and a slow or locked file delays only those who read from it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use crate::config::files;
use crate::lock::lock;

/// How long to wait for another program's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce(&mut File) + Send>;

#[derive(Clone)]
pub struct Database(Arc<Mutex<Queue>>);

struct Queue {
    jobs: VecDeque<Job>,
    /// `None` while a thread is running the jobs.
    file: Option<File>,
}

impl Database {
    /// `name` includes the version of the format, so that no daemon reads rows of another version.
    pub fn new(state: &Path, name: &'static str, schema: &'static str) -> Self {
        let file = File { state: state.to_owned(), name, schema, connection: None, was_locked: false };
        Self(Arc::new(Mutex::new(Queue { jobs: VecDeque::new(), file: Some(file) })))
    }

    /// Queues `work`, and does not wait for it. A failure is logged.
    pub fn write<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static) {
        self.submit(Box::new(move |file| drop(file.with(work))));
    }

    /// Runs `work`. A failure is logged, and gives `None`.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Option<T> {
        self.wait_for(move |file| file.with(work)).await
    }

    /// Like `run`, but gives `None` instead of creating the file. Creating it would delay a first call.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Option<T> {
        self.wait_for(move |file| if file.path().exists() { file.with(work) } else { None }).await
    }

    /// Waits until all earlier jobs have run.
    pub async fn flush(&self) {
        if lock(&self.0).file.is_none() {
            self.wait_for(|_| Some(())).await;
        }
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut File) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = oneshot::channel();
        self.submit(Box::new(move |file| drop(sender.send(job(file)))));
        outcome.await.ok()?
    }

    fn submit(&self, job: Job) {
        let mut queue = lock(&self.0);
        queue.jobs.push_back(job);
        if let Some(file) = queue.file.take() {
            let database = self.clone();
            tokio::task::spawn_blocking(move || database.run_jobs(file));
        }
    }

    fn run_jobs(&self, mut file: File) {
        loop {
            let mut queue = lock(&self.0);
            let Some(job) = queue.jobs.pop_front() else {
                queue.file = Some(file);
                return;
            };
            drop(queue);
            let _ = catch_unwind(AssertUnwindSafe(|| job(&mut file)));
        }
    }
}

struct File {
    state: PathBuf,
    name: &'static str,
    schema: &'static str,
    connection: Option<Connection>,
    /// Whether the last job found the file locked. Later jobs then do not wait, so that they cannot pile up.
    was_locked: bool,
}

impl File {
    fn path(&self) -> PathBuf {
        self.state.join(self.name)
    }

    fn with<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let mut outcome = self.attempt(&work);
        // The file may have been removed or emptied. A new connection mends that.
        if outcome.is_err() && !self.was_locked {
            outcome = self.attempt(&work);
        }
        if let Err(cause) = &outcome
            && is_damage(cause)
        {
            tracing::warn!("{} is damaged ({cause}); starting a new one", self.name);
            remove(&self.path());
            outcome = self.attempt(&work);
        }
        outcome.inspect_err(|cause| tracing::warn!("cannot use {}: {cause}", self.name)).ok()
    }

    /// Runs `work` once. After a failure, the connection is closed.
    fn attempt<T>(&mut self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let outcome = self.connection.take().map_or_else(|| self.open(), Ok).and_then(|connection| {
            let output = work(&connection)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            self.connection = Some(connection);
            Ok(output)
        });
        let code = outcome.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        self.was_locked = code == Some(ErrorCode::DatabaseBusy);
        outcome
    }

    fn open(&self) -> rusqlite::Result<Connection> {
        // If this fails, opening the database fails too and reports the cause.
        let _ = files::create_private_dir(&self.state);
        let connection = Connection::open(self.path())?;
        connection.busy_timeout(if self.was_locked { Duration::ZERO } else { BUSY_TIMEOUT })?;
        // WAL is not used. It maps its index into memory, so a truncated file would cause a SIGBUS.
        connection.execute_batch(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_size = -256",
        )?;
        connection.execute_batch(self.schema)?;
        Ok(connection)
    }
}

/// Removes a database and its journal.
pub fn remove(path: &Path) {
    for suffix in ["", "-journal", "-wal", "-shm"] {
        let mut file = path.as_os_str().to_owned();
        file.push(suffix);
        let _ = std::fs::remove_file(file);
    }
}

/// Whether an error on a new connection shows that the file's content is wrong. A file that is locked,
/// read-only or on a full disk is not damaged.
fn is_damage(cause: &rusqlite::Error) -> bool {
    use rusqlite::Error as E;
    match cause {
        // A value, a table or a column is not what mcpx wrote.
        E::InvalidColumnType(..) | E::FromSqlConversionFailure(..) | E::Utf8Error(..) => true,
        E::SqliteFailure(failure, _) | E::SqlInputError { error: failure, .. } => {
            matches!(failure.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                || failure.extended_code.get() == rusqlite::ffi::SQLITE_ERROR
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS t (n INTEGER PRIMARY KEY)";

    async fn database_with_a_row(state: &Path) -> Database {
        let database = Database::new(state, "t.db", SCHEMA);
        database.run(|db| db.execute("INSERT INTO t VALUES (1)", [])).await.unwrap();
        database
    }

    async fn rows(database: &Database) -> Option<i64> {
        database.read(|db| db.query_row("SELECT count(*) FROM t", [], |row| row.get(0))).await
    }

    #[tokio::test]
    async fn a_failure_that_is_no_damage_keeps_the_file() {
        let state = tempfile::tempdir().unwrap();
        let database = database_with_a_row(state.path()).await;
        for statements in ["INSERT INTO t VALUES (1)", "PRAGMA query_only = ON; INSERT INTO t VALUES (2)"] {
            assert_eq!(database.run(move |db| db.execute_batch(statements)).await, None);
            assert_eq!(rows(&database).await, Some(1), "{statements}");
        }
    }

    #[tokio::test]
    async fn a_damaged_file_is_replaced() {
        let state = tempfile::tempdir().unwrap();
        let database = database_with_a_row(state.path()).await;
        std::fs::write(state.path().join("t.db"), "not a database ".repeat(500)).unwrap();
        assert_eq!(rows(&database).await, Some(0));
    }

    #[tokio::test]
    async fn writes_to_a_locked_file_do_not_pile_up() {
        let state = tempfile::tempdir().unwrap();
        let database = database_with_a_row(state.path()).await;
        let other = Connection::open(state.path().join("t.db")).unwrap();
        other.execute_batch("BEGIN EXCLUSIVE").unwrap();
        database.write(|db| db.execute("INSERT INTO t VALUES (2)", []));
        assert_eq!(database.wait_for(|file| Some(file.was_locked)).await, Some(true));
        drop(other);
        assert_eq!(rows(&database).await, Some(1));
    }

    #[tokio::test]
    async fn a_panic_fails_only_its_own_job() {
        let state = tempfile::tempdir().unwrap();
        let database = database_with_a_row(state.path()).await;
        assert_eq!(database.run::<()>(|_| panic!("a bug")).await, None);
        assert_eq!(rows(&database).await, Some(1));
    }
}

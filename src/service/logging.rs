//! Sends the daemon's log to the journal or to a bounded file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;

use tracing::Level;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::config::choices::LogFormat;
use crate::display::printable;

/// When the log file grows past this size, it is rotated. One older file is kept.
const FILE_LIMIT: u64 = 4 << 20;

/// Logs to the journal if systemd runs this daemon, else to `file`, where `mcpx log` finds it.
pub fn start(is_supervised: bool, file: PathBuf, also_stderr: Option<LogFormat>) {
    let has_journal = is_supervised && std::env::var_os("JOURNAL_STREAM").is_some();
    let layer: Box<dyn Layer<Registry> + Send + Sync> = match has_journal.then(tracing_journald::layer) {
        Some(Ok(journal)) => {
            // By default `info` becomes a notice, which journalctl sets in bold.
            let priorities = PriorityMappings { info: Priority::Informational, ..PriorityMappings::new() };
            journal
                .with_field_prefix(None)
                .with_syslog_identifier("mcpx".into())
                .with_priority_mappings(priorities)
                .boxed()
        }
        _ => {
            let file = LogFile { path: file, open: None, also_stderr };
            let layer = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
            layer.log_internal_errors(false).with_writer(Mutex::new(file)).boxed()
        }
    };
    // Keep only mcpx's own entries. Libraries log URLs and whole messages, which may hold secrets.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}

fn print_to_stderr(line: &[u8], format: LogFormat) -> io::Result<()> {
    let entry = super::logs::parse_file_line(&String::from_utf8_lossy(line));
    writeln!(io::stderr(), "{}", printable(&entry.format(format)))
}

/// The log file, which is rotated when it passes the limit.
struct LogFile {
    path: PathBuf,
    also_stderr: Option<LogFormat>,
    /// The file and its size.
    open: Option<(File, u64)>,
}

impl Write for LogFile {
    /// tracing writes each entry whole, with one call.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(format) = self.also_stderr {
            let _ = print_to_stderr(line, format);
        }
        self.append(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl LogFile {
    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let mut redirects_stderr = false;
        if let Some((full, _)) = self.open.take_if(|(_, size)| *size > FILE_LIMIT) {
            // A daemon that a command has started has the log as its stderr, for the message of a crash.
            let id = |file: BorrowedFd| rustix::fs::fstat(file).map(|stat| (stat.st_dev, stat.st_ino)).ok();
            redirects_stderr = id(full.as_fd()) == id(rustix::stdio::stderr());
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        let (file, size) = match &mut self.open {
            Some(open) => open,
            vacant => {
                if let Some(dir) = self.path.parent() {
                    let _ = crate::config::files::create_private_dir(dir);
                }
                let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
                if redirects_stderr {
                    rustix::stdio::dup2_stderr(&file)?;
                }
                let size = file.metadata()?.len();
                vacant.insert((file, size))
            }
        };
        *size += line.len() as u64;
        file.write_all(line)
    }
}

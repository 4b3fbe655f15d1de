//! Sends the daemon's log to the journal, a bounded file, or stderr.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt};

/// When the file passes this, it replaces the one older copy.
const FILE_LIMIT: u64 = 4 << 20;

pub enum Destination {
    /// The journal where there is one, else stderr.
    Manager,
    File(PathBuf),
    Stderr,
}

pub fn start(destination: Destination) {
    let plain = || fmt::layer().with_target(false);
    let journal =
        matches!(destination, Destination::Manager).then(tracing_journald::layer).and_then(Result::ok);
    let layer: Box<dyn Layer<Registry> + Send + Sync> = match (journal, destination) {
        (Some(journal), _) => journal.with_field_prefix(None).with_syslog_identifier("mcpx".into()).boxed(),
        (None, Destination::File(path)) => {
            plain().with_writer(Mutex::new(Bounded { path, open: None })).boxed()
        }
        (None, _) => plain().with_writer(io::stderr).boxed(),
    };
    // Libraries log URLs and whole messages, which may hold secrets.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let _ = tracing_subscriber::registry().with(layer).with(ours).try_init();
}

struct Bounded {
    path: PathBuf,
    /// The file and its size.
    open: Option<(File, u64)>,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.open.take_if(|(_, size)| *size > FILE_LIMIT).is_some() {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        let (file, size) = match &mut self.open {
            Some(open) => open,
            vacant => {
                let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?;
                let size = file.metadata()?.len();
                vacant.insert((file, size))
            }
        };
        file.write(bytes).inspect(|written| *size += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

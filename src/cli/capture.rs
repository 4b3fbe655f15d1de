//! `--trace`, `--record` and `--replay`: seeing a command's calls, saving them, and answering from what was saved.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use tempfile::TempDir;

use crate::api::Caller;
use crate::api::tape::{self, Line, RECORD, REPLAY, REPLAY_STATE};
use crate::digest::random_id;
use crate::error::{Error, Result};
use crate::lock::lock;

/// Lines arrive as notices, on whichever client the command uses.
static TAPE: OnceLock<Mutex<Tape>> = OnceLock::new();

struct Tape {
    path: PathBuf,
    file: File,
    failure: Option<Error>,
}

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct CaptureFlags {
    /// Print the messages to and from servers on stderr
    #[arg(long)]
    trace: bool,
    /// Save the calls and their results as JSON lines, without secrets
    #[arg(long, value_name = "FILE", conflicts_with = "replay")]
    record: Option<PathBuf>,
    /// Answer calls from a file that --record wrote, with no server
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
}

impl CaptureFlags {
    /// The ids that clap gives the flags.
    pub const IDS: [&str; 3] = ["trace", "record", "replay"];

    /// Applies the flags to the caller. A tape is named in its variables, so that a script's own mcpx commands use
    /// it too. Returns the directory of a replay that begins here, which must be kept until the command ends.
    pub fn apply(self, caller: &mut Caller) -> Result<Option<TempDir>> {
        caller.trace = self.trace;
        let absolute = |path: &Path| caller.cwd.join(path).display().to_string();
        if let Some(path) = &self.record {
            start_tape(path)?;
            caller.env.extend([(RECORD, absolute(path))]);
        } else if let Some(path) = &self.replay {
            tape::read(path)?;
            caller.env.extend([(REPLAY, absolute(path)), (REPLAY_STATE, String::new())]);
        }
        if let Some(path) = caller.env.non_empty(RECORD).map(PathBuf::from) {
            let file = OpenOptions::new()
                .append(true)
                .open(&path)
                .map_err(|cause| Error::file("write", &path, cause))?;
            let _ = TAPE.set(Mutex::new(Tape { path, file, failure: None }));
            caller.tape = Some(random_id());
        }
        if !is_replaying(caller) || caller.env.non_empty(REPLAY_STATE).is_some() {
            return Ok(None);
        }
        let state = tempfile::tempdir()
            .map_err(|cause| Error::file("create a folder in", &std::env::temp_dir(), cause))?;
        caller.env.extend([(REPLAY_STATE, state.path().display().to_string())]);
        Ok(Some(state))
    }
}

pub fn is_replaying(caller: &Caller) -> bool {
    caller.env.non_empty(REPLAY).is_some()
}

/// Replaces an earlier tape, and no other kind of file.
fn start_tape(path: &Path) -> Result<()> {
    const MAX_FIRST_LINE: u64 = 100;
    if path.is_file() {
        let mut first_line = String::new();
        let read = File::open(path)
            .and_then(|file| BufReader::new(file.take(MAX_FIRST_LINE)).read_line(&mut first_line));
        let first = serde_json::from_str(first_line.trim_start_matches('\u{feff}'));
        if !matches!(read, Ok(0)) && !matches!(first, Ok(Line::Tape { .. })) {
            return Err(Error::usage(format!("{} is not a tape, so it is not replaced", path.display()))
                .hint("give --record another file"));
        }
    }
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    let header = Line::Tape { version: tape::VERSION }.text() + "\n";
    file.and_then(|mut file| file.write_all(header.as_bytes()))
        .map_err(|cause| Error::file("write", path, cause))
}

pub fn add_to_tape(line: String) {
    let Some(mut tape) = TAPE.get().map(lock) else { return };
    // One write keeps the line whole, even if another command adds to the same tape.
    if let Err(cause) = tape.file.write_all((line + "\n").as_bytes()) {
        tape.failure =
            Some(Error::file("write", &tape.path, cause).hint("the calls ran, and the tape lacks some"));
    }
}

/// Fails if a line could not be added to the tape.
pub fn check_tape() -> Result<()> {
    TAPE.get().and_then(|tape| lock(tape).failure.take()).map_or(Ok(()), Err)
}

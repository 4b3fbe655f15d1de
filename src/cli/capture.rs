//! `--trace`, `--record` and `--replay`: seeing a command's calls, saving them, and answering from what was saved.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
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
    /// The tape that this one replaces.
    earlier: Vec<u8>,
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
        let mut earlier = Vec::new();
        if let Some(path) = &self.record {
            if is_replaying(caller) {
                return Err(
                    Error::usage("--record cannot be used in a replay").hint(format!("unset {REPLAY}"))
                );
            }
            earlier = start_tape(path)?;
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
            let _ = TAPE.set(Mutex::new(Tape { path, file, failure: None, earlier }));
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

fn header() -> String {
    Line::Tape { version: tape::VERSION }.text() + "\n"
}

/// Replaces an earlier tape, and no other kind of file. Returns what the file had.
fn start_tape(path: &Path) -> Result<Vec<u8>> {
    let mut earlier = Vec::new();
    if path.is_file() {
        let read =
            File::open(path).and_then(|file| file.take(tape::MAX_SIZE as u64).read_to_end(&mut earlier));
        read.map_err(|cause| Error::file("read", path, cause))?;
        let json = earlier.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&earlier);
        let first = serde_json::Deserializer::from_slice(json).into_iter().next();
        if !matches!(first, None | Some(Ok(Line::Tape { .. }))) {
            return Err(Error::usage(format!("{} is not a tape, so it is not replaced", path.display()))
                .hint("give --record another file"));
        }
    }
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(header().as_bytes()))
        .map_err(|cause| Error::file("write", path, cause))?;
    Ok(earlier)
}

pub fn add_to_tape(line: String) {
    let Some(mut tape) = TAPE.get().map(lock) else { return };
    // One write keeps the line whole, even if another command adds to the same tape.
    if let Err(cause) = tape.file.write_all((line + "\n").as_bytes()) {
        tape.failure =
            Some(Error::file("write", &tape.path, cause).hint("the calls ran, and the tape lacks some"));
    }
}

/// Fails if a line could not be added to the tape. A run that has recorded nothing puts the earlier tape back.
pub fn finish_tape() -> Result<()> {
    let Some(mut tape) = TAPE.get().map(lock) else { return Ok(()) };
    let is_blank = tape.file.metadata().is_ok_and(|file| file.len() == header().len() as u64);
    if is_blank && !tape.earlier.is_empty() {
        std::fs::write(&tape.path, &tape.earlier).map_err(|cause| Error::file("write", &tape.path, cause))?;
    }
    tape.failure.take().map_or(Ok(()), Err)
}

//! Writes to stdout and stderr. A closed pipe is not an error.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use serde::Serialize;

use super::Exit;
use crate::api::Notice;
use crate::api::questions::Awaiting;
use crate::display::{clip, printable};
use crate::error::{Error, Result};
use crate::lock::lock;

static READER_IS_GONE: AtomicBool = AtomicBool::new(false);
static HAS_WRITTEN: AtomicBool = AtomicBool::new(false);
static PROGRESS_IS_SHOWN: AtomicBool = AtomicBool::new(false);
static WARNINGS_ARE_OFF: AtomicBool = AtomicBool::new(false);

pub fn has_written() -> bool {
    HAS_WRITTEN.load(Ordering::Relaxed)
}

pub fn reader_is_gone() -> bool {
    READER_IS_GONE.load(Ordering::Relaxed)
}

pub fn write(mut bytes: &[u8]) -> Result<()> {
    prepare_to_write();
    let stdout = rustix::stdio::stdout();
    while !bytes.is_empty() && !reader_is_gone() {
        match rustix::io::write(stdout, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::PIPE) => READER_IS_GONE.store(true, Ordering::Relaxed),
            // Some parent processes, such as Node, pass a non-blocking pipe. Wait until it has room.
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None)),
            Err(cause) => return Err(Error::failed(format!("cannot write the output: {cause}"))),
        }
    }
    Ok(())
}

/// Prints the text, and adds a final line break if it has none. Empty text prints nothing.
pub fn line(text: &str) -> Result<()> {
    if text.is_empty() || text.ends_with('\n') {
        return write(text.as_bytes());
    }
    if text.len() < 4096 {
        // A pipe keeps one short write together, so the lines of parallel commands do not mix.
        return write(format!("{text}\n").as_bytes());
    }
    write(text.as_bytes())?;
    write(b"\n")
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let json =
        serde_json::to_string(value).map_err(|cause| Error::failed(format!("cannot write JSON: {cause}")))?;
    line(&json)
}

pub fn stderr(text: &str) {
    write_stderr(format!("{text}\n").as_bytes());
}

pub fn write_stderr(bytes: &[u8]) {
    prepare_to_write();
    let _ = io::stderr().write_all(bytes);
}

/// Prints each distinct warning only once, even if the command makes many requests.
pub fn warn(message: &str) {
    static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if !WARNINGS_ARE_OFF.load(Ordering::Relaxed) && lock(&SHOWN).insert(message.to_owned()) {
        stderr(&format!("warning: {}", printable(message)));
    }
}

pub fn silence_warnings() {
    WARNINGS_ARE_OFF.store(true, Ordering::Relaxed);
}

pub fn warn_all(messages: &[String]) {
    for message in messages {
        warn(message);
    }
}

pub fn notice(notice: Notice) {
    match notice {
        Notice::Warning { message, .. } => warn(&message),
        Notice::Progress { progress, total, message } => {
            let done = progress.as_f64().unwrap_or_default();
            let amount = match total.and_then(|total| total.as_f64()) {
                Some(total) if total > 0.0 => progress_bar(done / total),
                _ => done.to_string(),
            };
            show_progress(&format!("{amount} {}", message.unwrap_or_default()));
        }
        Notice::Approval { message, .. } => stderr(&printable(&message)),
        Notice::Trace { server, sent, text } => {
            let arrow = if sent { "->" } else { "<-" };
            stderr(&printable(&format!("{arrow} {server} {}", text.replace('\n', "\\n"))));
        }
        Notice::Tape { line } => super::capture::add_to_tape(line),
        Notice::Status { message } => show_progress(&message),
        _ => {}
    }
}

fn progress_bar(fraction: f64) -> String {
    let fraction = fraction.clamp(0.0, 1.0);
    format!("[{:<20}] {:3.0}%", "#".repeat((fraction * 20.0) as usize), fraction * 100.0)
}

fn show_progress(text: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{}", clip(&text.replace(char::is_control, " "), 78));
        PROGRESS_IS_SHOWN.store(true, Ordering::Relaxed);
    }
}

/// Erases the progress line, and records that the command has printed something.
fn prepare_to_write() {
    HAS_WRITTEN.store(true, Ordering::Relaxed);
    if PROGRESS_IS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
}

/// Prints the error, and returns its exit code.
pub fn report(error: &Error, as_json: bool) -> Exit {
    // The caller needs a waiting question in order to answer it, so it goes to stdout even without --json.
    let awaiting = error.data.as_deref().filter(|_| Awaiting::of(error).is_some());
    let document = awaiting.cloned().or(as_json.then(|| serde_json::json!({"error": error})));
    let stdout_failed = document.is_some_and(|document| json(&document).is_err());
    if stdout_failed || !as_json {
        stderr(&format!("error: {}", printable(&error.to_string())));
    }
    error.kind.exit_code()
}

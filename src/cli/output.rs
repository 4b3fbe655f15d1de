//! Writes to stdout and stderr. A reader that has gone away is not an error.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Exit;
use crate::api::Notice;
use crate::display::{clip, printable};
use crate::error::{Error, Result};
use crate::lock::lock;

static READER_IS_GONE: AtomicBool = AtomicBool::new(false);
static HAS_WRITTEN: AtomicBool = AtomicBool::new(false);
static PROGRESS_IS_SHOWN: AtomicBool = AtomicBool::new(false);

pub fn has_written() -> bool {
    HAS_WRITTEN.load(Ordering::Relaxed)
}

pub fn reader_is_gone() -> bool {
    READER_IS_GONE.load(Ordering::Relaxed)
}

pub fn write(mut bytes: &[u8]) -> Result<()> {
    make_way();
    let stdout = rustix::stdio::stdout();
    while !bytes.is_empty() && !reader_is_gone() {
        match rustix::io::write(stdout, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::PIPE) => READER_IS_GONE.store(true, Ordering::Relaxed),
            // Some parents, Node among them, hand over a pipe that does not block.
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None)),
            Err(cause) => return Err(Error::failed(format!("cannot write the output: {cause}"))),
        }
    }
    Ok(())
}

/// The text, ending in one line break; nothing for no text.
pub fn line(text: &str) -> Result<()> {
    match text.len() {
        _ if text.is_empty() || text.ends_with('\n') => write(text.as_bytes()),
        // In one piece, so that the lines of commands run side by side do not mix.
        ..4096 => write(format!("{text}\n").as_bytes()),
        _ => write(text.as_bytes()).and_then(|()| write(b"\n")),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(
        &serde_json::to_string(value)
            .map_err(|cause| Error::failed(format!("cannot write JSON: {cause}")))?,
    )
}

/// A wider cell does not push out the cells of other rows.
const MAX_COLUMN_WIDTH: usize = 60;

/// Rows as lines, with their columns lined up.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    let pad = |(cell, width): (&String, usize)| {
        let spaces = width.min(MAX_COLUMN_WIDTH).saturating_sub(cell.width());
        format!("{cell}{}  ", " ".repeat(spaces))
    };
    let padded = |row: &[String; N]| row.iter().zip(widths).map(pad).collect::<String>();
    rows.iter().map(|row| padded(row).trim_end().to_owned() + "\n").collect()
}

pub fn stderr(text: &str) {
    write_stderr(format!("{text}\n").as_bytes());
}

pub fn write_stderr(bytes: &[u8]) {
    make_way();
    let _ = io::stderr().write_all(bytes);
}

/// Each warning shows once, however many requests the command makes.
pub fn warn(message: &str) {
    static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&SHOWN).insert(message.to_owned()) {
        stderr(&format!("warning: {}", printable(message)));
    }
}

pub fn notice(notice: Notice) {
    match notice {
        Notice::Warning { message } => warn(&message),
        Notice::Progress { progress, total, message } => {
            let number = |number: serde_json::Number| number.as_f64().unwrap_or_default();
            let done = number(progress);
            let total = total.map(number).filter(|total| *total > 0.0);
            let bar = |total: f64| {
                let share = (done / total).clamp(0.0, 1.0);
                format!("[{:<20}] {:3.0}%", "#".repeat((share * 20.0) as usize), share * 100.0)
            };
            show_progress(&format!(
                "{} {}",
                total.map_or_else(|| done.to_string(), bar),
                message.unwrap_or_default()
            ));
        }
        Notice::Status { message } => show_progress(&message),
        _ => {}
    }
}

fn show_progress(text: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{}", clip(&text.replace(char::is_control, " "), 78));
        PROGRESS_IS_SHOWN.store(true, Ordering::Relaxed);
    }
}

/// To be called before anything is written.
fn make_way() {
    HAS_WRITTEN.store(true, Ordering::Relaxed);
    if PROGRESS_IS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
}

pub fn report(error: &Error, as_json: bool) -> Exit {
    // A question that waits is a result of a kind, so it is on stdout either way.
    let awaiting = error.data.as_deref().filter(|data| data.get("awaiting").is_some());
    let document = awaiting.cloned().or(as_json.then(|| serde_json::json!({"error": error})));
    if document.is_some_and(|document| json(&document).is_err()) || !as_json {
        stderr(&format!("error: {}", printable(&error.to_string())));
    }
    error.kind.exit_code()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_with_wide_characters() {
        let rows = [["天气", "a"], ["abc", "b"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(rows), "天气  a\nabc   b\n");
    }
}

//! Reads the daemon's log from the journal and from its file, and merges the two.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::entry::Entry;
use crate::config::paths::DaemonPaths;
use crate::process::ProcessSpec;

/// How often `follow` checks the file for new lines.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The fields that the daemon logs, in the order that they are shown.
const FIELDS: [&str; 13] = [
    "server", "harness", "request", "tool", "session", "call_id", "outcome", "duration_ms", "stream",
    "reason", "pid", "protocol", "version",
];

pub struct Logs<'a> {
    pub places: &'a DaemonPaths,
    /// Whether this daemon's entries may be in the journal.
    pub journal: bool,
    pub server: Option<String>,
}

impl Logs<'_> {
    /// Returns the newest `count` entries, oldest first.
    pub fn last(&self, count: usize) -> Vec<Entry> {
        let path = self.places.log();
        let files =
            [path.with_added_extension("1"), path].map(|path| fs::read(path).unwrap_or_default()).concat();
        let text = String::from_utf8_lossy(&files);
        let mut entries: Vec<_> = text
            .lines()
            .rev()
            .map(parse_file_line)
            .filter(|entry| self.includes(entry))
            .take(count)
            .collect();
        entries.reverse();
        // A line without a time, such as a panic's message, gets the time of the entry before it.
        for index in 1..entries.len() {
            if entries[index].time.is_empty() {
                entries[index].time = entries[index - 1].time.clone();
            }
        }
        if let Some(mut command) = self.journalctl(&[&format!("--lines={count}")])
            && let Ok(output) = command.output()
        {
            let lines = output.stdout.lines().map_while(Result::ok);
            entries.extend(lines.filter_map(|line| parse_journal_line(&line)));
        }
        entries.sort_by(|a, b| a.time.cmp(&b.time));
        entries.split_off(entries.len().saturating_sub(count))
    }

    /// Starts to receive each new entry.
    pub fn follow(&self) -> Following {
        let (sender, entries) = mpsc::channel();
        let mut journalctl =
            self.journalctl(&["--follow", "--lines=0"]).and_then(|mut command| command.spawn().ok());
        if let Some(stdout) = journalctl.as_mut().and_then(|child| child.stdout.take()) {
            let sender = sender.clone();
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            std::thread::spawn(move || {
                lines
                    .filter_map(|line| parse_journal_line(&line))
                    .try_for_each(|entry| sender.send(entry).ok())
            });
        }
        let path = self.places.log();
        let mut open = File::open(&path).ok().map(BufReader::new);
        if let Some(file) = &mut open {
            let _ = file.seek(SeekFrom::End(0));
        }
        std::thread::spawn(move || follow_file(path, open, sender));
        Following { entries, journalctl }
    }

    pub fn includes(&self, entry: &Entry) -> bool {
        self.server.as_ref().is_none_or(|server| entry.fields.get("server").is_some_and(|own| own == server))
    }

    fn journalctl(&self, args: &[&str]) -> Option<Command> {
        if !self.journal {
            return None;
        }
        // Filter by uid, because `--user` finds nothing on systems that keep the journal in memory.
        let user = format!("_UID={}", rustix::process::getuid().as_raw());
        let journalctl = ProcessSpec::inheriting_env("journalctl")
            .args(["--quiet", "--all", "--output=json"])
            .args(args)
            .args(["SYSLOG_IDENTIFIER=mcpx", &user]);
        let journalctl = match &self.server {
            Some(server) => journalctl.arg(format!("SERVER={server}")),
            // Also include systemd's own messages about the units.
            None => journalctl.args(["+", "USER_UNIT=mcpx.service", "USER_UNIT=mcpx.socket", &user]),
        };
        let mut command = journalctl.to_command();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        Some(command)
    }
}

pub struct Following {
    pub entries: mpsc::Receiver<Entry>,
    journalctl: Option<std::process::Child>,
}

impl Drop for Following {
    fn drop(&mut self) {
        if let Some(child) = &mut self.journalctl {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Sends each new line of the file, also after a rotation, until the receiver is dropped.
fn follow_file(path: PathBuf, mut open: Option<BufReader<File>>, entries: Sender<Entry>) {
    let mut line = Vec::new();
    loop {
        let was_replaced = !open.as_ref().is_some_and(|file| is_same_file(file.get_ref(), &path));
        while open.as_mut().is_some_and(|file| file.read_until(b'\n', &mut line).is_ok())
            && line.ends_with(b"\n")
        {
            let entry = parse_file_line(String::from_utf8_lossy(&line).trim_end());
            line.clear();
            if entries.send(entry).is_err() {
                return;
            }
        }
        if was_replaced {
            open = File::open(&path).ok().map(BufReader::new);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn is_same_file(file: &File, path: &Path) -> bool {
    file.metadata().ok().map(|stat| stat.ino()) == fs::metadata(path).ok().map(|stat| stat.ino())
}

pub(super) fn parse_file_line(line: &str) -> Entry {
    let record: Value = serde_json::from_str(line).unwrap_or_default();
    let text = |key: &str, default: &str| record[key].as_str().unwrap_or(default).to_owned();
    Entry {
        time: text("timestamp", ""),
        level: text("level", "error").to_lowercase(),
        message: text("message", line),
        fields: FIELDS.into_iter().filter_map(|key| Some((key, record.get(key)?.clone()))).collect(),
    }
}

fn parse_journal_line(line: &str) -> Option<Entry> {
    let record: Value = serde_json::from_str(line).ok()?;
    // journalctl gives a value with control characters in it as a list of bytes.
    let text = |key: &str| match record.get(key)? {
        Value::String(text) => Some(text.clone()),
        bytes => Some(
            String::from_utf8_lossy(&serde_json::from_value::<Vec<u8>>(bytes.clone()).ok()?).into_owned(),
        ),
    };
    let field = |key: &'static str| {
        let value = text(&key.to_uppercase())?;
        let number = value.parse().ok().filter(|_| matches!(key, "duration_ms" | "pid"));
        Some((key, number.map_or(Value::String(value), Value::Number)))
    };
    let time = UNIX_EPOCH + Duration::from_micros(text("__REALTIME_TIMESTAMP")?.parse().ok()?);
    let level = match text("PRIORITY").as_deref() {
        Some("0" | "1" | "2" | "3") => "error",
        Some("4") => "warn",
        _ => "info",
    };
    Some(Entry {
        time: humantime::format_rfc3339_micros(time).to_string(),
        level: level.into(),
        message: text("MESSAGE")?,
        fields: FIELDS.into_iter().filter_map(field).collect(),
    })
}

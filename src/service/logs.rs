//! Reads the daemon's log from the journal and from its file, as one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::entry::Entry;
use crate::config::paths::Places;

/// How often a followed file is looked at.
const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// The fields that the daemon logs, in the order that they are shown.
const FIELDS: [&str; 12] = [
    "server", "harness", "tool", "session", "call_id", "outcome", "duration_ms", "stream", "reason", "pid",
    "protocol", "version",
];

pub struct Logs<'a> {
    pub places: &'a Places,
    /// Whether this daemon's entries may be in the journal.
    pub journal: bool,
    pub server: Option<String>,
}

impl Logs<'_> {
    /// The newest `count` entries, oldest first.
    pub fn last(&self, count: usize) -> Vec<Entry> {
        let path = self.places.log();
        let files =
            [path.with_added_extension("1"), path].map(|path| fs::read(path).unwrap_or_default()).concat();
        let text = String::from_utf8_lossy(&files);
        let mut entries: Vec<_> =
            text.lines().rev().map(from_file).filter(|entry| self.wants(entry)).take(count).collect();
        entries.reverse();
        // What is no entry, such as a panic's message, happened after the entry before it.
        (1..entries.len()).for_each(|at| {
            if entries[at].time.is_empty() {
                entries[at].time = entries[at - 1].time.clone()
            }
        });
        let journal =
            self.journalctl(&[&format!("--lines={count}")]).and_then(|mut command| command.output().ok());
        entries.extend(
            journal
                .iter()
                .flat_map(|output| output.stdout.lines().map_while(Result::ok))
                .filter_map(|line| from_journal(&line)),
        );
        entries.sort_by(|a, b| a.time.cmp(&b.time));
        entries.split_off(entries.len().saturating_sub(count))
    }

    /// The entries from now on, without end.
    pub fn follow(&self) -> Following {
        let (sender, entries) = mpsc::channel();
        let mut journalctl =
            self.journalctl(&["--follow", "--lines=0"]).and_then(|mut command| command.spawn().ok());
        if let Some(stdout) = journalctl.as_mut().and_then(|child| child.stdout.take()) {
            let sender = sender.clone();
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            std::thread::spawn(move || {
                lines.filter_map(|line| from_journal(&line)).try_for_each(|entry| sender.send(entry).ok())
            });
        }
        let path = self.places.log();
        let mut open = File::open(self.places.log()).ok().map(BufReader::new);
        open.iter_mut().for_each(|file| drop(file.seek(SeekFrom::End(0))));
        std::thread::spawn(move || follow_file(path, open, sender));
        Following { entries, journalctl }
    }

    pub fn wants(&self, entry: &Entry) -> bool {
        self.server.as_ref().is_none_or(|server| entry.fields.get("server").is_some_and(|own| own == server))
    }

    fn journalctl(&self, args: &[&str]) -> Option<Command> {
        let mut command = Command::new("journalctl");
        // Not `--user`, which finds nothing where the journal is kept in memory.
        command
            .args(["--quiet", "--all", "--output=json"])
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let user = format!("_UID={}", rustix::process::getuid().as_raw());
        command.args(["SYSLOG_IDENTIFIER=mcpx", &user]);
        match &self.server {
            Some(server) => command.arg(format!("SERVER={server}")),
            // And what systemd says about the units.
            None => command.args(["+", "USER_UNIT=mcpx.service", "USER_UNIT=mcpx.socket", &user]),
        };
        self.journal.then_some(command)
    }
}

pub struct Following {
    pub entries: mpsc::Receiver<Entry>,
    journalctl: Option<std::process::Child>,
}

impl Drop for Following {
    fn drop(&mut self) {
        self.journalctl.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

fn follow_file(path: PathBuf, mut open: Option<BufReader<File>>, entries: Sender<Entry>) -> Option<()> {
    let mut line = Vec::new();
    loop {
        let was_replaced = !open.as_ref().is_some_and(|file| is_at(file.get_ref(), &path));
        while open.as_mut().is_some_and(|file| file.read_until(b'\n', &mut line).is_ok())
            && line.ends_with(b"\n")
        {
            entries.send(from_file(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end())).ok()?;
        }
        if was_replaced {
            open = File::open(&path).ok().map(BufReader::new);
        }
        std::thread::sleep(LOOK_AGAIN);
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().ok().map(|stat| stat.ino()) == fs::metadata(path).ok().map(|stat| stat.ino())
}

pub(super) fn from_file(line: &str) -> Entry {
    let record: Value = serde_json::from_str(line).unwrap_or_default();
    let text = |key: &str, otherwise: &str| record[key].as_str().unwrap_or(otherwise).to_owned();
    Entry {
        time: text("timestamp", ""),
        level: text("level", "error").to_lowercase(),
        message: text("message", line),
        fields: FIELDS.into_iter().filter_map(|key| Some((key, record.get(key)?.clone()))).collect(),
    }
}

fn from_journal(line: &str) -> Option<Entry> {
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

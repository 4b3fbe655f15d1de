//! The record of calls: files of JSON lines, each named after the time of its first record.
//!
//! It is apart from the daemon's log, so that a server which logs much cannot push calls out of it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::api::operations::CallRecord;
use crate::config::files;
use crate::lock::lock;

/// A new file is begun each day, and when the last one has this size.
const MAX_FILE_SIZE: u64 = 4 << 20;
const MAX_TOTAL_SIZE: u64 = 64 << 20;
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const DATE_LENGTH: usize = "2026-03-04".len();

pub struct CallStore {
    dir: PathBuf,
    current: Mutex<Option<Segment>>,
}

struct Segment {
    file: File,
    date: String,
    size: u64,
}

impl CallStore {
    pub fn new(state: &Path) -> Self {
        Self { dir: state.join("calls-1"), current: Mutex::default() }
    }

    /// A failure does not fail the call. The daemon's log still has an entry for it.
    pub fn append(&self, record: &CallRecord) {
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, record).expect("made of JSON");
        line.push(b'\n');
        let date = &record.time[..DATE_LENGTH];
        let mut current = lock(&self.current);
        let usable = current.take().filter(|segment| segment.date == date && segment.size < MAX_FILE_SIZE);
        let written = usable.map_or_else(|| self.open(&record.time), Ok).and_then(|mut segment| {
            segment.file.write_all(&line)?;
            Ok(Segment { size: segment.size + line.len() as u64, ..segment })
        });
        *current = written.inspect_err(|cause| tracing::warn!("cannot record a call: {cause}")).ok();
    }

    /// Continues the newest file if it has room, since each command without a daemon opens one.
    fn open(&self, time: &str) -> io::Result<Segment> {
        files::create_private_dir(&self.dir).map_err(io::Error::other)?;
        let date = time[..DATE_LENGTH].to_owned();
        let newest = self.prune().into_iter().next();
        let (name, size) = newest
            .filter(|(name, size)| name.starts_with(&date) && *size < MAX_FILE_SIZE)
            .unwrap_or_else(|| (format!("{}.jsonl", time.replace(':', "")), 0));
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(self.dir.join(name))?;
        if size > 0 {
            // A full disk may have cut the last line short. It must not spoil the next one.
            file.write_all(b"\n")?;
        }
        Ok(Segment { file, date, size })
    }

    /// Removes the files that are too old or too many. Returns the names and sizes of the others, newest first.
    fn prune(&self) -> Vec<(String, u64)> {
        let describe =
            |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.len()));
        let mut segments: Vec<_> =
            fs::read_dir(&self.dir).into_iter().flatten().flatten().filter_map(describe).collect();
        segments.retain(|(name, _)| name.ends_with(".jsonl"));
        segments.sort_by(|a, b| b.cmp(a));
        let oldest = humantime::format_rfc3339(SystemTime::now() - MAX_AGE).to_string();
        let mut total = MAX_FILE_SIZE;
        segments.retain(|(name, size)| {
            total += size;
            let is_kept = total <= MAX_TOTAL_SIZE && name.as_str() >= &oldest[..DATE_LENGTH];
            if !is_kept {
                let _ = fs::remove_file(self.dir.join(name));
            }
            is_kept
        });
        segments
    }

    /// Shows each record to `visit`, newest first, until that returns false. This blocks.
    pub fn read_backwards(&self, mut visit: impl FnMut(CallRecord) -> bool) {
        for (name, _) in self.prune() {
            let content = fs::read(self.dir.join(name)).unwrap_or_default();
            let lines = content.rsplit(|byte| *byte == b'\n');
            if !lines.flat_map(serde_json::from_slice).all(&mut visit) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(time: SystemTime, arguments: String) -> CallRecord {
        let record = json!({
            "time": humantime::format_rfc3339_micros(time).to_string(), "request": "tool", "outcome": "ok", "sent": true,
            "session": "s", "directory": "/", "route": "call", "invocation": "1", "durationMs": 1.5, "arguments": arguments,
        });
        serde_json::from_str(&record.to_string()).unwrap()
    }

    fn arguments(store: &CallStore) -> Vec<String> {
        let mut all = Vec::new();
        store.read_backwards(|record| {
            all.push(record.arguments.unwrap().as_str().unwrap().trim().to_owned());
            true
        });
        all
    }

    #[test]
    fn old_records_are_removed() {
        let state = tempfile::tempdir().unwrap();
        let store = CallStore::new(state.path());
        for days in [32, 29, 0] {
            store.append(&record(SystemTime::now() - Duration::from_secs(days * 86_400), days.to_string()));
        }
        assert_eq!(arguments(&store), ["0", "29"]);
    }

    #[test]
    fn the_oldest_files_make_room() {
        let state = tempfile::tempdir().unwrap();
        let store = CallStore::new(state.path());
        fs::create_dir(&store.dir).unwrap();
        for number in 10..40 {
            let file = File::create(store.dir.join(format!("9999-{number}.jsonl"))).unwrap();
            file.set_len(MAX_FILE_SIZE).unwrap();
        }
        store.prune();
        assert_eq!(fs::read_dir(&store.dir).unwrap().count() as u64, MAX_TOTAL_SIZE / MAX_FILE_SIZE - 1);
        assert!(store.dir.join("9999-39.jsonl").exists());
    }

    #[test]
    fn a_line_that_was_cut_short_costs_no_other() {
        let state = tempfile::tempdir().unwrap();
        let first = CallStore::new(state.path());
        first.append(&record(SystemTime::now(), "a".into()));
        lock(&first.current).as_mut().unwrap().file.write_all(b"{\"time").unwrap();
        let second = CallStore::new(state.path());
        second.append(&record(SystemTime::now(), "b".into()));
        assert_eq!(arguments(&second), ["b", "a"]);
    }
}

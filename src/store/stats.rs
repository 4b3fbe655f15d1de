//! How often each tool was called, how often it failed, how long it took, and what its results cost.
//!
//! Durations are counted in buckets, with eight buckets for each doubling of the time. So the size of the data
//! does not grow with the number of calls.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::database::Database;
use crate::api::operations::CallRecord;
use crate::lock::lock;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS calls (server TEXT, tool TEXT, bucket INTEGER, \
    calls INTEGER, errors INTEGER, micros INTEGER, PRIMARY KEY (server, tool, bucket)); \
    CREATE TABLE IF NOT EXISTS results (server TEXT, tool TEXT, bucket INTEGER, tokens INTEGER, \
    PRIMARY KEY (server, tool, bucket))";
const ADD: &str = "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET \
    calls = calls + excluded.calls, errors = errors + excluded.errors, micros = micros + excluded.micros";
const ADD_TOKENS: &str =
    "INSERT INTO results VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens";
const READ: &str = "SELECT server, tool, bucket, calls, errors, micros, coalesce(tokens, 0) \
    FROM calls LEFT JOIN results USING (server, tool, bucket)";
/// A busy daemon writes no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(5);

#[derive(Default, Clone, Copy)]
struct Count {
    calls: i64,
    errors: i64,
    micros: i64,
    tokens: i64,
}

pub struct ToolStats {
    pub server: String,
    pub tool: String,
    /// The counts by duration, fastest first.
    buckets: Vec<Count>,
}

/// By server, tool and bucket.
#[derive(Default)]
pub struct Counts(BTreeMap<(String, String, i64), Count>);

pub struct Stats {
    database: Database,
    /// Counts stay here until they have been written, so none is lost while the file is locked.
    unsaved: Arc<Mutex<Counts>>,
    saved_at: Mutex<Instant>,
}

impl Count {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.micros += other.micros;
        self.tokens += other.tokens;
    }
}

impl Counts {
    /// Counts a tool call. Any other record is ignored.
    pub fn add(&mut self, record: &CallRecord) {
        let ("tool", Some(server), Some(tool)) = (record.request.as_str(), &record.server, &record.tool)
        else {
            return;
        };
        let micros = ((record.milliseconds() * 1e3).round() as i64).max(1);
        let bucket = ((micros as f64).log2() * 8.0) as i64;
        let tokens = record.result_tokens.unwrap_or_default() as i64;
        let count = Count { calls: 1, errors: record.outcome.is_error().into(), micros, tokens };
        self.0.entry((server.clone(), tool.clone(), bucket)).or_default().add(count);
    }

    pub fn by_tool(self) -> Vec<ToolStats> {
        let mut by_tool = Vec::<ToolStats>::new();
        for ((server, tool, _), count) in self.0 {
            let tally = match by_tool.last_mut() {
                Some(last) if (&last.server, &last.tool) == (&server, &tool) => last,
                _ => by_tool.push_mut(ToolStats { server, tool, buckets: Vec::new() }),
            };
            tally.buckets.push(count);
        }
        by_tool
    }
}

fn write_counts(database: &rusqlite::Connection, counts: &Counts) -> rusqlite::Result<()> {
    let transaction = database.unchecked_transaction()?;
    for ((server, tool, bucket), count) in &counts.0 {
        let row = (server, tool, bucket, count.calls, count.errors, count.micros);
        transaction.prepare_cached(ADD)?.execute(row)?;
        transaction.prepare_cached(ADD_TOKENS)?.execute((server, tool, bucket, count.tokens))?;
    }
    transaction.commit()
}

impl Stats {
    pub fn new(state: &Path) -> Self {
        Self {
            database: Database::new(state, "stats-1.db", SCHEMA),
            unsaved: Arc::default(),
            saved_at: Mutex::new(Instant::now()),
        }
    }

    pub fn record(&self, record: &CallRecord) {
        lock(&self.unsaved).add(record);
        if lock(&self.saved_at).elapsed() > SAVE_EVERY {
            self.save();
        }
    }

    fn save(&self) {
        *lock(&self.saved_at) = Instant::now();
        if lock(&self.unsaved).0.is_empty() {
            return;
        }
        let unsaved = self.unsaved.clone();
        self.database.write(move |database| {
            let counts = std::mem::take(&mut *lock(&unsaved));
            write_counts(database, &counts).inspect_err(|_| {
                for (key, count) in counts.0 {
                    lock(&unsaved).0.entry(key).or_default().add(count);
                }
            })
        });
    }

    pub async fn flush(&self) {
        self.save();
        self.database.flush().await;
    }

    pub async fn by_tool(&self) -> Option<Vec<ToolStats>> {
        self.save();
        let read = |database: &rusqlite::Connection| {
            let entry = |row: &rusqlite::Row| {
                let (server, tool, bucket, calls, errors, micros, tokens) = row.try_into()?;
                Ok(((server, tool, bucket), Count { calls, errors, micros, tokens }))
            };
            let counts = database.prepare(READ)?.query_map([], entry)?.collect::<rusqlite::Result<_>>()?;
            Ok(Counts(counts).by_tool())
        };
        self.database.run(read).await
    }

    pub async fn forget(&self, server: Option<String>) -> Option<()> {
        self.save();
        let delete = move |database: &rusqlite::Connection| {
            for table in ["calls", "results"] {
                database
                    .execute(&format!("DELETE FROM {table} WHERE server = coalesce(?, server)"), [&server])?;
            }
            Ok(())
        };
        self.database.run(delete).await
    }
}

impl ToolStats {
    pub fn calls(&self) -> i64 {
        self.buckets.iter().map(|count| count.calls).sum()
    }

    pub fn errors(&self) -> i64 {
        self.buckets.iter().map(|count| count.errors).sum()
    }

    pub fn tokens(&self) -> i64 {
        self.buckets.iter().map(|count| count.tokens).sum()
    }

    pub fn mean_ms(&self) -> f64 {
        (self.buckets.iter().map(|count| count.micros).sum::<i64>() / self.calls().max(1)) as f64 / 1e3
    }

    /// The time within which this share of the calls finished. It is accurate to one bucket.
    pub fn percentile_ms(&self, share: f64) -> f64 {
        let mut left = (self.calls() as f64 * share).ceil() as i64;
        let bucket = self.buckets.iter().find(|count| {
            left -= count.calls;
            left <= 0
        });
        bucket.map_or(0.0, |count| (count.micros / count.calls.max(1)) as f64 / 1e3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(ms: u64, outcome: &str) -> CallRecord {
        let record = serde_json::json!({
            "time": "", "request": "tool", "server": "s", "tool": "t", "outcome": outcome, "sent": true, "session": "",
            "directory": "", "route": "", "invocation": "", "durationMs": ms, "resultTokens": 3,
        });
        serde_json::from_str(&record.to_string()).unwrap()
    }

    #[tokio::test]
    async fn counts_outlast_a_locked_file() {
        let state = tempfile::tempdir().unwrap();
        let stats = Stats::new(state.path());
        stats.by_tool().await.unwrap();
        let other = rusqlite::Connection::open(state.path().join("stats-1.db")).unwrap();
        other.execute_batch("BEGIN EXCLUSIVE").unwrap();
        stats.record(&call(1, "ok"));
        stats.flush().await;
        drop(other);
        assert_eq!(stats.by_tool().await.unwrap()[0].calls(), 1);
    }

    #[tokio::test]
    async fn percentiles_are_within_a_bucket_and_add_up_across_daemons() {
        let state = tempfile::tempdir().unwrap();
        for half in [1..=50, 51..=100] {
            let stats = Stats::new(state.path());
            half.for_each(|ms| stats.record(&call(ms, if ms % 10 == 0 { "failed" } else { "ok" })));
            stats.flush().await;
        }
        let [tally] = &Stats::new(state.path()).by_tool().await.unwrap()[..] else {
            panic!("one tool was called")
        };
        assert_eq!((tally.calls(), tally.errors(), tally.mean_ms()), (100, 10, 50.5));
        assert_eq!(tally.tokens(), 300);
        for (share, exact) in [(0.5, 50.0), (0.95, 95.0)] {
            assert!((tally.percentile_ms(share) / exact - 1.0).abs() < 0.09);
        }
    }
}

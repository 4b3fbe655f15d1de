//! How often each tool was called, how often it failed, and how long it took.
//!
//! Durations are counted in buckets, with eight buckets for each doubling of the time. So the size of the data
//! does not grow with the number of calls.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::database::Database;
use crate::lock::lock;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS calls (server TEXT, tool TEXT, bucket INTEGER, \
    calls INTEGER, errors INTEGER, micros INTEGER, PRIMARY KEY (server, tool, bucket))";
const ADD: &str = "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET \
    calls = calls + excluded.calls, errors = errors + excluded.errors, micros = micros + excluded.micros";
/// A busy daemon writes no more often than this.
const SAVE_EVERY: Duration = Duration::from_secs(5);

#[derive(Default, Clone, Copy)]
struct Count {
    calls: i64,
    errors: i64,
    micros: i64,
}

pub struct ToolStats {
    pub server: String,
    pub tool: String,
    /// The counts by duration, fastest first.
    buckets: Vec<Count>,
}

/// By server, tool and bucket.
type Counts = HashMap<(String, String, i64), Count>;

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
    }
}

fn write_counts(database: &rusqlite::Connection, counts: &Counts) -> rusqlite::Result<()> {
    let transaction = database.unchecked_transaction()?;
    for ((server, tool, bucket), count) in counts {
        let row = (server, tool, bucket, count.calls, count.errors, count.micros);
        transaction.prepare_cached(ADD)?.execute(row)?;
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

    pub fn record(&self, server: &str, tool: &str, duration: Duration, failed: bool) {
        let micros = duration.as_micros().max(1) as i64;
        let bucket = ((micros as f64).log2() * 8.0) as i64;
        let count = Count { calls: 1, errors: failed.into(), micros };
        lock(&self.unsaved).entry((server.into(), tool.into(), bucket)).or_default().add(count);
        if lock(&self.saved_at).elapsed() > SAVE_EVERY {
            self.save();
        }
    }

    fn save(&self) {
        *lock(&self.saved_at) = Instant::now();
        if lock(&self.unsaved).is_empty() {
            return;
        }
        let unsaved = self.unsaved.clone();
        self.database.write(move |database| {
            let counts = std::mem::take(&mut *lock(&unsaved));
            write_counts(database, &counts).inspect_err(|_| {
                for (key, count) in counts {
                    lock(&unsaved).entry(key).or_default().add(count);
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
        self.database
            .run(|database| {
                let mut query = database.prepare(
                    "SELECT server, tool, calls, errors, micros FROM calls ORDER BY server, tool, bucket",
                )?;
                let mut rows = query.query([])?;
                let mut by_tool = Vec::<ToolStats>::new();
                while let Some(row) = rows.next()? {
                    let (server, tool, calls, errors, micros) = row.try_into()?;
                    let tally = match by_tool.last_mut() {
                        Some(last) if (&last.server, &last.tool) == (&server, &tool) => last,
                        _ => by_tool.push_mut(ToolStats { server, tool, buckets: Vec::new() }),
                    };
                    tally.buckets.push(Count { calls, errors, micros });
                }
                Ok(by_tool)
            })
            .await
    }

    pub async fn forget(&self, server: Option<String>) -> Option<()> {
        self.save();
        let delete = "DELETE FROM calls WHERE server = coalesce(?, server)";
        self.database.run(move |database| database.execute(delete, [&server]).map(drop)).await
    }
}

impl ToolStats {
    pub fn calls(&self) -> i64 {
        self.buckets.iter().map(|count| count.calls).sum()
    }

    pub fn errors(&self) -> i64 {
        self.buckets.iter().map(|count| count.errors).sum()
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

    #[tokio::test]
    async fn counts_outlast_a_locked_file() {
        let state = tempfile::tempdir().unwrap();
        let stats = Stats::new(state.path());
        stats.by_tool().await.unwrap();
        let other = rusqlite::Connection::open(state.path().join("stats-1.db")).unwrap();
        other.execute_batch("BEGIN EXCLUSIVE").unwrap();
        stats.record("s", "t", Duration::from_millis(1), false);
        stats.flush().await;
        drop(other);
        assert_eq!(stats.by_tool().await.unwrap()[0].calls(), 1);
    }

    #[tokio::test]
    async fn percentiles_are_within_a_bucket_and_add_up_across_daemons() {
        let state = tempfile::tempdir().unwrap();
        for half in [1..=50, 51..=100] {
            let stats = Stats::new(state.path());
            half.for_each(|ms| stats.record("s", "t", Duration::from_millis(ms), ms % 10 == 0));
            stats.flush().await;
        }
        let [tally] = &Stats::new(state.path()).by_tool().await.unwrap()[..] else {
            panic!("one tool was called")
        };
        assert_eq!((tally.calls(), tally.errors(), tally.mean_ms()), (100, 10, 50.5));
        for (share, exact) in [(0.5, 50.0), (0.95, 95.0)] {
            assert!((tally.percentile_ms(share) / exact - 1.0).abs() < 0.09);
        }
    }
}

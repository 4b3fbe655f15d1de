//! How often each tool was called, how often it failed, and how long it took.
//!
//! Durations are counted in buckets, with eight buckets for each doubling of the time. So the size of the data
//! does not grow with the number of calls.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use super::database::Database;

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

pub struct Stats {
    database: Database,
    unsaved: HashMap<(String, String, i64), Count>,
    saved_at: Instant,
}

impl Stats {
    pub fn new(state: &Path) -> Self {
        Self {
            database: Database::new(state, "stats-1.db", SCHEMA),
            unsaved: HashMap::new(),
            saved_at: Instant::now(),
        }
    }

    pub fn record(&mut self, server: &str, tool: &str, duration: Duration, failed: bool) {
        let micros = duration.as_micros().max(1) as i64;
        let bucket = ((micros as f64).log2() * 8.0) as i64;
        let count = self.unsaved.entry((server.into(), tool.into(), bucket)).or_default();
        count.calls += 1;
        count.errors += i64::from(failed);
        count.micros += micros;
        if self.saved_at.elapsed() > SAVE_EVERY {
            self.save();
        }
    }

    pub fn save(&mut self) {
        let unsaved = std::mem::take(&mut self.unsaved);
        self.saved_at = Instant::now();
        if !unsaved.is_empty() {
            self.database.with(|database| {
                let transaction = database.unchecked_transaction()?;
                for ((server, tool, bucket), count) in &unsaved {
                    transaction
                        .prepare_cached(ADD)?
                        .execute((server, tool, bucket, count.calls, count.errors, count.micros))?;
                }
                transaction.commit()
            });
        }
    }

    pub fn by_tool(&mut self) -> Option<Vec<ToolStats>> {
        self.save();
        self.database.with(|database| {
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
    }

    pub fn forget(&mut self, server: Option<&str>) -> Option<()> {
        self.save();
        self.database.with(|database| {
            database.execute("DELETE FROM calls WHERE server = coalesce(?, server)", [server]).map(drop)
        })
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

    #[test]
    fn percentiles_are_within_a_bucket_and_add_up_across_daemons() {
        let state = tempfile::tempdir().unwrap();
        for half in [1..=50, 51..=100] {
            let mut stats = Stats::new(state.path());
            half.for_each(|ms| stats.record("s", "t", Duration::from_millis(ms), ms % 10 == 0));
            stats.save();
        }
        let [tally] = &Stats::new(state.path()).by_tool().unwrap()[..] else { panic!("one tool was called") };
        assert_eq!((tally.calls(), tally.errors(), tally.mean_ms()), (100, 10, 50.5));
        for (share, exact) in [(0.5, 50.0), (0.95, 95.0)] {
            assert!((tally.percentile_ms(share) / exact - 1.0).abs() < 0.09);
        }
    }
}

//! The shape of each tool's results, as JSON.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use rusqlite::OptionalExtension;

use super::database::Database;
use crate::lock::lock;

const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS shapes (server TEXT, tool TEXT, shape TEXT, PRIMARY KEY (server, tool))";
const MAX_ROWS: u32 = 10_000;
/// A daemon learns from this many of a tool's first results, and after that from one in every `SAMPLE_INTERVAL`.
const ALWAYS_SAMPLED: u64 = 32;
const SAMPLE_INTERVAL: u64 = 256;

pub struct Shapes {
    database: Database,
    calls: Mutex<HashMap<(String, String), u64>>,
}

impl Shapes {
    pub fn new(state: &Path) -> Self {
        Self { database: Database::new(state, "shapes-1.db", SCHEMA), calls: Mutex::default() }
    }

    /// Counts a call, and returns whether to learn from its result.
    pub fn should_sample(&self, server: &str, tool: &str) -> bool {
        let mut counts = lock(&self.calls);
        let calls = counts.entry((server.to_owned(), tool.to_owned())).or_default();
        *calls += 1;
        *calls <= ALWAYS_SAMPLED || calls.is_multiple_of(SAMPLE_INTERVAL)
    }

    /// `change` runs in the background. It gets the stored shape, and returns the new one, or `None` to keep it.
    pub fn update(
        &self,
        server: String,
        tool: String,
        change: impl Fn(Option<&str>) -> Option<String> + Send + 'static,
    ) {
        self.database.write(move |database| {
            let mut query =
                database.prepare_cached("SELECT shape FROM shapes WHERE server = ? AND tool = ?")?;
            let old: Option<String> = query.query_row([&server, &tool], |row| row.get(0)).optional()?;
            if let Some(new) = change(old.as_deref())
                && old.as_ref() != Some(&new)
            {
                database.execute("REPLACE INTO shapes VALUES (?, ?, ?)", [&server, &tool, &new])?;
                let excess_rows = "SELECT rowid FROM shapes ORDER BY rowid DESC LIMIT -1 OFFSET ?";
                database
                    .execute(&format!("DELETE FROM shapes WHERE rowid IN ({excess_rows})"), [MAX_ROWS])?;
            }
            Ok(())
        });
    }

    /// Returns the name and the shape of each of the server's tools.
    pub async fn of(&self, server: String) -> Vec<(String, String)> {
        let read = move |database: &rusqlite::Connection| {
            let mut query = database.prepare_cached("SELECT tool, shape FROM shapes WHERE server = ?")?;
            query.query_map([&server], |row| row.try_into())?.collect()
        };
        self.database.read(read).await.unwrap_or_default()
    }

    pub async fn flush(&self) {
        self.database.flush().await;
    }
}

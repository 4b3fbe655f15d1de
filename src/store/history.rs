//! The history of each tool's input schema.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::database::Database;
use crate::catalog::Catalog;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS schemas (server TEXT, tool TEXT, since INTEGER, input TEXT); \
    CREATE INDEX IF NOT EXISTS by_tool ON schemas (server, tool)";
const MAX_VERSIONS: u32 = 8;
const MAX_ROWS: u32 = 50_000;
const MAX_BYTES: u32 = 128 << 20;

pub struct Version {
    /// The day on which this version was first listed, in UTC.
    pub since: String,
    /// The input schema, or `None` if the tool was removed.
    pub input: Option<String>,
}

pub struct History(Database);

impl History {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, "history-1.db", SCHEMA))
    }

    /// Records what has changed since the server's last listing.
    pub fn record(&self, server: String, catalog: Arc<Catalog>) {
        self.0.write(move |database| {
            let server = server.as_str();
            let tools = catalog.tools.iter().map(|tool| (tool.name.as_str(), tool.input_text()));
            let mut query = database.prepare("SELECT tool, input, max(rowid) FROM schemas WHERE server = ? GROUP BY tool")?;
            let rows = query.query_map([server], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let mut last: HashMap<String, Option<String>> = rows.collect::<Result<_, _>>()?;
            let differing = tools.filter(|(tool, input)| last.remove(*tool).flatten().as_deref() != Some(input));
            let mut changes: Vec<_> = differing.map(|(tool, input)| (tool, Some(input))).collect();
            changes.extend(last.iter().filter(|(_, input)| input.is_some()).map(|(tool, _)| (tool.as_str(), None)));
            if changes.is_empty() {
                return Ok(());
            }
            let transaction = database.unchecked_transaction()?;
            let mut add = database.prepare("INSERT INTO schemas VALUES (?, ?, unixepoch(), ?)")?;
            let mut trim = database.prepare(
                "DELETE FROM schemas WHERE rowid IN \
                 (SELECT rowid FROM schemas WHERE server = ? AND tool = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            )?;
            for (tool, input) in changes {
                add.execute((server, tool, input))?;
                trim.execute((server, tool, MAX_VERSIONS))?;
            }
            database.execute("DELETE FROM schemas WHERE rowid <= last_insert_rowid() - ?", [MAX_ROWS])?;
            database.execute(
                "DELETE FROM schemas WHERE rowid IN (SELECT rowid FROM \
                 (SELECT rowid, sum(octet_length(input)) OVER (ORDER BY rowid DESC) AS total FROM schemas) WHERE total > ?)",
                [MAX_BYTES],
            )?;
            transaction.commit()
        });
    }

    /// Returns the versions of the server's tools for which `is_wanted` is true, newest first.
    pub async fn versions(
        &self,
        server: String,
        is_wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Vec<Version> {
        let read = move |database: &rusqlite::Connection| {
            let mut query = database
                .prepare("SELECT tool, date(since, 'unixepoch'), input FROM schemas WHERE server = ? ORDER BY rowid DESC")?;
            let version = |row: &rusqlite::Row| {
                if is_wanted(&row.get::<_, String>(0)?) {
                    Ok(Some(Version { since: row.get(1)?, input: row.get(2)? }))
                } else {
                    Ok(None)
                }
            };
            query.query_map([&server], version)?.filter_map(Result::transpose).collect()
        };
        self.0.read(read).await.unwrap_or_default()
    }

    pub async fn flush(&self) {
        self.0.flush().await;
    }
}

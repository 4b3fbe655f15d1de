use serde::Serialize;

use crate::adapter_import::drift::{is_adapter, runnable};
use crate::cli::{Exit, Invocation};
use crate::config::entry::Launch;
use crate::display::{self, count, one_line, printable};
use crate::error::Result;
use crate::resolve::read_servers;

pub const NO_ADAPTERS: &str = "no adapters; make one with `mcpx adapter import PROGRAM`";

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    command: Option<&'a str>,
    version: Option<&'a str>,
    tools: usize,
    bare: bool,
    file: String,
    /// The reason why the adapter cannot be called.
    error: Option<String>,
}

pub fn run(invocation: &Invocation) -> Result<Exit> {
    let config = invocation.config()?;
    let caller = &invocation.caller;
    let servers = read_servers(caller)?;
    let mut rows = Vec::new();
    for (file, entry) in config.servers().filter(|(file, entry)| is_adapter(file, entry)) {
        let adapter = if let Launch::Program(adapter) = &entry.launch { Some(adapter) } else { None };
        let error = match runnable(&servers, caller, &entry.name) {
            Some(outcome) => file.trust_error().or(outcome.err()).map(|error| error.in_one_line()),
            None => Some("it is disabled".into()),
        };
        rows.push(Row {
            name: &entry.name,
            command: adapter.map(|adapter| &*adapter.command),
            version: adapter.and_then(|adapter| adapter.version.as_deref()),
            tools: adapter.map_or(0, |adapter| adapter.tools.len().max(1)),
            bare: adapter.is_some_and(|adapter| adapter.bare),
            file: file.path.display().to_string(),
            error,
        });
    }
    rows.sort_by_key(|row| row.name);
    let cells = |row: &Row| {
        let program = one_line(&[row.command, row.version].map(Option::unwrap_or_default).join(" "));
        let size = if row.bare { "bare".into() } else { count(row.tools, "tool") };
        let detail = match &row.error {
            Some(error) => format!("error: {error}"),
            None => row.file.clone(),
        };
        [row.name.into(), program, size, detail]
    };
    invocation.show(&rows, |rows| {
        if rows.is_empty() { NO_ADAPTERS.into() } else { printable(&display::table(rows.iter().map(cells))) }
    })
}

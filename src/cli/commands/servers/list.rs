//! `mcpx servers list`.

use std::path::Path;

use serde::Serialize;

use crate::cli::{Exit, Invocation, output};
use crate::config::choices::Scope;
use crate::config::entry::Entry;
use crate::config::{Config, File, settings};
use crate::display::{self, printable};
use crate::error::Result;
use crate::resolve::add_modules;
use crate::source::PoolOptions;

#[derive(Serialize)]
struct Row<'a> {
    server: &'a str,
    /// `enabled`, `disabled`, `untrusted` or `malformed`.
    state: &'static str,
    scope: Scope,
    profiles: &'a [String],
    file: &'a Path,
}

pub fn run(invocation: &Invocation) -> Result<Exit> {
    let config = all_entries(invocation)?;
    output::warn_all(&config.notices());
    let rows: Vec<_> = config.servers().map(|(file, entry)| row(&config, file, entry)).collect();
    if rows.is_empty() && !invocation.json {
        output::stderr("No server is configured. Add one with `mcpx servers add NAME -- COMMAND ARGS...`.");
    }
    let cells = |row: &Row| {
        let profiles = if row.profiles.is_empty() {
            String::new()
        } else {
            format!(" with --profile {}", row.profiles.join(","))
        };
        [
            row.server.escape_debug().to_string(),
            format!("{}{profiles}", row.state),
            row.scope.to_string(),
            row.file.display().to_string(),
        ]
    };
    invocation.show(&rows, |rows| printable(&display::table(rows.iter().map(cells))))
}

/// The config with the modules and, unless the caller has chosen profiles, with the servers of every profile.
pub fn all_entries(invocation: &Invocation) -> Result<Config> {
    let mut config = invocation.config()?;
    add_modules(&mut config, &invocation.inputs(), &invocation.caller.cwd);
    Ok(if config.profiles.is_empty() { config.with_all_profiles() } else { config })
}

fn row<'a>(config: &Config, file: &'a File, entry: &'a Entry) -> Row<'a> {
    let options = config.options(file, entry);
    let state = if options.effective(&settings::DISABLED) {
        "disabled"
    } else if file.trust_error().is_some() {
        "untrusted"
    } else if entry.fault().is_some() {
        "malformed"
    } else {
        "enabled"
    };
    Row {
        server: &entry.name,
        state,
        scope: PoolOptions::new(&options, None).scope,
        profiles: &entry.profiles,
        file: &file.path,
    }
}

use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use crate::cli::{Exit, Invocation, output};
use crate::config::shown::Shown;
use crate::config::trust::TrustStatus;
use crate::config::{Level, schema};
use crate::display::printable;
use crate::error::Result;

/// Show the config in force here, with secrets masked
#[derive(clap::Args)]
pub struct Args {
    /// Print the JSON Schema of a config file, for editors
    #[arg(long)]
    schema: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EffectiveConfig<'a> {
    /// The nearest file comes first.
    files: Vec<ConfigFile<'a>>,
    mcp_servers: IndexMap<&'a str, Shown>,
}

#[derive(Serialize)]
struct ConfigFile<'a> {
    path: &'a Path,
    level: Level,
    #[serde(rename = "standing")]
    trust_status: TrustStatus,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.schema {
            return invocation.show(&schema::config(), |schema| format!("{schema:#}"));
        }
        let config = invocation.config()?.whole()?;
        // This is the command that checks a config, so it is the only one that a malformed entry fails.
        let fault = config.entry_faults().next().cloned();
        if let Some(fault) = fault.clone().filter(|_| invocation.json) {
            return Err(fault);
        }
        output::warn_all(&config.notices());
        if config.files.is_empty() {
            output::stderr("No config file applies here. Create one with `mcpx init`.");
        }
        let effective = EffectiveConfig {
            files: config
                .files
                .iter()
                .map(|file| ConfigFile {
                    path: &file.path,
                    level: file.level,
                    trust_status: file.trust_status,
                })
                .collect(),
            mcp_servers: config
                .servers()
                .map(|(file, entry)| {
                    (entry.name.as_str(), Shown::new(file, entry, &config.options(file, entry)))
                })
                .collect(),
        };
        invocation.show(&effective, |effective| {
            let section = |source: &ConfigFile| {
                let trust = if source.trust_status == TrustStatus::Trusted { "" } else { " (not trusted)" };
                let servers = effective.mcp_servers.iter().filter(|(_, shown)| shown.file == source.path);
                file_text(&format!("{}{trust}", source.path.display()), servers)
            };
            effective.files.iter().map(section).collect()
        })?;
        fault.map_or(Ok(0), Err)
    }
}

/// Formats the servers of one config file under a heading.
pub fn file_text<'a>(heading: &str, servers: impl Iterator<Item = (&'a &'a str, &'a Shown)>) -> String {
    let entries =
        servers.map(|(name, shown)| format!("  {}: {}\n", name.escape_debug(), shown.lines().join("\n    ")));
    printable(&format!("{heading}\n{}", entries.collect::<String>()))
}

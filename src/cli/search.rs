use serde_json::json;

use super::{Exit, Invocation, output};
use crate::api::operations::{Found, Search};
use crate::config::settings;
use crate::display::{clip, one_line};
use crate::error::Result;
use crate::launcher::registry;
use crate::launcher::registry::server::{Listing, Status};

/// Rank tools by words, one signature a line
#[derive(clap::Args)]
pub struct Args {
    /// What the tool should do; typos, word forms and camelCase are understood
    #[arg(required = true)]
    words: Vec<String>,
    /// The most tools to show [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Look for servers to install, by their names in the registry
    #[arg(long)]
    pub registry: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.registry { self.search_registry(invocation) } else { self.search_tools(invocation) }
    }

    pub fn search_tools(self, invocation: &Invocation) -> Result<Exit> {
        let found = invocation.ask(&Search { query: self.words.join(" "), limit: self.limit })?;
        if found.is_empty() && !invocation.json {
            output::stderr(
                "No tool matches. Try other words, `mcpx catalog`, or `mcpx search --registry WORDS`.",
            );
            super::import::offer(invocation).iter().for_each(|offer| output::stderr(offer));
        }
        invocation.show(&found, |found| found.iter().map(Found::line).collect())
    }

    fn search_registry(self, invocation: &Invocation) -> Result<Exit> {
        let client = invocation.registry()?;
        let query = self.words.join(" ");
        let (mut found, cut) = invocation.runtime()?.block_on(registry::search(&client, &query))?;
        cut.iter().for_each(|word| output::warn(&format!("too many names have {word:?} to read them all")));
        if found.is_empty() && !invocation.json {
            output::stderr("No server in the registry has such a name. Try other words, or a part of one.");
        }
        found.truncate(
            self.limit.unwrap_or(invocation.config()?.settings().effective(&settings::SEARCH_LIMIT)),
        );
        let member = |it @ Listing { server, .. }: &Listing| {
            json!({
                "name": server.name, "version": server.version, "description": server.description,
                "status": it.status(), "via": server.ways(),
            })
        };
        let row = |it @ Listing { server, .. }: &Listing| {
            let mark = if it.status() == Status::Deprecated { "(deprecated) " } else { "" };
            [
                &server.name,
                &server.version,
                &server.ways().join(","),
                &format!("{mark}{}", server.description),
            ]
            .map(|cell| clip(&one_line(cell), 200))
        };
        invocation
            .show(&found.iter().map(member).collect::<Vec<_>>(), |_| output::table(found.iter().map(row)))
    }
}

use serde_json::{Value, json};

use super::servers::import::suggest_import;
use crate::api::operations::{Found, Search};
use crate::cli::{Exit, Invocation, output};
use crate::config::settings;
use crate::display::{self, clip, one_line};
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
        let found = invocation.send(&Search { query: self.words.join(" "), limit: self.limit })?;
        if found.is_empty() && !invocation.json {
            output::stderr(
                "No tool matches. Try other words, `mcpx catalog`, or `mcpx search --registry WORDS`.",
            );
            suggest_import(invocation);
        }
        invocation.show(&found, |found| found.iter().map(Found::line).collect())
    }

    fn search_registry(self, invocation: &Invocation) -> Result<Exit> {
        let client = invocation.registry()?;
        let query = self.words.join(" ");
        let (mut found, too_common) = invocation.runtime()?.block_on(registry::search(&client, &query))?;
        for word in &too_common {
            output::warn(&format!("too many names have {word:?} to read them all"));
        }
        if found.is_empty() && !invocation.json {
            output::stderr("No server in the registry has such a name. Try other words, or a part of one.");
        }
        let default_limit = invocation.config()?.settings().effective(&settings::SEARCH_LIMIT);
        found.truncate(self.limit.unwrap_or(default_limit));
        let document: Vec<_> = found.iter().map(listing_json).collect();
        invocation.show(&document, |_| display::table(found.iter().map(listing_row)))
    }
}

fn listing_json(listing: &Listing) -> Value {
    let server = &listing.server;
    json!({
        "name": server.name, "version": server.version, "description": server.description,
        "status": listing.status(), "via": server.install_methods(),
    })
}

fn listing_row(listing: &Listing) -> [String; 4] {
    let server = &listing.server;
    let prefix = if listing.status() == Status::Deprecated { "(deprecated) " } else { "" };
    let description = format!("{prefix}{}", server.description);
    [&server.name, &server.version, &server.install_methods().join(","), &description]
        .map(|cell| clip(&one_line(cell), 200))
}

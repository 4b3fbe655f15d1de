use std::cell::Cell;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::servers::import::suggest_import;
use crate::api::Notice;
use crate::api::operations::{Found, PrepareSearch, Search};
use crate::cli::{Exit, Invocation, output};
use crate::config::settings;
use crate::display::{self, clip, one_line};
use crate::embedding::download::download;
use crate::embedding::{FETCH_COMMAND, Model};
use crate::error::{Error, Result};
use crate::launcher::registry;
use crate::launcher::registry::server::{Listing, Status};

/// Find tools by what they do, one signature a line
#[derive(clap::Args)]
pub struct Args {
    /// What the tool should do; typos, word forms and camelCase are understood
    #[arg(required_unless_present = "fetch_model")]
    words: Vec<String>,
    /// The most tools to show [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Show only the best few tools
    #[arg(long, conflicts_with = "registry")]
    brief: bool,
    /// Download the model with which search also understands meaning; the default one has 24 MB
    #[arg(long, conflicts_with = "registry")]
    pub fetch_model: bool,
    /// Look for servers to install, by their names in the registry
    #[arg(long)]
    pub registry: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.registry {
            return self.search_registry(invocation);
        }
        if self.fetch_model {
            let folder = fetch_model(invocation)?;
            if self.words.is_empty() {
                let text = format!("Search now uses the model in {}", folder.display());
                return invocation.show(&json!({"folder": folder}), |_| text);
            }
        }
        self.search_tools(invocation)
    }

    pub fn search_tools(self, invocation: &Invocation) -> Result<Exit> {
        let found =
            invocation.send(&Search { query: self.words.join(" "), limit: self.limit, brief: self.brief })?;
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

/// Downloads the model unless it is there and whole, and has the daemon embed the tools. Returns its folder.
fn fetch_model(invocation: &Invocation) -> Result<PathBuf> {
    if invocation.is_remote() {
        return Err(Error::usage("a remote daemon uses the model on its own machine")
            .hint(format!("run `{FETCH_COMMAND}` there")));
    }
    let inputs = invocation.inputs();
    let values = invocation.config()?.settings();
    let model = Model::from_settings(&values, &inputs, &invocation.caller.cwd, &invocation.places.state)?;
    let model = model.ok_or_else(|| Error::config("search.model is none").hint("remove that setting"))?;
    let is_whole = model.files().is_ok_and(|files| files.is_some_and(|files| files.verify().is_ok()));
    if let Some(hub) = model.hub.as_ref().filter(|_| !is_whole) {
        if !invocation.json {
            output::stderr(&format!("Downloading {}", hub.repository));
        }
        let shown_percent = Cell::new(None);
        let progress = |done: u64, total: u64| {
            let percent = Some(100 * done / total.max(1));
            if shown_percent.replace(percent) == percent {
                return;
            }
            let message = Some(format!("of {} MB", total.div_ceil(1_000_000)));
            output::notice(Notice::Progress { progress: done.into(), total: Some(total.into()), message });
        };
        invocation.runtime()?.block_on(download(hub, &model.folder, &inputs, progress))?;
    }
    invocation.send(&PrepareSearch {})?;
    Ok(model.folder)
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

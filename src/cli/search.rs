use super::{Exit, Invocation, output};
use crate::api::operations::{Found, Search};
use crate::error::Result;

/// Rank tools by words, one signature a line
#[derive(clap::Args)]
pub struct Args {
    /// What the tool should do; typos, word forms and camelCase are understood
    #[arg(required = true)]
    words: Vec<String>,
    /// The most tools to show [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let found = invocation.ask(&Search { query: self.words.join(" "), limit: self.limit })?;
        if found.is_empty() && !invocation.json {
            output::stderr("No tool matches. Try other words, or `mcpx catalog`.");
        }
        invocation.show(&found, |found| found.iter().map(Found::line).collect())
    }
}

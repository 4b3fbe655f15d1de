use serde_json::json;

use super::install::{Flags, describe, installer};
use crate::cli::{Exit, Invocation, output};
use crate::error::Result;

/// Upgrade what `install` put in place, keeping .env and your own files
#[derive(clap::Args)]
pub struct Args {
    /// The module or server; by default all but those installed as NAME@VERSION
    id: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let installer = installer(invocation)?;
        let choices = self.flags.choices();
        let mut rows = Vec::new();
        let mut exit = 0;
        let ids = match &self.id {
            Some(id) => vec![id.clone()],
            None => installer.ids(),
        };
        for id in ids {
            match installer.upgrade(&id, self.id.is_some(), choices) {
                Err(error) if self.id.is_some() => return Err(error),
                Err(error) => {
                    rows.push(json!({"id": id, "status": "failed", "error": error}));
                    exit = 1;
                    if !invocation.json {
                        output::report(&error.about(id), false);
                    }
                }
                Ok(report) => {
                    rows.push(json!(report));
                    if !invocation.json {
                        output::line(&describe(&report, choices))?;
                    }
                }
            }
        }
        let text = if rows.is_empty() { "Nothing has been installed with `mcpx install`." } else { "" };
        invocation.show(&rows, |_| text.into())?;
        Ok(exit)
    }
}

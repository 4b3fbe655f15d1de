//! Tells the user about servers that a harness still loads by itself, and what they cost.

use std::collections::HashMap;

use serde_json::json;

use super::{Invocation, output};
use crate::api::operations::{Ls, Offer, Offers};
use crate::harness::installer::{Installer, project_around};
use crate::harness::{self, Harness};

/// With `may_start_servers`, servers that have never been listed are started in order to count their tokens.
pub fn warn(invocation: &Invocation, harnesses: &'static [Harness], may_start_servers: bool) {
    for (message, command) in find(invocation, harnesses, may_start_servers) {
        output::warn(&format!("{message}. To switch them off there, run `{command}`"));
    }
}

/// A message and the command that mends it, for the user's files and for the project's.
pub fn find(
    invocation: &Invocation,
    harnesses: &'static [Harness],
    may_start_servers: bool,
) -> Vec<(String, String)> {
    let Ok(config) = invocation.config() else { return Vec::new() };
    let inputs = &invocation.inputs();
    let cwd = &invocation.caller.cwd;
    let top = project_around(inputs, cwd);
    let mut tokens = None;
    let mut found = Vec::new();
    for harness in harnesses {
        for project in [None].into_iter().chain(top.as_deref().map(Some)) {
            let installer = Installer { harness, inputs, cwd, state: &invocation.places.state, project };
            let overlaps = installer.overlaps(&config).unwrap_or_default();
            if !overlaps.is_empty() {
                let tokens = tokens.get_or_insert_with(|| tokens_by_server(invocation, may_start_servers));
                found.push(installer.describe_overlaps(&overlaps, tokens));
            }
        }
    }
    found
}

fn tokens_by_server(invocation: &Invocation, may_start_servers: bool) -> HashMap<String, usize> {
    if may_start_servers {
        let _ = invocation.send(&Ls {});
    }
    let offers = invocation.send_or_run_here(&Offers { cached: true, ..Offers::tools(Vec::new()) });
    // A model is given these three parts of each tool, and they take about four bytes a token.
    let count = |offer: Offer| {
        let parts = offer
            .tools
            .iter()
            .map(|tool| json!([tool.get("name"), tool.get("description"), tool.get("inputSchema")]));
        let bytes: usize = parts.map(|parts| parts.to_string().len()).sum();
        (offer.server, bytes / 4)
    };
    offers.unwrap_or_default().into_iter().map(count).collect()
}

/// A server that mcpx has taken over, and no longer runs, is now off in both places.
pub fn warn_if_taken_over(invocation: &Invocation, server: &str) {
    for command in harness::commands_to_hand_back(&invocation.places.state, server) {
        output::warn(&format!("{server} is switched off in a harness too; `{command}` switches it on there"));
    }
}

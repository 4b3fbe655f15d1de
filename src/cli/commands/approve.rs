//! `mcpx approve`: shows each call that waits for approval, and asks the person at the terminal.

use std::collections::HashSet;

use crate::api::operations::{AnswerApproval, Approval, ListApprovals};
use crate::cli::{Exit, Invocation, form, output};
use crate::display::count;
use crate::error::{Error, Kind, Result};

/// Allow or refuse the calls that wait for your approval; --json only lists them
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let waiting = || -> Result<Vec<Approval>> {
            Ok(invocation.send_if_running(&ListApprovals {})?.unwrap_or_default())
        };
        if invocation.json {
            return output::json(&waiting()?).map(|()| 0);
        }
        if !invocation.can_ask() || invocation.caller.is_agent() {
            return Err(Error::new(
                Kind::Denied,
                "only a person can approve, on a terminal outside any agent's session",
            )
            .hint("the user must run `mcpx approve` in a terminal of their own"));
        }
        // A call that arrives later is left for the next run, so that it cannot take an answer meant for another.
        let ids: HashSet<_> = waiting()?.into_iter().map(|approval| approval.id).collect();
        if ids.is_empty() {
            output::stderr("No call is waiting for approval.");
        }
        // One answer may settle several calls, so the list is read again each time.
        while let Some(approval) = waiting()?.into_iter().find(|approval| ids.contains(&approval.id)) {
            output::stderr(&approval.description());
            let Some(decision) = form::decision(approval.offers_session) else { return Ok(1) };
            output::stderr(match invocation.send(&AnswerApproval { id: approval.id, decision }) {
                Ok(()) => decision.confirmation(),
                Err(error) if error.kind == Kind::NotFound => "That call is no longer waiting.",
                Err(error) => return Err(error),
            });
        }
        let newer = waiting()?.len();
        if newer > 0 {
            output::stderr(&format!("{} came in meanwhile; run `mcpx approve` again.", count(newer, "call")));
        }
        Ok(0)
    }
}

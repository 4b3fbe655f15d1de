use super::{Exit, Invocation};
use crate::api::operations::{Refresh, Status};
use crate::display::printable;
use crate::doctor::{self, Finding, Installation, Severity};
use crate::error::Result;
use crate::service;

/// Check the installation and the config, and say how to mend each fault
#[derive(clap::Args)]
pub struct Args {
    /// Also start each server; without this, none is started
    #[arg(long)]
    probe: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = invocation.inputs();
        let runtime = invocation.runtime()?;
        let manager = service::manager(&inputs);
        let config = invocation.config();
        let findings = doctor::examine(&Installation {
            caller: &invocation.caller,
            inputs: &inputs,
            places: &invocation.places,
            manager: &*manager,
            runtime,
            state: manager.is_running().then(|| runtime.block_on(service::query_state(&inputs))),
            daemon: invocation.ask_if_running(&Status {}),
            // Last, since it starts the daemon or a stand-in.
            probe: (self.probe && config.is_ok()).then(|| invocation.ask(&Refresh { namespace: None })),
            config,
        });
        invocation.show(&findings, |findings| printable(&findings.iter().map(text).collect::<String>()))?;
        Ok(findings.iter().any(|finding| finding.severity == Severity::Error).into())
    }
}

fn text(finding: &Finding) -> String {
    const INDENT: &str = "\n         ";
    let suggestion =
        finding.suggestion.iter().map(|suggestion| format!("{INDENT}fix: {suggestion}")).collect::<String>();
    format!(
        "{:<8} {}{suggestion}\n",
        format!("{:?}", finding.severity).to_lowercase(),
        finding.message.replace('\n', INDENT)
    )
}

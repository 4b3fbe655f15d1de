use crate::api::operations::{CheckPolicy, Probe, Refresh, Status};
use crate::cli::one_off::OneOff;
use crate::cli::{Exit, Invocation, duplicates};
use crate::display::printable;
use crate::doctor::{self, Finding, Installation, Severity};
use crate::error::Result;
use crate::harness;
use crate::service;

/// Check the installation and the config, and say how to mend each fault
#[derive(clap::Args)]
pub struct Args {
    /// Also start each server; without this, none is started
    #[arg(long)]
    probe: bool,
    /// With --probe, examine only this server, for what MCP hosts will stumble on
    #[arg(value_name = "NS", requires = "probe", conflicts_with_all = ["url", "stdio"])]
    namespace: Option<String>,
    #[command(flatten)]
    one_off: OneOff,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if let Some(namespace) = self.one_off.apply(invocation)?.or(self.namespace) {
            let findings = invocation.send(&Probe { namespace: namespace.clone() })?;
            let findings: Vec<_> =
                findings.into_iter().map(|found| Finding::of_probe(found, &namespace)).collect();
            return report(invocation, &findings);
        }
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
            daemon: invocation.send_if_running(&Status {}),
            // The probe comes late, because it starts a daemon and the fields above must not see that one.
            probe: (self.probe && config.is_ok()).then(|| invocation.send(&Refresh { namespace: None })),
            policy: invocation.send_or_run_here(&CheckPolicy {}),
            duplicates: duplicates::find(invocation, harness::ALL, false),
            config,
        });
        report(invocation, &findings)
    }
}

fn report(invocation: &Invocation, findings: &[Finding]) -> Result<Exit> {
    invocation.show(&findings, |findings| printable(&findings.iter().map(text).collect::<String>()))?;
    Ok(findings.iter().any(|finding| finding.severity == Severity::Error).into())
}

fn text(finding: &Finding) -> String {
    const INDENT: &str = "\n         ";
    let severity = format!("{:?}", finding.severity).to_lowercase();
    let message = finding.message.replace('\n', INDENT);
    match &finding.suggestion {
        Some(suggestion) => format!("{severity:<8} {message}{INDENT}fix: {suggestion}\n"),
        None => format!("{severity:<8} {message}\n"),
    }
}

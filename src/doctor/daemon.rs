//! Checks a running daemon: whether its instances answer, and what it has inherited from the command that started it.

use super::{Finding, Installation, Severity};
use crate::api::operations::UNRESPONSIVE;
use crate::process::Restrictions;

pub fn check(installation: &Installation) -> Vec<Finding> {
    let Ok(Some(daemon)) = &installation.daemon else { return Vec::new() };
    let mut findings = Vec::new();
    for instance in daemon.instances.iter().filter(|instance| instance.state == UNRESPONSIVE) {
        let namespace = &instance.namespace;
        let message = format!(
            "{namespace} ({}) is unresponsive; it is busy with a call, or has hung and will be replaced",
            instance.key
        );
        let finding =
            Finding::new(Severity::Warning, "unresponsive", message, format!("mcpx restart {namespace}"));
        findings.push(Finding { server: Some(instance.server.clone()), ..finding });
    }
    // A service manager's limits are the user's own choice.
    let inherited = daemon.restrictions.tighter_than(&Restrictions::of_this_process());
    if !inherited.is_empty() && !daemon.activated && installation.places.remote.is_none() {
        let message = format!("the daemon and its servers have inherited {}", inherited.join(" and "));
        findings.push(Finding::new(
            Severity::Warning,
            "daemon-limits",
            message,
            "mcpx stop, or mcpx service install",
        ));
    }
    findings
}

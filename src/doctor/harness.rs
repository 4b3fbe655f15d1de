//! Checks that the pieces from `harness install` are still present and up to date.

use super::{Finding, Installation, Severity};
use crate::harness::ALL;
use crate::harness::installer::{Installer, Placed, State, project_around};

pub fn check(installation: &Installation) -> Vec<Finding> {
    let inputs = installation.inputs;
    let cwd = &installation.caller.cwd;
    let top = project_around(inputs, cwd);
    let mut findings = Vec::new();
    for harness in ALL {
        let name = harness.name;
        let before = findings.len();
        let installer = Installer { harness, inputs, cwd, state: &installation.places.state, project: None };
        findings.extend(examine(&installer));
        if let Some(top) = &top {
            findings.extend(examine(&Installer { project: Some(top), ..installer }));
        }
        if findings.len() == before && which::which_in(name, inputs.var("PATH"), cwd).is_ok() {
            let message = format!("{name} is on the PATH, and knows nothing of mcpx");
            findings.push(Finding::new(
                Severity::Info,
                "harness",
                message,
                format!("mcpx harness install {name}"),
            ));
        }
    }
    for (message, command) in &installation.duplicates {
        findings.push(Finding::new(Severity::Warning, "harness-duplicates", message, command));
    }
    findings
}

fn examine(installer: &Installer) -> Vec<Finding> {
    let subject =
        format!("{}{}", installer.harness.name, if installer.project.is_some() { " --project" } else { "" });
    let install = format!("mcpx harness install {subject}");
    let report = match installer.status() {
        Ok(report) if report.installed => report,
        // A harness's broken files are reported only if mcpx is installed in that harness.
        Err(error) if installer.is_recorded() != Ok(false) => {
            return vec![Finding::from_error("harness", &error.about(subject), install)];
        }
        _ => return Vec::new(),
    };
    let finding = |Placed { role, path, state }: &Placed| {
        let (severity, check, what, fix) = match state {
            State::Missing => (Severity::Warning, "harness-missing", "is missing", install.clone()),
            State::Outdated => (Severity::Warning, "harness-outdated", "is outdated", install.clone()),
            State::Edited => (
                Severity::Info,
                "harness-edited",
                "is edited, and gets no updates",
                format!("{install} --force"),
            ),
            State::Doubled => {
                let fix = format!(
                    "keep it for your colleagues; if you work alone, mcpx harness uninstall {subject}"
                );
                (Severity::Info, "harness-doubled", "is in your own files too", fix)
            }
            _ => return None,
        };
        let role = format!("{role:?}").to_lowercase();
        Some(Finding::new(
            severity,
            check,
            format!("{subject}: the {role} in {} {what}", path.display()),
            fix,
        ))
    };
    let findings: Vec<_> = report.pieces.iter().filter_map(finding).collect();
    if findings.is_empty() { vec![Finding::ok("harness", format!("{subject}: installed"))] } else { findings }
}

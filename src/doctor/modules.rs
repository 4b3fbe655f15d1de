//! Checks that each module could start: its manifest, entry, runtime and variables.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Finding, Installation, Severity};
use crate::display::quoted;
use crate::launcher::{self, Issue, MANIFEST, Subject};

pub fn check(installation: &Installation) -> Vec<Finding> {
    let root = launcher::root(installation.inputs, &installation.caller.cwd);
    let modules = launcher::all(installation.inputs, &root);
    let mut findings = Vec::new();
    if installation.inputs.non_empty("MCPX_ROOT").is_some() && !root.is_dir() {
        let message = format!("MCPX_ROOT is {}, which is not a directory", root.display());
        findings.push(Finding::new(
            Severity::Warning,
            "module-root",
            message,
            "unset MCPX_ROOT, or correct it",
        ));
    }
    if !modules.is_empty() {
        findings.extend(check_env_file_mode(&root));
    }
    for module in modules {
        let finding = |Issue { subject, error }| {
            let check = match subject {
                Subject::Manifest => "module-manifest",
                Subject::Entry => "module-entry",
                Subject::Runtime => "module-runtime",
                Subject::Variable => "module-variable",
            };
            Finding::from_error(
                check,
                &error.about(&module.id),
                format!("$EDITOR {}", quoted(&module.dir.join(MANIFEST))),
            )
        };
        let mut module_findings: Vec<_> =
            module.issues(installation.inputs, &root).into_iter().map(finding).collect();
        if module_findings.is_empty() {
            module_findings.push(Finding::ok("module", format!("{}: ready", module.id)));
        }
        module_findings.extend(check_env_file_mode(&module.dir));
        findings.extend(
            module_findings.into_iter().map(|finding| Finding { server: Some(module.id.clone()), ..finding }),
        );
    }
    findings
}

fn check_env_file_mode(dir: &Path) -> Option<Finding> {
    let path = dir.join(".env");
    path.metadata().ok().filter(|stat| stat.is_file() && stat.permissions().mode() & 0o077 != 0)?;
    let message = format!("other users have access to {}", path.display());
    Some(Finding::new(Severity::Warning, "module-secrets", message, format!("chmod 600 {}", quoted(&path))))
}

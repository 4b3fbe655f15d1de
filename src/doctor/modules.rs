//! Whether each module could be launched: its manifest, entry, runtime and variables.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Finding, Installation, Severity, quoted};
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
    findings.extend(exposure(&root).filter(|_| !modules.is_empty()));
    for module in modules {
        let finding = |Issue { subject, error }| {
            let check = match subject {
                Subject::Manifest => "module-manifest",
                Subject::Entry => "module-entry",
                Subject::Runtime => "module-runtime",
                Subject::Variable => "module-variable",
            };
            Finding::of(
                check,
                &error.about(&module.id),
                format!("$EDITOR {}", quoted(&module.dir.join(MANIFEST))),
            )
        };
        let mut own: Vec<_> = module.issues(installation.inputs, &root).into_iter().map(finding).collect();
        if own.is_empty() {
            own.push(Finding::ok("module", format!("{}: ready", module.id)));
        }
        own.extend(exposure(&module.dir));
        findings
            .extend(own.into_iter().map(|finding| Finding { server: Some(module.id.clone()), ..finding }));
    }
    findings
}

fn exposure(dir: &Path) -> Option<Finding> {
    let path = dir.join(".env");
    path.metadata().ok().filter(|stat| stat.is_file() && stat.permissions().mode() & 0o077 != 0)?;
    let message = format!("other users have access to {}", path.display());
    Some(Finding::new(Severity::Warning, "module-secrets", message, format!("chmod 600 {}", quoted(&path))))
}

//! Checks that the config files for this directory load and are trusted.

use super::{Finding, Installation, Severity};
use crate::config::Config;
use crate::display::count;

pub fn check(installation: &Installation) -> Vec<Finding> {
    let broken =
        |error| vec![Finding::from_error("config", error, "correct that line, then run `mcpx config`")];
    let fault = installation.config.as_ref().ok().and_then(Config::fault);
    let config = match (&installation.config, &fault) {
        (Err(error), _) | (_, Some(error)) => return broken(error),
        (Ok(config), None) => config,
    };
    let mut findings = vec![match config.servers().count() {
        0 => Finding::new(
            Severity::Info,
            "config",
            "no server is configured",
            "mcpx servers import, or mcpx servers add NAME -- COMMAND",
        ),
        servers => Finding::ok(
            "config",
            format!("{} from {}", count(servers, "server"), count(config.files.len(), "file")),
        ),
    }];
    let warnings = config.warnings.iter().map(|warning| {
        Finding::new(Severity::Warning, "config", warning, "correct that, then run `mcpx config`")
    });
    let untrusted = config.files.iter().filter_map(|file| {
        Some(Finding::new(Severity::Warning, "trust", file.trust_error()?.message, "mcpx trust"))
    });
    findings.extend(config.entry_faults().flat_map(broken));
    findings.extend(warnings.chain(untrusted));
    findings
}

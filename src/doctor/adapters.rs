//! Checks that each adapter's program still has the version that the adapter records.

use super::{Finding, Installation, Severity};
use crate::adapter_import::drift::{self, Check, State};

pub fn check(installation: &Installation) -> Vec<Finding> {
    let Ok(config) = &installation.config else { return Vec::new() };
    let checks = installation.runtime.block_on(drift::check(installation.caller, config, None));
    let finding = |Check { adapter, state, message, fix, .. }| {
        let message = format!("{adapter}: {message}");
        let finding = match state {
            State::Current => Finding::ok("adapter", message),
            State::Drifted => Finding::new(Severity::Warning, "adapter-drift", message, fix?),
            // Other checks report a config or an adapter that cannot be used.
            _ => return None,
        };
        Some(Finding { server: Some(adapter), ..finding })
    };
    checks.unwrap_or_default().into_iter().filter_map(finding).collect()
}

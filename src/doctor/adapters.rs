//! Whether each adapter's program is still of the version that it records.

use super::{Finding, Patient, Severity};
use crate::usage::drift::{self, Check, State};

pub fn check(patient: &Patient) -> Vec<Finding> {
    let Ok(config) = &patient.config else { return Vec::new() };
    let checks = patient.runtime.block_on(drift::check(patient.caller, config, None));
    let finding = |Check { adapter, state, message, fix, .. }| {
        let message = format!("{adapter}: {message}");
        let finding = match state {
            State::Current => Finding::ok("adapter", message),
            State::Drifted => Finding::new(Severity::Warning, "adapter-drift", message, fix?),
            // A config or an adapter that cannot be used has a finding of its own.
            _ => return None,
        };
        Some(Finding { server: Some(adapter), ..finding })
    };
    checks.unwrap_or_default().into_iter().filter_map(finding).collect()
}

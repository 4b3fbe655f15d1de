//! The result of one check.

use serde::Serialize;

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    /// Useful to know, but not a problem.
    Info,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
}

impl Finding {
    pub(super) fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, severity: Severity::Ok, message: message.into(), suggestion: None, server: None }
    }

    pub(super) fn new(
        severity: Severity,
        check: &'static str,
        message: impl Into<String>,
        suggestion: impl Into<String>,
    ) -> Self {
        Self { severity, suggestion: Some(suggestion.into()), ..Self::ok(check, message) }
    }

    /// Suggests the error's hint, or `otherwise` if the error has no hint.
    pub(super) fn from_error(check: &'static str, error: &Error, otherwise: impl Into<String>) -> Self {
        Self::new(
            Severity::Error,
            check,
            &error.message,
            error.hint.clone().unwrap_or_else(|| otherwise.into()),
        )
    }
}

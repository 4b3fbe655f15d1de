//! The result of one check.

use serde::Serialize;

use crate::api::operations::ProbeFinding;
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
    pub check: String,
    pub severity: Severity,
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
}

impl Finding {
    pub(super) fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self {
            check: check.into(),
            severity: Severity::Ok,
            message: message.into(),
            suggestion: None,
            server: None,
        }
    }

    pub(super) fn new(
        severity: Severity,
        check: &'static str,
        message: impl Into<String>,
        suggestion: impl Into<String>,
    ) -> Self {
        Self { severity, suggestion: Some(suggestion.into()), ..Self::ok(check, message) }
    }

    pub fn of_probe(ProbeFinding { check, message, fix }: ProbeFinding, server: &str) -> Self {
        let severity = if fix.is_some() { Severity::Error } else { Severity::Ok };
        Self { check, severity, message, suggestion: fix, server: Some(server.to_owned()) }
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

//! Formats search results, namespaces and calls as lines of text, for both the command line and the gateway.

use std::time::Duration;

use super::ANONYMOUS;
use super::operations::{CallInFlight, CallOrigin, CallRecord, Found, Instance, Namespace, subject};
use crate::catalog::{marks, names};
use crate::display::{clip, count, ending, one_line, summary};
use crate::error::Error;

impl Found {
    pub fn line(&self) -> String {
        let signature = format!("{}{}", self.signature, marks::suffix(&self.marks));
        match summary(&self.description, 80) {
            description if description.is_empty() => format!("{signature}\n"),
            description => format!("{signature} // {description}\n"),
        }
    }
}

impl Instance {
    /// Its state, or `busy` if it is working on one of these calls.
    pub fn shown_state(&self, calls: &[CallInFlight]) -> &str {
        let is_busy = calls.iter().any(|call| call.instance == Some(self.id) && call.waits_for.is_none());
        if is_busy && self.state == "ready" { "busy" } else { &self.state }
    }

    /// A namespace has only ASCII letters, so a server with other letters is shown under its own name.
    pub fn shown_name(&self) -> String {
        let is_unreadable =
            !self.server.is_ascii() && self.namespace.starts_with(&names::identifier(&self.server));
        if is_unreadable { one_line(&self.server) } else { self.namespace.clone() }
    }
}

/// Rounds down to whole seconds.
pub fn age(ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(ms / 1000)).to_string()
}

impl CallOrigin {
    /// `None` for a command that has no session.
    pub fn named_session(&self) -> Option<&str> {
        Some(self.session.as_str()).filter(|id| !id.starts_with(ANONYMOUS))
    }

    /// For example, `session ada, run tidy.ts in /work`.
    pub fn description(&self) -> String {
        let session = self.named_session().map(|id| format!("session {id}, ")).unwrap_or_default();
        let script = self.script.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        format!("{session}{}{script} in {}", self.route, self.directory)
    }
}

impl CallInFlight {
    pub fn state(&self) -> String {
        self.waits_for.as_ref().map_or_else(|| "running".into(), |what| format!("waits for {what}"))
    }
}

impl CallRecord {
    pub fn subject(&self) -> String {
        subject(self.server.as_deref(), self.tool.as_deref(), &self.request)
    }

    pub fn milliseconds(&self) -> f64 {
        self.duration_ms.as_f64().unwrap_or_default()
    }

    /// The outcome with its reasons, as in `refused (denied, approval: expired)`.
    pub fn outcome_in_full(&self) -> String {
        let outcome = self.outcome.name();
        let kind = self.error.and_then(|kind| Some(serde_json::json!(kind).as_str()?.to_owned()));
        let mut reasons = Vec::from_iter(kind.filter(|kind| kind != outcome && kind != "failed"));
        reasons.extend(self.approval.as_ref().map(|decision| format!("approval: {decision}")));
        if reasons.is_empty() { outcome.to_owned() } else { format!("{outcome} ({})", reasons.join(", ")) }
    }
}

impl Namespace {
    pub fn line(&self) -> String {
        if let Some(error) = &self.error {
            return self.error_line(error);
        }
        let mut details = vec![count(self.tools, "tool")];
        if self.resources > 0 {
            details.push(count(self.resources, "resource"));
        }
        if self.live > 0 {
            details.push("live".to_owned());
        }
        let separator = if self.description.is_empty() { "" } else { ": " };
        format!(
            "{} ({}){separator}{}\n",
            self.shown_name(),
            details.join(", "),
            summary(&self.description, 80)
        )
    }

    pub fn shown_name(&self) -> &str {
        self.label.as_ref().unwrap_or(&self.namespace)
    }

    fn error_line(&self, text: &str) -> String {
        // The line starts with the namespace, so do not repeat the server's name.
        let error = Error::from_text(text.strip_prefix(&format!("{}: ", self.server)).unwrap_or(text));
        let (first_line, stderr) = error.message.split_once('\n').unwrap_or((&error.message, ""));
        let cause = one_line(&format!("{} {}", clip(first_line, 300), stderr_excerpt(stderr)));
        let state = if self.starting { "starting" } else { "error" };
        let hint = error.hint.unwrap_or_default();
        let separator = if hint.is_empty() { "" } else { "; " };
        format!("{} ({state}): {cause}{separator}{}\n", self.shown_name(), clip(&one_line(&hint), 300))
    }
}

/// Picks the part of a crashed server's stderr that most likely shows the cause. Runtimes print a stack
/// trace before or after the cause, so a line with "Error:" is preferred to the last line.
fn stderr_excerpt(stderr: &str) -> String {
    const MAX_LENGTH: usize = 200;
    match stderr.lines().find(|line| line.contains("Error:")) {
        Some(cause) => clip(cause, MAX_LENGTH),
        None => ending(&one_line(stderr), MAX_LENGTH).to_owned(),
    }
}

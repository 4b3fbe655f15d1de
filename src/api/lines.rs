//! Formats search results and namespaces as lines of text, for both the command line and the gateway.

use super::operations::{Found, Instance, Namespace};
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
    /// A namespace has only ASCII letters, so a server with other letters is shown under its own name.
    pub fn shown_name(&self) -> String {
        let is_unreadable =
            !self.server.is_ascii() && self.namespace.starts_with(&names::identifier(&self.server));
        if is_unreadable { one_line(&self.server) } else { self.namespace.clone() }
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

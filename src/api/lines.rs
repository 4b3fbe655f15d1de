//! Replies as the lines that the command line and the gateway both show.

use super::operations::{Found, Namespace};
use crate::display::{clip, count, ending, one_line, summary};

impl Found {
    pub fn line(&self) -> String {
        match summary(&self.description, 80) {
            about if about.is_empty() => format!("{}\n", self.signature),
            about => format!("{} // {about}\n", self.signature),
        }
    }
}

impl Namespace {
    pub fn line(&self) -> String {
        let Self { namespace, server, tools, resources, description, live, error, .. } = self;
        if let Some(error) = error {
            let error = error.strip_prefix(&format!("{server}: ")).unwrap_or(error);
            let (cause, hint) = error.split_once("\nhint: ").unwrap_or((error, ""));
            let (first, last_words) = cause.split_once('\n').unwrap_or((cause, ""));
            let cause = one_line(&format!("{} {}", clip(first, 300), gist(last_words)));
            return format!(
                "{namespace} ({}): {cause}{}{}\n",
                if self.starting { "starting" } else { "error" },
                if hint.is_empty() { "" } else { "; " },
                clip(&one_line(hint), 300)
            );
        }
        let mut facts = vec![count(*tools, "tool")];
        facts.extend((*resources > 0).then(|| count(*resources, "resource")));
        facts.extend((*live > 0).then(|| "live".to_owned()));
        format!(
            "{namespace} ({}){}{}\n",
            facts.join(", "),
            if description.is_empty() { "" } else { ": " },
            summary(description, 80)
        )
    }
}

/// What a server's last words say of its end. Runtimes print a stack before or after the cause.
fn gist(stderr: &str) -> String {
    const ROOM: usize = 200;
    match stderr.lines().find(|line| line.contains("Error:")) {
        Some(cause) => clip(cause, ROOM),
        None => ending(&one_line(stderr), ROOM).to_owned(),
    }
}

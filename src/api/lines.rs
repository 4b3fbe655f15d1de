//! Replies as the lines that the command line and the gateway both show.

use super::operations::{Found, Namespace};
use crate::catalog::text::{clip, count, one_line, summary};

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
            let last_words = one_line(last_words);
            let last_words =
                &last_words[last_words.ceil_char_boundary(last_words.len().saturating_sub(200))..];
            let cause = one_line(&format!("{} {last_words}", clip(first, 300)));
            return format!(
                "{namespace} (error): {cause}{}{}\n",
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

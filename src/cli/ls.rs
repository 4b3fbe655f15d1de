use super::{Exit, Invocation, output};
use crate::api::operations::{Ls, Namespace};
use crate::catalog::text::{clip, count, one_line, summary};
use crate::error::Result;

/// List the namespaces, with counts
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let namespaces = invocation.ask(&Ls {})?;
        if namespaces.is_empty() {
            output::stderr(
                "No server is configured. Add one with `mcpx servers add NAME -- COMMAND ARGS...`.",
            );
        }
        invocation.show(&namespaces, |namespaces| text(namespaces))
    }
}

pub fn text(namespaces: &[Namespace]) -> String {
    namespaces.iter().map(|namespace| line(namespace) + "\n").collect()
}

fn line(
    Namespace { namespace, server, tools, resources, description, live, error, .. }: &Namespace,
) -> String {
    if let Some(error) = error {
        let error = error.strip_prefix(&format!("{server}: ")).unwrap_or(error);
        let (cause, hint) = error.split_once("\nhint: ").unwrap_or((error, ""));
        let (first, last_words) = cause.split_once('\n').unwrap_or((cause, ""));
        let last_words = one_line(last_words);
        let last_words = &last_words[last_words.ceil_char_boundary(last_words.len().saturating_sub(200))..];
        let cause = one_line(&format!("{} {last_words}", clip(first, 300)));
        return format!(
            "{namespace} (error): {cause}{}{}",
            if hint.is_empty() { "" } else { "; " },
            clip(&one_line(hint), 300)
        );
    }
    let mut facts = vec![count(*tools, "tool")];
    facts.extend((*resources > 0).then(|| count(*resources, "resource")));
    facts.extend((*live > 0).then(|| "live".to_owned()));
    format!(
        "{namespace} ({}){}{}",
        facts.join(", "),
        if description.is_empty() { "" } else { ": " },
        summary(description, 80)
    )
}

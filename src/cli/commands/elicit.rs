//! `mcpx elicit`: lists and answers the questions that wait for this session.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{prompts, resources, task};
use crate::api::questions::{Answer, Awaiting, ListQuestions};
use crate::catalog::form;
use crate::cli::{Exit, Invocation, content, input, output};
use crate::display::one_line;
use crate::error::{Error, Result};

/// List and answer the questions that servers have asked this session
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the questions that wait (the default)
    List,
    /// Answer a question, and print its call's result
    Answer {
        /// The question, as `elicit list` shows it
        id: String,
        /// The form's content, @FILE, or - for stdin; a question about a URL needs none
        #[arg(value_name = "JSON", default_value = "{}")]
        content: String,
    },
    /// Decline a question, and print its call's result
    Decline {
        /// The question, as `elicit list` shows it
        id: String,
    },
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let (id, answer) = match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let waiting = invocation.send_if_running(&ListQuestions {})?.unwrap_or_default();
                if waiting.is_empty() && !invocation.json {
                    output::stderr("No question is waiting for this session.");
                }
                return invocation.show(&waiting, |waiting| waiting.iter().map(question_line).collect());
            }
            Verb::Answer { id, content } => {
                let not_json =
                    |cause| Error::usage(format!("{} is not JSON: {cause}", input::name(&content)));
                let answer: Value = serde_json::from_str(&input::text(&content)?).map_err(not_json)?;
                (id, answer)
            }
            Verb::Decline { id } => (id, form::refusal("decline")),
        };
        print_result(invocation, &invocation.send_interactive(&Answer { id, answer })?)
    }
}

/// Prints the result in the same way as the command that made the call. The result's members show
/// whether that was a task, a resource, a prompt or a tool.
fn print_result(invocation: &Invocation, raw: &RawValue) -> Result<Exit> {
    let members: HashMap<String, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
    let has = |name: &str| members.contains_key(name) && !members.contains_key("content");
    match task::started(raw) {
        Some(task) => invocation.show(&task, task::line),
        None if has("contents") => resources::print(invocation, raw),
        None if has("messages") => prompts::print(invocation, raw),
        None => content::print(invocation, "the call", raw),
    }
}

fn question_line(Awaiting { id, call, message, schema, url, .. }: &Awaiting) -> String {
    let url_or_schema = url.clone().or(schema.as_ref().map(Value::to_string)).unwrap_or_default();
    one_line(&format!("{id} {call}: {message} {url_or_schema}")) + "\n"
}

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::resources;
use crate::api::block_text;
use crate::api::operations::{GetPrompt, ListPrompts};
use crate::cli::content::{self, Block};
use crate::cli::{Exit, Invocation, input};
use crate::display::{one_line, summary};
use crate::error::{Error, Result};

/// List prompts, or fill one in
#[derive(clap::Args)]
pub struct Args {
    /// A namespace to list, or a prompt to read
    #[arg(value_name = "NS[.PROMPT]")]
    name: Option<String>,
    /// The prompt's arguments
    #[arg(value_name = "KEY=VALUE")]
    args: Vec<String>,
    /// Print the server's suggestions for an argument
    #[arg(long, value_name = "KEY=START")]
    complete: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Prompt {
    description: Option<String>,
    messages: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
struct Message {
    role: String,
    content: Block,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let usage_error = || Error::usage("a prompt is read with `mcpx prompts NS.PROMPT key=value...`");
        let prompt = match self.name {
            Some(name) if name.contains('.') => name,
            namespace if self.args.is_empty() && self.complete.is_none() => {
                let prompts = invocation.send(&ListPrompts { namespace })?;
                return invocation.show(&prompts, |prompts| prompts.iter().map(line).collect());
            }
            _ => return Err(usage_error()),
        };
        let args = self
            .args
            .iter()
            .map(|word| input::pair(word).map(|(key, value)| (key, value.into())).ok_or_else(usage_error));
        let args = args.collect::<Result<_>>()?;
        if let Some(word) = &self.complete
            && let Some((namespace, name)) = prompt.split_once('.')
        {
            let reference = serde_json::json!({"type": "ref/prompt", "name": name});
            return resources::complete(invocation, namespace.to_owned(), reference, word, args);
        }
        print(invocation, &invocation.send_interactive(&GetPrompt { prompt, args })?)
    }
}

pub fn print(invocation: &Invocation, raw: &RawValue) -> Result<Exit> {
    let mut prompt: Prompt = content::parse(raw)?;
    content::save_binary_content(
        &invocation.places.state,
        prompt.messages.iter_mut().map(|message| &mut message.content),
    )?;
    invocation.show(&prompt, |prompt| match &prompt.messages[..] {
        [only] => block_text(&only.content),
        messages => messages
            .iter()
            .map(|message| format!("{}: {}\n", message.role, block_text(&message.content)))
            .collect(),
    })
}

fn line(item: &Block) -> String {
    let text = |value: Option<&Value>| one_line(value.and_then(Value::as_str).unwrap_or_default());
    let argument =
        |argument: &Value| text(argument.get("name")) + if argument["required"] == true { "" } else { "?" };
    let arguments: Vec<_> =
        item.get("arguments").and_then(Value::as_array).into_iter().flatten().map(argument).collect();
    let about = summary(&text(item.get("description")), 80);
    let separator = if about.is_empty() { "" } else { " // " };
    format!(
        "{}.{}({}){separator}{about}\n",
        text(item.get("namespace")),
        text(item.get("name")),
        arguments.join(", ")
    )
}

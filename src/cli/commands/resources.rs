use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::api::Notice;
use crate::api::operations::{Complete, ListResources, ReadResource, WatchResource};
use crate::cli::content::{self, Block};
use crate::cli::{Exit, Invocation, output};
use crate::display::{one_line, summary};
use crate::error::Result;

/// List resources, or read one
#[derive(clap::Args)]
pub struct Args {
    /// Only this namespace; or a URI to read, if one server lists it
    #[arg(value_name = "NS")]
    namespace: Option<String>,
    /// The resource to read
    uri: Option<String>,
    /// Print its URI whenever it changes
    #[arg(long, requires = "uri")]
    watch: bool,
    /// Print the server's suggestions for a variable of this template
    #[arg(long, value_name = "KEY=START", requires = "uri", conflicts_with = "watch")]
    complete: Option<String>,
}

#[derive(Deserialize)]
struct ReadResult {
    contents: Vec<Block>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let read = match (self.namespace, self.uri) {
            (Some(namespace), Some(uri)) if self.watch => {
                return watch(invocation, WatchResource { namespace, uri, renewal: false });
            }
            (Some(namespace), Some(uri)) if let Some(word) = self.complete => {
                return complete(
                    invocation,
                    namespace,
                    json!({"type": "ref/resource", "uri": uri}),
                    &word,
                    Map::new(),
                );
            }
            (namespace, Some(uri)) => ReadResource { namespace, uri },
            (Some(uri), None) if uri.contains(':') => ReadResource { namespace: None, uri },
            (namespace, None) => {
                let resources = invocation.send(&ListResources { namespace })?;
                return invocation.show(&resources, |resources| resources.iter().map(line).collect());
            }
        };
        print(invocation, &invocation.send_interactive(&read)?)
    }
}

pub fn print(invocation: &Invocation, raw: &RawValue) -> Result<Exit> {
    let ReadResult { mut contents } = content::parse(raw)?;
    content::save_binary_content(&invocation.places.state, &mut contents)?;
    if invocation.json {
        output::json(&contents)?
    } else {
        contents.iter().try_for_each(|block| output::line(&content::text(block)))?
    }
    Ok(0)
}

fn watch(invocation: &Invocation, resource: WatchResource) -> Result<Exit> {
    let as_json = invocation.json;
    let client = invocation.client()?.with_notice_handler(move |notice| match notice {
        Notice::Listening => output::stderr("Watching until the server or the daemon stops."),
        Notice::Updated { uri } => {
            let shown =
                if as_json { output::json(&json!({"uri": uri})) } else { output::line(&one_line(&uri)) };
            if shown.is_err() || output::reader_is_gone() {
                std::process::exit(shown.is_err().into());
            }
        }
        other => output::notice(other),
    });
    invocation.runtime()?.block_on(client.send(&resource))?;
    Ok(0)
}

/// Prints the server's suggestions for the `KEY=START` in `word`. `known` holds the other arguments.
pub fn complete(
    invocation: &Invocation,
    namespace: String,
    reference: Value,
    word: &str,
    known: Map<String, Value>,
) -> Result<Exit> {
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    let params = [
        ("ref", reference),
        ("argument", json!({"name": name, "value": value})),
        ("context", json!({"arguments": known})),
    ];
    let reply = invocation.send(&Complete {
        namespace,
        params: params.into_iter().map(|(key, value)| (key.into(), value)).collect(),
    })?;
    let completion = serde_json::from_str::<Value>(reply.get()).unwrap_or_default()["completion"].clone();
    let values = completion["values"].as_array().into_iter().flatten().filter_map(Value::as_str);
    invocation.show(&completion, |_| values.map(|value| one_line(value) + "\n").collect())
}

fn line(item: &Block) -> String {
    let field = |key: &str| item.get(key).and_then(Value::as_str);
    let namespace = field("namespace").unwrap_or_default();
    let uri = field("uri").or(field("uriTemplate")).unwrap_or_default();
    let description = field("description").or(field("name")).unwrap_or_default();
    format!("{namespace} {} // {}\n", one_line(uri), summary(description, 80))
}

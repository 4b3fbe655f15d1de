use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::api::operations::{Complete, ListResources, ReadResource, WatchResource};
use crate::api::{Notice, block_text};
use crate::cli::content::{self, Block};
use crate::cli::printer::{PrintFlags, Printer, Reader};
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
    #[arg(long, requires = "uri", conflicts_with_all = ["brief", "budget", "jq", "output"])]
    watch: bool,
    /// Print the server's suggestions for a variable of this template
    #[arg(long, value_name = "KEY=START", requires = "uri", conflicts_with_all = ["watch", "brief", "budget", "jq", "output"])]
    complete: Option<String>,
    #[command(flatten)]
    print_flags: PrintFlags,
}

#[derive(Deserialize)]
struct ReadResult {
    contents: Vec<Block>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let printer = self.print_flags.printer(invocation)?;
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
                return print_blocks(invocation, &printer, &resources, line);
            }
        };
        print_with(invocation, &printer, &invocation.send_interactive(&read)?)
    }
}

/// Prints a resource, for a command that has no `PrintFlags`.
pub fn print(invocation: &Invocation, raw: &RawValue) -> Result<Exit> {
    print_with(invocation, &PrintFlags::default().printer(invocation)?, raw)
}

fn print_with(invocation: &Invocation, printer: &Printer, raw: &RawValue) -> Result<Exit> {
    let state = &invocation.places.state;
    let ReadResult { mut contents } = content::parse(raw)?;
    content::save_binary_content(state, &mut contents)?;
    if let [block] = &contents[..]
        && let Some(path) = content::saved_path(state, block)
        && printer.wants_files_whole()
    {
        printer.copy(path)?;
        return Ok(0);
    }
    print_blocks(invocation, printer, &contents, block_text)
}

fn print_blocks(
    invocation: &Invocation,
    printer: &Printer,
    blocks: &[Block],
    text: fn(&Block) -> String,
) -> Result<Exit> {
    let lines: Vec<_> = blocks.iter().map(text).collect();
    let json = || serde_json::to_string(blocks).expect("made of JSON");
    if printer.reader != Reader::Program {
        printer.for_reader(text_of_all(&lines).into())?;
    } else if invocation.json {
        printer.for_program(&[json()], json)?;
    } else {
        printer.for_program(&lines, json)?;
    }
    Ok(0)
}

fn text_of_all(texts: &[String]) -> String {
    match texts {
        [text] => text.clone(),
        _ => texts.iter().map(|text| text.strip_suffix('\n').unwrap_or(text).to_owned() + "\n").collect(),
    }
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

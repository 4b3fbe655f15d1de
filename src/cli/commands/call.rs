use std::path::Path;

use indexmap::IndexMap;
use serde_json::Map;
use serde_json::value::{RawValue, to_raw_value};

use super::task;
use crate::api::ToolResult;
use crate::api::operations::Call;
use crate::cli::capture::CaptureFlags;
use crate::cli::one_off::{self, OneOff};
use crate::cli::printer::PrintFlags;
use crate::cli::{Exit, Invocation, content, input, output};
use crate::config::Span;
use crate::display::quoted;
use crate::error::{Error, Result};

/// Call a tool and print its result
#[derive(clap::Args)]
pub struct Args {
    /// The tool; its namespace may be left out if no other has a tool of that name
    #[arg(value_name = "NS.TOOL")]
    tool: String,
    /// A JSON object, key=value pairs typed by the tool's schema, key@=FILE, @FILE, or - for stdin
    args: Vec<String>,
    /// Give up after this long, such as 30s [default: the server's callTimeout]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Print the server's whole result, as it came
    #[arg(long, conflicts_with_all = ["brief", "budget"])]
    raw: bool,
    /// Send arguments that do not fit the schema
    #[arg(long)]
    no_validate: bool,
    /// Start it as a task, and print the id for `mcpx task`
    #[arg(long, conflicts_with_all = ["brief", "budget", "jq", "output", "record", "replay"])]
    task: bool,
    #[command(flatten)]
    print_flags: PrintFlags,
    #[command(flatten)]
    pub one_off: OneOff,
    #[command(flatten)]
    pub capture: CaptureFlags,
}

impl Args {
    pub fn run(mut self, invocation: &Invocation) -> Result<Exit> {
        if let Some(namespace) = std::mem::take(&mut self.one_off).apply(invocation)? {
            self.tool = one_off::qualified_name(&namespace, &self.tool);
        }
        let printer = self.print_flags.printer(invocation)?;
        if self.args.iter().filter(|word| *word == "-" || word.ends_with("@=-")).count() > 1 {
            return Err(Error::usage("only one argument can come from stdin").hint("put the others in files"));
        }
        let (objects, pairs): (Vec<_>, Vec<_>) = self.args.iter().partition(|word| is_json_argument(word));
        let pairs = pairs.into_iter().enumerate().map(|(index, word)| {
            read_value(input::pair(word).ok_or_else(|| self.bad_argument_error(index))?)
        });
        let call = Call {
            tool: self.tool.clone(),
            args: merge_objects(&objects)?,
            pairs: pairs.collect::<Result<_>>()?,
            timeout: self.timeout,
            no_validate: self.no_validate,
            is_only_call: true,
            task: self.task,
            meta: Map::new(),
        };
        let raw = invocation.send_interactive_with_timeout(&call, self.timeout)?;
        if self.raw {
            printer.for_program(&[raw.get()], || raw.get().to_owned())?;
            return Ok(ToolResult::is_failure(&raw).into());
        }
        if self.task
            && let Some(task) = task::started(&raw)
        {
            return invocation.show(&task, task::line);
        }
        content::print_with(invocation, &printer, &self.tool, &raw)
    }

    /// The message leaves out the argument, because it may be a secret whose `key=` was forgotten.
    fn bad_argument_error(&self, index: usize) -> Error {
        let hint = if self.tool.contains('.') || index > 0 {
            format!("quote a value that has spaces; `mcpx types {}` shows the keys", self.tool)
        } else {
            "join the namespace and the tool with a dot: NS.TOOL".into()
        };
        Error::usage("an argument is neither key=value, a JSON object, @FILE nor -").hint(hint)
    }
}

/// For `KEY@=FILE`, replaces the file's name with its text.
fn read_value((key, value): (String, String)) -> Result<(String, String)> {
    if let Some(key) = key.strip_suffix('@').filter(|key| !key.is_empty()) {
        let source = if value == "-" { value } else { format!("@{value}") };
        return Ok((key.to_owned(), input::text(&source)?));
    }
    if let Some(path) = value.strip_prefix('@').filter(|path| Path::new(path).is_file()) {
        let pair = format!("{key}@={}", quoted(path));
        output::warn(&format!("{key} gets the text {value:?}; to send that file's content, write {pair}"));
    }
    Ok((key, value))
}

fn is_json_argument(word: &str) -> bool {
    let is_file = word.starts_with('@') && !word.contains('=');
    word == "-" || is_file || word.trim_start().starts_with(['{', '['])
}

/// Reads each word as a JSON object, and merges them. A later key replaces an earlier one.
fn merge_objects(words: &[&String]) -> Result<Option<Box<RawValue>>> {
    let mut args = IndexMap::new();
    for word in words {
        let object: IndexMap<String, Box<RawValue>> =
            serde_json::from_str(&input::text(word)?).map_err(|cause| {
                let (cause, hint) = if cause.is_data() {
                    ("it is another kind of value".into(), "name each argument, as in {\"key\": 1}")
                } else {
                    (cause.to_string(), "keys and strings need double quotes; key=value needs none")
                };
                Error::usage(format!("{} is not a JSON object: {cause}", input::name(word))).hint(hint)
            })?;
        args.extend(object);
    }
    Ok(to_raw_value(&args).ok())
}

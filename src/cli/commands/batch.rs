use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::operations::Call;
use crate::brief;
use crate::cli::printer::{PrintFlags, Reader};
use crate::cli::{Exit, Invocation, content, input, output};
use crate::config::Span;
use crate::display::{clip, printable};
use crate::error::{Error, Kind, Result};

const MAX_CALLS: usize = 10_000;

/// Run a JSON list of {tool, args} at once, and print the results in order
#[derive(clap::Args)]
pub struct Args {
    /// The list, @FILE, or - for stdin
    #[arg(default_value = "-")]
    calls: String,
    /// Give up on a call after this long [default: the server's callTimeout]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    #[command(flatten)]
    print_flags: PrintFlags,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Item {
    tool: String,
    #[serde(alias = "arguments")]
    args: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct CallResult {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let printer = self.print_flags.printer(invocation)?;
        let items: Vec<Item> = serde_json::from_str(&input::text(&self.calls)?).map_err(|cause| {
            Error::usage(format!("{} is not a list of calls: {cause}", input::name(&self.calls)))
                .hint(r#"write [{"tool": "NS.TOOL", "args": {...}}, ...], or @FILE for a file"#)
        })?;
        if items.len() > MAX_CALLS {
            return Err(Error::usage(format!("the list has more than the limit of {MAX_CALLS} calls"))
                .hint("split it, or loop in a script"));
        }
        let client = invocation.client()?.with_timeout(self.timeout);
        let ask_user = invocation.question_handler();
        let call = async |Item { tool, args }| {
            let outcome = client
                .send(&Call { tool: String::clone(&tool), args, timeout: self.timeout, ..Call::default() })
                .await;
            let raw = client.follow(outcome, async |awaiting| ask_user(awaiting)).await?;
            let (result, left_out) = content::unwrap(&invocation.places.state, &tool, &raw)?;
            let json = if printer.reader == Reader::Program {
                content::warn_of_left_out_text(&tool, left_out);
                result.json().into_owned()
            } else {
                brief::of_result(&result, left_out.as_deref()).to_string()
            };
            RawValue::from_string(json).map_err(|cause| Error::failed(cause.to_string()))
        };
        let outcomes = invocation.runtime()?.block_on(join_all(items.into_iter().map(call)));
        let mut exit_code = 0;
        let mut results = Vec::new();
        for outcome in outcomes {
            results.push(match outcome {
                Ok(result) => CallResult { ok: true, result: Some(result), error: None },
                Err(error) => {
                    let code = if error.kind == Kind::InputNeeded { error.kind.exit_code() } else { 1 };
                    exit_code = exit_code.max(code);
                    CallResult { ok: false, result: None, error: Some(error) }
                }
            });
        }
        if printer.reader == Reader::Program {
            let json = serde_json::to_string(&results).expect("made of JSON");
            printer.for_program(&[&json], || json.clone())?;
        } else {
            printer.for_reader(results.iter().map(CallResult::for_reader).collect())?;
        }
        if !printer.is_plain() {
            report_failures(&results);
        }
        Ok(exit_code)
    }
}

impl CallResult {
    fn for_reader(&self) -> Value {
        match (&self.result, &self.error) {
            (Some(result), _) => brief::parse(result.get()),
            (None, error) => json!({"error": error.as_ref().map(Error::to_string)}),
        }
    }
}

/// A cut, a filter or a file may hide the failures, so they are also counted on stderr.
fn report_failures(results: &[CallResult]) {
    let mut failures =
        results.iter().enumerate().filter_map(|(index, call)| Some((index, call.error.as_ref()?)));
    if let Some((index, error)) = failures.next() {
        let failed = 1 + failures.count();
        let cause = clip(&error.in_one_line(), 200);
        let message =
            format!("error: {failed} of {} calls failed; the first is [{index}]: {cause}", results.len());
        output::stderr(&printable(&message));
    }
}

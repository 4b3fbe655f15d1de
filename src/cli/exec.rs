use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Exit, Invocation, input, output};
use crate::config::Span;
use crate::error::{Error, Kind, Result};
use crate::script::{self, Flow, Output, Returned, Sink};

/// Run TypeScript that calls tools, and print what it returns
#[derive(clap::Args)]
pub struct Args {
    /// The code, with top-level await and return; or @FILE, or - for stdin
    code: String,
    /// Stop after this long and exit 124 [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
}

/// What `--json` prints.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    ok: bool,
    exit_code: Exit,
    duration_ms: u64,
    runtime: &'static str,
    stdout: String,
    stderr: String,
    result: Option<Box<RawValue>>,
    results: Vec<Box<RawValue>>,
    logs: Vec<Log>,
    timed_out: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

#[derive(Serialize)]
struct Log {
    level: String,
    message: String,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let execute = |sink: Sink| {
            script::run(
                invocation.runtime()?,
                &Arc::new(invocation.client()?),
                &input::text(&self.code)?,
                self.timeout,
                sink,
            )
        };
        if !invocation.json {
            match execute(Box::new(print))? {
                Some(returned) => print_value(&returned)?,
                None if !output::has_written() => {
                    output::stderr("The script printed nothing. `return` a value to see it.")
                }
                None => {}
            }
            return Ok(0);
        }
        let (began, document) = (Instant::now(), Rc::new(RefCell::new(Document::default())));
        let gathering = document.clone();
        let outcome = execute(Box::new(move |output| gathering.borrow_mut().gather(output)));
        let error = outcome.as_ref().err().cloned();
        let document = Document {
            ok: error.is_none(),
            exit_code: error.as_ref().map_or(0, |error| error.kind.exit_code()),
            duration_ms: began.elapsed().as_millis() as u64,
            runtime: "embedded",
            result: outcome.ok().flatten().and_then(|Returned(json)| RawValue::from_string(json).ok()),
            timed_out: error.as_ref().is_some_and(|error| error.kind == Kind::Timeout),
            error,
            ..document.take()
        };
        output::json(&document).map(|()| document.exit_code)
    }
}

impl Document {
    fn gather(&mut self, output: Output) -> Result<Flow> {
        match output {
            Output::Stdout(text) => self.stdout.extend([&text, "\n"]),
            Output::Stderr(text) => self.stderr.extend([&text, "\n"]),
            Output::Emit(Returned(json)) => self.results.extend(RawValue::from_string(json).ok()),
            Output::Log { level, message } => self.logs.push(Log { level, message }),
        }
        Ok(Flow::Continue(()))
    }
}

fn print(output: Output) -> Result<Flow> {
    match output {
        Output::Stdout(text) => output::write((text + "\n").as_bytes())?,
        Output::Emit(value) => print_value(&value)?,
        Output::Stderr(text) => output::stderr(&text),
        Output::Log { level, .. } if level == "debug" => {}
        Output::Log { level, message } => output::stderr(&format!("{level}: {message}")),
    }
    Ok(if output::reader_is_gone() { Flow::Break(()) } else { Flow::Continue(()) })
}

/// A string as itself, and anything else as JSON.
fn print_value(Returned(json): &Returned) -> Result<()> {
    output::line(serde_json::from_str::<String>(json).as_ref().unwrap_or(json))
}

//! Collects a script's output, for `--json`, `--brief`, `--jq` and `--output`, and prints it at the end.

use std::time::Instant;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::printer::{Printer, Reader};
use super::{Exit, output};
use crate::api::MESSAGE_LIMIT;
use crate::api::questions::Awaiting;
use crate::api::script::{Artifact, Ending, Json, Output, Stream, as_text};
use crate::brief::{self, Style};
use crate::display::{clip, printable};
use crate::error::{Error, Kind, Result};
use crate::script::Flow;

const STUCK_OUTPUT_LENGTH: usize = 2000;

pub struct Collected {
    document: Document,
    /// What would have gone to stdout, with the emitted values in their places.
    text: Vec<u8>,
    /// The approximate size of the output, in bytes.
    size: usize,
    started: Instant,
}

/// The document that `--json` prints.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    ok: bool,
    exit_code: Exit,
    duration_ms: u64,
    runtime: Option<String>,
    #[serde(serialize_with = "as_text::serialize")]
    stdout: Vec<u8>,
    #[serde(serialize_with = "as_text::serialize")]
    stderr: Vec<u8>,
    result: Option<Box<RawValue>>,
    results: Vec<Box<RawValue>>,
    logs: Vec<Value>,
    artifacts: Vec<Artifact>,
    timed_out: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaiting: Option<Awaiting>,
}

impl Collected {
    pub fn new() -> Self {
        Self { document: Document::default(), text: Vec::new(), size: 0, started: Instant::now() }
    }

    pub fn add(&mut self, output: Output) -> Result<Flow> {
        self.size += output.size();
        if self.size > 4 * MESSAGE_LIMIT {
            return Err(Error::failed("the script's output is larger than the limit of 256 MiB")
                .hint("without --json, --brief, --jq and --output, it is streamed"));
        }
        let document = &mut self.document;
        match output {
            Output::Runtime(name) => document.runtime = Some(name),
            Output::Bytes(Stream::Stdout, bytes) => {
                self.text.extend(&bytes);
                document.stdout.extend(bytes);
            }
            Output::Bytes(Stream::Stderr, bytes) => document.stderr.extend(bytes),
            Output::Emit(value) => {
                self.text.extend(value.clone().line().bytes());
                document.results.extend(RawValue::from_string(value.0).ok());
            }
            Output::Log { entry, .. } => document.logs.push(entry),
            Output::Artifact(saved) if document.artifacts.iter().any(|known| known.path == saved.path) => {}
            Output::Artifact(saved) => document.artifacts.push(saved),
        }
        Ok(Flow::Continue(()))
    }

    pub fn print_json(&mut self, printer: &Printer, outcome: Result<Ending>) -> Result<Exit> {
        let json = self.json(outcome);
        printer.for_program(&[&json], || json.clone())?;
        Ok(self.document.exit_code)
    }

    /// This runs on the watchdog's thread, which has no `Printer`. So it shows only the output's beginning.
    pub fn print_when_stuck(&mut self, outcome: Result<Ending>, as_json: bool) -> Exit {
        if as_json {
            return output::line(&self.json(outcome)).map_or(1, |()| self.document.exit_code);
        }
        let _ = output::line(&clip(&String::from_utf8_lossy(&self.text), STUCK_OUTPUT_LENGTH));
        outcome.map_or_else(|error| output::report(&error, false), |ending| ending.exit_code)
    }

    pub fn print_text(&mut self, printer: &Printer, outcome: Result<Ending>) -> Result<Exit> {
        let ending = match outcome {
            Ok(ending) => ending,
            Err(error) => {
                self.print_unfinished(printer)?;
                return Err(printer.shorten(error));
            }
        };
        if ending.result.is_none() && self.text.is_empty() {
            if ending.exit_code == 0 {
                output::stderr(&printable(ending.why_nothing_was_printed()));
                printer.bytes(b"")?;
            }
            return Ok(ending.exit_code);
        }
        // The filter is meant for the returned value, so a line of debug output must not change its input.
        if printer.has_filter() && ending.result.is_some() {
            output::write_stderr(&self.text);
            self.document = Document::default();
        }
        if printer.reader == Reader::Model {
            printer.for_reader(self.for_reader(printer, ending.result))?;
        } else if printer.has_filter() {
            printer.for_program(&[""], || one_value(self.parts(ending.result, brief::parse)).to_string())?;
        } else {
            let result = ending.result.map(Json::text).unwrap_or_default();
            let line_break = if result.is_empty() || result.ends_with('\n') { "" } else { "\n" };
            printer.bytes(&[&self.text, result.as_bytes(), line_break.as_bytes()].concat())?;
        }
        Ok(ending.exit_code)
    }

    /// Shows what a failed script had printed. That is not filtered, and does not replace a file.
    fn print_unfinished(&self, printer: &Printer) -> Result<()> {
        if printer.has_file() || printer.has_filter() {
            output::write_stderr(&self.text);
        } else if !self.text.is_empty() {
            printer.for_reader(self.for_reader(printer, None))?;
        }
        Ok(())
    }

    /// If they fit, the parts follow one another as they would without `--brief`.
    fn for_reader(&self, printer: &Printer, result: Option<Json>) -> Value {
        let parts = self.parts(result, brief::of_json);
        if parts.len() > 1 && !printer.has_filter() {
            let text_of = |mut part: Value| {
                brief::parse_strings(&mut part);
                brief::layout(&part, Style::Model).trim_end().to_owned() + "\n"
            };
            let text: String = parts.values().cloned().map(text_of).collect();
            if printer.fits(&text) {
                return text.into();
            }
        }
        one_value(parts)
    }

    /// What the script printed, emitted and returned, under the keys that `--json` uses.
    fn parts(&self, result: Option<Json>, read: fn(&str) -> Value) -> Map<String, Value> {
        let Document { stdout, results, .. } = &self.document;
        let mut parts = Map::new();
        if !stdout.is_empty() {
            parts.insert("stdout".into(), String::from_utf8_lossy(stdout).into());
        }
        if !results.is_empty() {
            parts.insert("results".into(), results.iter().map(|json| read(json.get())).collect());
        }
        if let Some(Json(json)) = result {
            parts.insert("result".into(), read(&json));
        }
        parts
    }

    fn json(&mut self, outcome: Result<Ending>) -> String {
        let document = &mut self.document;
        document.duration_ms = self.started.elapsed().as_millis() as u64;
        match outcome {
            Ok(Ending { result, exit_code, .. }) => {
                document.exit_code = exit_code;
                document.result = result.and_then(|Json(json)| RawValue::from_string(json).ok());
            }
            Err(error) => {
                document.exit_code = error.kind.exit_code();
                document.timed_out = error.kind == Kind::Timeout;
                document.awaiting = Awaiting::of(&error);
                document.error = Some(error);
            }
        }
        document.ok = document.exit_code == 0;
        serde_json::to_string(document).expect("made of JSON")
    }
}

/// A single part stands for itself.
fn one_value(parts: Map<String, Value>) -> Value {
    if parts.len() == 1 { parts.into_values().next().unwrap_or_default() } else { parts.into() }
}

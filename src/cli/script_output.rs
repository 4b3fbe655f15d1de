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
use crate::display::printable;
use crate::error::{Error, Kind, Result};
use crate::script::Flow;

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

    /// The script's own thread cannot be used here, so the printer cannot either.
    pub fn print_when_stuck(&mut self, outcome: Result<Ending>, as_json: bool) -> Exit {
        if as_json {
            return output::line(&self.json(outcome)).map_or(1, |()| self.document.exit_code);
        }
        outcome.map_or_else(|error| output::report(&error, false), |ending| ending.exit_code)
    }

    /// What a failed script had printed is shown too, before its error.
    pub fn print_text(&mut self, printer: &Printer, outcome: Result<Ending>) -> Result<Exit> {
        let result = outcome.as_ref().ok().and_then(|ending| ending.result.clone());
        if self.text.is_empty() && result.is_none() {
            let ending = outcome.map_err(|error| printer.shorten(error))?;
            if ending.exit_code == 0 {
                output::stderr(&printable(ending.why_nothing_was_printed()));
            }
            printer.bytes(b"")?;
            return Ok(ending.exit_code);
        }
        let printed = if printer.reader == Reader::Model {
            printer.for_reader(self.for_reader(printer, result))
        } else if printer.has_filter() {
            printer.for_program(&[""], || one_value(self.parts(result, brief::parse)).to_string())
        } else {
            let last_line = result.map(Json::text).filter(|text| !text.is_empty());
            self.text
                .extend(last_line.iter().flat_map(|text| text.trim_end_matches('\n').bytes().chain(*b"\n")));
            printer.bytes(&self.text)
        };
        let ending = outcome.map_err(|error| printer.shorten(error))?;
        printed.map(|()| ending.exit_code)
    }

    /// If they fit, the parts follow one another as they would without `--brief`.
    fn for_reader(&self, printer: &Printer, result: Option<Json>) -> Value {
        let parts = self.parts(result, brief::of_json);
        if parts.len() > 1 && !printer.has_filter() {
            let text_of = |part| brief::layout(part, Style::Model).trim_end().to_owned() + "\n";
            let text: String = parts.values().map(text_of).collect();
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
            parts.insert("stdout".into(), read(&Value::from(String::from_utf8_lossy(stdout)).to_string()));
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

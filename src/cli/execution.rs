//! What the commands that run a script share: their flags, and the two ways to show a run.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Exit, Invocation, output};
use crate::api::MESSAGE_LIMIT;
use crate::api::operations::{Globals, ScriptGlobals};
use crate::catalog::text::printable;
use crate::config::Span;
use crate::config::choices::{Permissions, Runtime, Severity};
use crate::error::{Error, Kind, Result};
use crate::script::{Context, Ending, Flow, Job, Json, Language, Output, Sink, Stream};
use crate::service::entry::Entry;
use crate::store::artifacts::Artifact;

#[derive(clap::Args, Default)]
pub struct Flags {
    /// Stop after this long and exit 124 [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// What runs TypeScript: auto, embedded, deno, bun or node [default: auto]
    #[arg(long)]
    runtime: Option<Runtime>,
    /// What it may reach besides tools: strict, net, read, readnet or all [default: all]
    #[arg(long, value_name = "PROFILE")]
    permissions: Option<Permissions>,
    /// Check its types first, with deno or tsc
    #[arg(long)]
    typecheck: bool,
    /// Whether to check its calls before it runs [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    diagnose_preflight: Option<bool>,
    /// The least level to log: debug, info, warn or error [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<Severity>,
}

/// What `--json` prints.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    ok: bool,
    exit_code: Exit,
    duration_ms: u64,
    runtime: Option<String>,
    #[serde(serialize_with = "as_text")]
    stdout: Vec<u8>,
    #[serde(serialize_with = "as_text")]
    stderr: Vec<u8>,
    result: Option<Box<RawValue>>,
    results: Vec<Box<RawValue>>,
    logs: Vec<Entry>,
    artifacts: Vec<Artifact>,
    timed_out: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    /// Roughly, in bytes.
    #[serde(skip)]
    size: usize,
}

fn as_text<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

impl Flags {
    /// The caller's settings, under these flags.
    pub fn context<'a>(&self, invocation: &'a Invocation) -> Result<Context<'a>> {
        let (runtime, client) = (invocation.runtime()?, Arc::new(invocation.client()?));
        let set = runtime.block_on(client.ask(&ScriptGlobals {}))?;
        let globals = Globals {
            timeout: self.timeout.unwrap_or(set.timeout),
            runtime: self.runtime.unwrap_or(set.runtime),
            permissions: self.permissions.unwrap_or(set.permissions),
            preflight: self.diagnose_preflight.unwrap_or(set.preflight),
            log_level: self.log_level.unwrap_or(set.log_level),
            log_format: invocation.log_format.or(set.log_format),
            ..set
        };
        Ok(Context { runtime, client, caller: &invocation.caller, state: &invocation.places.state, globals })
    }

    /// A job that could not be made is a run that failed.
    pub fn execute(&self, invocation: &Invocation, job: Result<Job>) -> Result<Exit> {
        let run = |sink: Sink| {
            let job = Job { typecheck: self.typecheck, ..job? };
            if self.runtime.is_some_and(|runtime| runtime != Runtime::Auto)
                && job.source.language != Language::TypeScript
            {
                return Err(Error::usage(format!(
                    "--runtime is for TypeScript, and {} is not",
                    job.source.name
                )));
            }
            job.run(&self.context(invocation)?, sink, invocation.json)
        };
        if !invocation.json {
            let is_embedded = Rc::new(RefCell::new(false));
            let noting = is_embedded.clone();
            let Ending { result, exit_code } = run(Box::new(move |output| print(output, &noting)))?;
            match result {
                Some(value) => output::line(&value.text())?,
                // Of a child process, it is not known what it printed.
                None if is_embedded.take() && exit_code == 0 && !output::has_written() => {
                    output::stderr("The script printed nothing. `return` a value to see it.")
                }
                None => {}
            }
            return Ok(exit_code);
        }
        let (began, document) = (Instant::now(), Rc::new(RefCell::new(Document::default())));
        let gathering = document.clone();
        let outcome = run(Box::new(move |output| gathering.borrow_mut().gather(output)));
        let exit_code =
            outcome.as_ref().map_or_else(|error| error.kind.exit_code(), |ending| ending.exit_code);
        let error = outcome.as_ref().err().cloned();
        let document = Document {
            ok: exit_code == 0,
            exit_code,
            duration_ms: began.elapsed().as_millis() as u64,
            result: outcome.ok().and_then(|ending| RawValue::from_string(ending.result?.0).ok()),
            timed_out: error.as_ref().is_some_and(|error| error.kind == Kind::Timeout),
            error,
            ..document.take()
        };
        output::json(&document).map(|()| exit_code)
    }
}

impl Document {
    fn gather(&mut self, output: Output) -> Result<Flow> {
        // Each item takes room of its own, however short it is.
        self.size += 64
            + match &output {
                Output::Bytes(_, bytes) => bytes.len(),
                Output::Emit(Json(json)) => json.len(),
                Output::Log(entry, _) => 1024 + entry.message.len(),
                _ => 0,
            };
        match output {
            _ if self.size > 4 * MESSAGE_LIMIT => {
                return Err(Error::failed("the script's output is larger than the limit of 256 MiB")
                    .hint("without --json, it is streamed"));
            }
            Output::Runtime(name) => self.runtime = Some(name),
            Output::Bytes(Stream::Stdout, bytes) => self.stdout.extend(bytes),
            Output::Bytes(Stream::Stderr, bytes) => self.stderr.extend(bytes),
            Output::Emit(Json(json)) => self.results.extend(RawValue::from_string(json).ok()),
            Output::Log(entry, _) => self.logs.push(entry),
            Output::Artifact(saved) if self.artifacts.iter().any(|known| known.path == saved.path) => {}
            Output::Artifact(saved) => self.artifacts.push(saved),
        }
        Ok(Flow::Continue(()))
    }
}

fn print(output: Output, is_embedded: &RefCell<bool>) -> Result<Flow> {
    match output {
        Output::Runtime(name) => drop(is_embedded.replace(name == "embedded")),
        Output::Bytes(Stream::Stdout, bytes) => output::write(&bytes)?,
        Output::Bytes(Stream::Stderr, bytes) => output::write_stderr(&bytes),
        // One value is one line, so a string with a break in it stays JSON.
        Output::Emit(value) => output::write(
            &[
                Some(value.clone().text())
                    .filter(|text| !text.contains(['\n', '\r']))
                    .unwrap_or(value.0)
                    .as_bytes(),
                b"\n",
            ]
            .concat(),
        )?,
        Output::Log(entry, format) => output::stderr(&printable(&entry.format(format))),
        Output::Artifact(_) => {}
    }
    Ok(if output::reader_is_gone() { Flow::Break(()) } else { Flow::Continue(()) })
}

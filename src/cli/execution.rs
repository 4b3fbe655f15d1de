//! Runs a script for `exec`, `run`, `recipes` and `prompt`, and prints its output as text or JSON.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Exit, Invocation, output, remote_script};
use crate::api::MESSAGE_LIMIT;
use crate::api::operations::ScriptGlobals;
use crate::api::questions::Awaiting;
use crate::api::script::{Choices, Ending, Json, Output, Stream, as_text};
use crate::config::choices::{Permissions, Runtime, Severity, Side};
use crate::config::{Span, settings};
use crate::display::printable;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::script::{Context, Flow, Job, Language, OnStuck, Sink};
use crate::store::artifacts::Artifact;

#[derive(clap::Args, Default, PartialEq)]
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
    pub typecheck: bool,
    /// Whether to check its calls before it runs [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    diagnose_preflight: Option<bool>,
    /// The least level to log: debug, info, warn or error [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<Severity>,
    /// Run it here, even with a remote daemon
    #[arg(long)]
    local: bool,
    /// Run it on the daemon's side, within that daemon's exec.permissions
    #[arg(long, conflicts_with = "local")]
    remote: bool,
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
    logs: Vec<serde_json::Value>,
    artifacts: Vec<Artifact>,
    timed_out: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaiting: Option<Awaiting>,
    /// The approximate size of the collected output, in bytes.
    #[serde(skip)]
    size: usize,
}

impl Flags {
    fn choices(&self, invocation: &Invocation) -> Choices {
        let Self {
            timeout, runtime, permissions, typecheck, diagnose_preflight: preflight, log_level, ..
        } = *self;
        Choices {
            timeout,
            runtime,
            permissions,
            preflight,
            log_level,
            log_format: invocation.log_format,
            typecheck,
        }
    }

    pub fn context<'a>(&self, invocation: &'a Invocation) -> Result<Context<'a>> {
        let runtime = invocation.runtime()?;
        let state = &invocation.places.state;
        let mut choices = self.choices(invocation);
        // A remote daemon's config must not decide what a script may do on this machine.
        if invocation.is_remote() && choices.permissions.is_none() {
            choices.permissions = Some(invocation.config()?.settings().effective(&settings::PERMISSIONS));
        }
        let client = invocation.client()?.with_timeout(choices.timeout);
        let globals = runtime.block_on(client.send(&ScriptGlobals {}))?;
        Ok(Context::new(
            runtime,
            client,
            &invocation.caller,
            state,
            globals,
            choices,
            Rc::new(invocation.question_handler()),
        ))
    }

    /// Returns the context for running in this process, or `None` if the daemon is to run the script.
    fn local_context<'a>(&self, invocation: &'a Invocation) -> Result<Option<Context<'a>>> {
        if self.remote {
            return Ok(None);
        }
        if self.local {
            return self.context(invocation).map(Some);
        }
        if invocation.is_remote() {
            // Only this machine's settings may make a script run here, never those of a remote daemon.
            let side = invocation.config()?.settings().effective(&settings::EXEC_WHERE);
            return if side == Side::Local { self.context(invocation).map(Some) } else { Ok(None) };
        }
        let context = self.context(invocation)?;
        Ok(if context.globals.side == Side::Remote { None } else { Some(context) })
    }

    /// `job` is a `Result` so that an error in loading the script is reported like any failed run.
    pub fn execute(&self, invocation: &Invocation, job: Result<Job>) -> Result<Exit> {
        if invocation.json {
            self.execute_as_json(invocation, job)
        } else {
            self.execute_as_text(invocation, job?)
        }
    }

    fn execute_as_text(&self, invocation: &Invocation, job: Job) -> Result<Exit> {
        let is_embedded = Rc::new(Cell::new(false));
        let sink = {
            let is_embedded = is_embedded.clone();
            Box::new(move |output| print(output, &is_embedded))
        };
        let on_stuck = |ending: Result<Ending>| {
            ending
                .and_then(|ending| print_ending(ending, true))
                .unwrap_or_else(|error| output::report(&error, false))
        };
        let ending = self.run(invocation, job, sink, Box::new(on_stuck))?;
        print_ending(ending, is_embedded.get())
    }

    fn execute_as_json(&self, invocation: &Invocation, job: Result<Job>) -> Result<Exit> {
        let started = Instant::now();
        let collected = Arc::new(Mutex::new(Document::default()));
        let sink = {
            let collected = collected.clone();
            Box::new(move |output| lock(&collected).collect(output))
        };
        let on_stuck = {
            let collected = collected.clone();
            Box::new(move |outcome| lock(&collected).print(outcome, started).unwrap_or(1))
        };
        let outcome = job.and_then(|job| self.run(invocation, job, sink, on_stuck));
        lock(&collected).print(outcome, started)
    }

    fn run(&self, invocation: &Invocation, job: Job, sink: Sink, on_stuck: OnStuck) -> Result<Ending> {
        let has_chosen_runtime = self.runtime.is_some_and(|runtime| runtime != Runtime::Auto);
        if has_chosen_runtime && job.source.language != Language::TypeScript {
            return Err(Error::usage(format!("--runtime is for TypeScript, and {} is not", job.source.name)));
        }
        match self.local_context(invocation)? {
            Some(context) => job.run(&context, sink, invocation.json, on_stuck),
            None => remote_script::run(invocation, job, self.choices(invocation), sink),
        }
    }
}

impl Document {
    fn print(&mut self, outcome: Result<Ending>, started: Instant) -> Result<Exit> {
        self.duration_ms = started.elapsed().as_millis() as u64;
        match outcome {
            Ok(Ending { result, exit_code }) => {
                self.exit_code = exit_code;
                self.result = result.and_then(|Json(json)| RawValue::from_string(json).ok());
            }
            Err(error) => {
                self.exit_code = error.kind.exit_code();
                self.timed_out = error.kind == Kind::Timeout;
                self.awaiting = Awaiting::of(&error);
                self.error = Some(error);
            }
        }
        self.ok = self.exit_code == 0;
        output::json(self)?;
        Ok(self.exit_code)
    }

    fn collect(&mut self, output: Output) -> Result<Flow> {
        self.size += output.size();
        if self.size > 4 * MESSAGE_LIMIT {
            return Err(Error::failed("the script's output is larger than the limit of 256 MiB")
                .hint("without --json, it is streamed"));
        }
        match output {
            Output::Runtime(name) => self.runtime = Some(name),
            Output::Bytes(Stream::Stdout, bytes) => self.stdout.extend(bytes),
            Output::Bytes(Stream::Stderr, bytes) => self.stderr.extend(bytes),
            Output::Emit(Json(json)) => self.results.extend(RawValue::from_string(json).ok()),
            Output::Log { entry, .. } => self.logs.push(entry),
            Output::Artifact(saved) if self.artifacts.iter().any(|known| known.path == saved.path) => {}
            Output::Artifact(saved) => self.artifacts.push(saved),
        }
        Ok(Flow::Continue(()))
    }
}

fn print_ending(Ending { result, exit_code }: Ending, is_embedded: bool) -> Result<Exit> {
    match result {
        Some(value) => output::line(&value.text())?,
        // Other runtimes write to stdout directly, so we cannot know whether they printed anything.
        None if is_embedded && exit_code == 0 && !output::has_written() => {
            output::stderr("The script printed nothing. `return` a value to see it.")
        }
        None => {}
    }
    Ok(exit_code)
}

fn print(output: Output, is_embedded: &Cell<bool>) -> Result<Flow> {
    match output {
        Output::Runtime(name) => is_embedded.set(name == "embedded"),
        Output::Bytes(Stream::Stdout, bytes) => output::write(&bytes)?,
        Output::Bytes(Stream::Stderr, bytes) => output::write_stderr(&bytes),
        Output::Emit(value) => output::write(value.line().as_bytes())?,
        Output::Log { line, .. } => output::stderr(&printable(&line)),
        Output::Artifact(_) => {}
    }
    Ok(if output::reader_is_gone() { Flow::Break(()) } else { Flow::Continue(()) })
}

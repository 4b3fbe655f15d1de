//! What the commands that run a script share: their flags, and the two ways to show a run.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Exit, Invocation, form, output, remote_script};
use crate::api::MESSAGE_LIMIT;
use crate::api::operations::ScriptGlobals;
use crate::api::questions::Awaiting;
use crate::api::script::{Choices, Ending, Json, Output, Stream, as_text};
use crate::config::choices::{Permissions, Runtime, Severity, Side};
use crate::config::{Span, settings};
use crate::display::printable;
use crate::error::{Error, Kind, Result};
use crate::script::{Context, Flow, Job, Language, Sink};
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

/// What `--json` prints.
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
    /// Roughly, in bytes.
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
        // What a script may reach on this machine is not for another's config to say.
        if invocation.is_remote() && choices.permissions.is_none() {
            choices.permissions = Some(invocation.config()?.settings().effective(&settings::PERMISSIONS));
        }
        let client = invocation.client()?.expecting(choices.timeout);
        let set = runtime.block_on(client.ask(&ScriptGlobals {}))?;
        Ok(Context::new(runtime, client, &invocation.caller, state, set, choices, Rc::new(form::ask)))
    }

    /// The context to run in here, or `None` if the script is for the daemon's side.
    fn local_context<'a>(&self, invocation: &'a Invocation) -> Result<Option<Context<'a>>> {
        if self.remote || self.local {
            return self.local.then(|| self.context(invocation)).transpose();
        }
        // Only this machine's settings may choose that it runs here.
        if invocation.is_remote() {
            let is_local = invocation.config()?.settings().effective(&settings::EXEC_WHERE) == Side::Local;
            return is_local.then(|| self.context(invocation)).transpose();
        }
        Ok(Some(self.context(invocation)?).filter(|context| context.globals.side != Side::Remote))
    }

    /// A job that could not be made is a run that failed.
    pub fn execute(&self, invocation: &Invocation, job: Result<Job>) -> Result<Exit> {
        let run = |sink: Sink| {
            let job = job?;
            if self.runtime.is_some_and(|runtime| runtime != Runtime::Auto)
                && job.source.language != Language::TypeScript
            {
                return Err(Error::usage(format!(
                    "--runtime is for TypeScript, and {} is not",
                    job.source.name
                )));
            }
            match self.local_context(invocation)? {
                Some(context) => job.run(&context, sink, invocation.json),
                None => remote_script::run(invocation, job, self.choices(invocation), sink),
            }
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
        let began = Instant::now();
        let document = Rc::new(RefCell::new(Document::default()));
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
            awaiting: error.as_ref().and_then(Awaiting::of),
            error,
            ..document.take()
        };
        output::json(&document).map(|()| exit_code)
    }
}

impl Document {
    fn gather(&mut self, output: Output) -> Result<Flow> {
        self.size += output.size();
        match output {
            _ if self.size > 4 * MESSAGE_LIMIT => {
                return Err(Error::failed("the script's output is larger than the limit of 256 MiB")
                    .hint("without --json, it is streamed"));
            }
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

fn print(output: Output, is_embedded: &RefCell<bool>) -> Result<Flow> {
    match output {
        Output::Runtime(name) => drop(is_embedded.replace(name == "embedded")),
        Output::Bytes(Stream::Stdout, bytes) => output::write(&bytes)?,
        Output::Bytes(Stream::Stderr, bytes) => output::write_stderr(&bytes),
        Output::Emit(value) => output::write(value.line().as_bytes())?,
        Output::Log { line, .. } => output::stderr(&printable(&line)),
        Output::Artifact(_) => {}
    }
    Ok(if output::reader_is_gone() { Flow::Break(()) } else { Flow::Continue(()) })
}

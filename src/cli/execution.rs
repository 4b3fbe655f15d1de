//! Runs a script for `exec`, `run`, `recipes` and `prompt`, and prints its output as text or JSON.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use super::printer::{PrintFlags, Printer, Reader};
use super::script_output::Collected;
use super::{Exit, Invocation, output, remote_script};
use crate::api::operations::ScriptGlobals;
use crate::api::script::{Choices, Ending, Json, Output, Stream};
use crate::brief;
use crate::config::choices::{Permissions, Runtime, Severity, Side};
use crate::config::{Span, settings};
use crate::display::printable;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::script::{Context, Flow, Job, Language, OnStuck, Sink};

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
    #[command(flatten)]
    print_flags: PrintFlags,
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
        let printer = self.print_flags.printer(invocation)?;
        if printer.is_plain() && !invocation.json {
            self.stream(invocation, &printer, job?)
        } else {
            self.collect(invocation, &printer, job)
        }
    }

    /// Prints the script's output as it comes.
    fn stream(&self, invocation: &Invocation, printer: &Printer, job: Job) -> Result<Exit> {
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
        let ending = self.run(invocation, job, sink, false, Box::new(on_stuck))?;
        if let (Reader::Person, Some(Json(json))) = (printer.reader, &ending.result) {
            printer.for_reader(brief::of_json(json))?;
            return Ok(ending.exit_code);
        }
        print_ending(ending, is_embedded.get())
    }

    /// Prints the script's output when it has ended.
    fn collect(&self, invocation: &Invocation, printer: &Printer, job: Result<Job>) -> Result<Exit> {
        let as_json = invocation.json;
        let collected = Arc::new(Mutex::new(Collected::new()));
        let sink = {
            let collected = collected.clone();
            Box::new(move |output| match output {
                Output::Bytes(Stream::Stderr, _) | Output::Log { .. } if !as_json => {
                    print(output, &false.into())
                }
                output => lock(&collected).add(output),
            })
        };
        let on_stuck = {
            let collected = collected.clone();
            Box::new(move |outcome| lock(&collected).print_when_stuck(outcome, as_json))
        };
        let outcome = job.and_then(|job| self.run(invocation, job, sink, true, on_stuck));
        let mut collected = lock(&collected);
        if as_json { collected.print_json(printer, outcome) } else { collected.print_text(printer, outcome) }
    }

    fn run(
        &self,
        invocation: &Invocation,
        job: Job,
        sink: Sink,
        is_captured: bool,
        on_stuck: OnStuck,
    ) -> Result<Ending> {
        let has_chosen_runtime = self.runtime.is_some_and(|runtime| runtime != Runtime::Auto);
        if has_chosen_runtime && job.source.language != Language::TypeScript {
            return Err(Error::usage(format!("--runtime is for TypeScript, and {} is not", job.source.name)));
        }
        let _ = invocation.script.set(job.source.name.clone());
        match self.local_context(invocation)? {
            Some(context) => job.run(&context, sink, is_captured, on_stuck),
            None => remote_script::run(invocation, job, self.choices(invocation), sink),
        }
    }
}

fn print_ending(ending: Ending, is_embedded: bool) -> Result<Exit> {
    // Other runtimes write to stdout directly, so we cannot know whether they printed anything.
    let is_silent = is_embedded && ending.exit_code == 0 && !output::has_written();
    match ending.result {
        Some(value) => output::line(&value.text())?,
        None if is_silent => output::stderr(&printable(ending.why_nothing_was_printed())),
        None => {}
    }
    Ok(ending.exit_code)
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

//! Takes one script through its steps: compile it, check it, choose a runtime, and run it.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;

use super::context::Context;
use super::diagnosis::{Diagnostic, Plan, verdict};
use super::host::{Flow, Host, OnStuck, Setup, Sink};
use super::outside::{self, Launch, javascript, python};
use super::plugin::Link;
use super::program::Program;
use super::run_state::RunState;
use super::source::{Language, Source};
use super::{built_in, client, embedded, runtime_choice, typecheck};
use crate::api::Caller;
use crate::api::operations::{RecordScript, Refresh, Types};
use crate::api::script::{Ending, Output};
use crate::catalog::declarations::Form;
use crate::config::Env;
use crate::config::choices::{Permissions, Severity};
use crate::error::{Error, Kind, Result};
use crate::process::find_runnable;
use crate::store::artifacts::Artifacts;

/// A script to run, with its arguments.
pub struct Job {
    pub source: Source,
    pub args: Vec<String>,
    /// The exported function to call, if one was named.
    pub export: Option<String>,
    /// Set if the script serves a plugin.
    pub link: Option<Rc<Link>>,
}

impl Job {
    pub fn new(source: Source) -> Self {
        Self { source, args: Vec::new(), export: None, link: None }
    }

    /// Whether the script is a file that imports other local files.
    pub fn imports_files(&self) -> bool {
        self.source.path.is_some()
            && self.source.language == Language::TypeScript
            && Program::load(&self.source, None, Permissions::All, false)
                .is_ok_and(|program| program.modules.len() > 1)
    }

    /// Runs the script to its end. With `is_captured`, the output of a child process also goes to the sink.
    pub fn run(&self, context: &Context, sink: Sink, is_captured: bool, on_stuck: OnStuck) -> Result<Ending> {
        let source = &self.source;
        let host = Rc::new(self.prepare(context, sink)?);
        if host.program.is_none() && host.globals.permissions != Permissions::All {
            return Err(Error::usage(format!(
                "only TypeScript can be held to the permissions {}",
                host.globals.permissions
            ))
            .hint("run it with --permissions all, and with --local if it would run on a daemon's side"));
        }
        if host.globals.preflight {
            let diagnostics = host.wait(self.check(&host, |plan| plan.only_in(source)))??;
            verdict(&diagnostics, Severity::Error)
                .map_err(|error| Error { message: error.message + "\nNothing was run.", ..error })?;
            for diagnostic in diagnostics.iter().filter(|diagnostic| diagnostic.is_near_miss) {
                host.warn(&diagnostic.one_line());
            }
        }
        if host.globals.is_audited {
            host.wait(host.client.send(&RecordScript { text: source.text.clone() }))??;
        }
        let (runtime, launch) = self.choose_runtime(&host)?;
        host.write(Output::Runtime(runtime));
        let outcome = match (launch, &host.program) {
            (Some(launch), _) => outside::run(launch, &host, is_captured),
            (None, Some(program)) => embedded::run(program, &host, on_stuck),
            (None, None) => Ok(()),
        };
        // If the script has ended or timed out, that explains any failure of its runtime.
        if !host.state.is_over() {
            outcome?;
        }
        explained(host.state.ending(), &host)
    }

    /// Returns the name of the runtime, and the command that starts it. The embedded engine needs no command.
    fn choose_runtime(&self, host: &Host) -> Result<(String, Option<Launch>)> {
        let source = &self.source;
        if let Some(program) = &host.program {
            let find = |name: &str| find_runnable(name, host.env.get("PATH"), &host.cwd);
            let Some((runtime, binary)) = runtime_choice::choose(program, &host.globals, find)? else {
                return Ok(("embedded".into(), None));
            };
            let launch = javascript::launch(runtime, &binary, program, host)?;
            return Ok((runtime.to_string(), Some(launch)));
        }
        if source.language == Language::Python {
            return Ok(("python".into(), Some(python::launch(source, host)?)));
        }
        let name = if source.interpreter().is_some() { "shebang" } else { "sh" };
        Ok((name.into(), Some(outside::program(source, host)?)))
    }

    /// Reports the mistakes in the script's tool calls, without calling any tool.
    pub fn diagnose(&self, context: &Context) -> Result<Vec<Diagnostic>> {
        if self.source.language == Language::Program {
            return Err(Error::usage("only TypeScript and Python can be diagnosed"));
        }
        let host = self.prepare(context, Box::new(|_| Ok(Flow::Continue(()))))?;
        host.wait(self.check(&host, |plan| plan))?
    }

    async fn check(&self, host: &Host, narrow: impl Fn(Plan) -> Plan) -> Result<Vec<Diagnostic>> {
        let source = &self.source;
        let namespaces = &host.setup.namespaces;
        let plan = match &host.program {
            Some(program) => program.plan(namespaces),
            // A script that a tool such as uv starts may use syntax that the Python on the PATH cannot parse.
            None if source.language != Language::Python || python::is_started_by_tool(source) => {
                return Ok(Vec::new());
            }
            None => Plan::new(&[(source, &python::uses(source, host).await?)], namespaces, false),
        };
        narrow(plan).check(&host.client).await
    }

    /// Compiles the script, and checks its types if that was requested. The timeout starts after those steps.
    fn prepare(&self, context: &Context, sink: Sink) -> Result<Host> {
        let Context { runtime, client, caller, state, globals, typecheck, ask } = context;
        let source = &self.source;
        let export = self.export.as_deref();
        let env = environment(caller, &globals.session);
        let is_typescript = source.language == Language::TypeScript;
        if *typecheck && !is_typescript {
            return Err(Error::usage("--typecheck is for TypeScript")
                .hint("`mcpx types --lang python` gives stubs for mypy"));
        }
        if export.is_some() && source.language == Language::Program {
            return Err(Error::usage("--export is for TypeScript and Python"));
        }
        let load = |keeps_types| Program::load(source, export, globals.permissions, keeps_types);
        let program = if is_typescript { Some(Rc::new(load(false)?)) } else { None };
        if *typecheck {
            check_types(&load(true)?, context, &env)?;
        }
        let setup = Setup {
            session: globals.session.clone(),
            namespaces: globals.namespaces.clone(),
            globals: globals
                .namespaces
                .iter()
                .filter(|name| built_in::can_be_global(name))
                .chain(&globals.labels)
                .cloned()
                .collect(),
            name: source.name.clone(),
            path: source.path.clone().unwrap_or_else(|| source.dir.join(&source.name)).display().to_string(),
            args: self.args.clone(),
            export: self.export.clone(),
            log_level: globals.log_level,
            log_source: globals.log_source,
            env: (globals.permissions != Permissions::All).then(|| env.select(|name| name == "MCPX_SESSION")),
            is_plugin: self.link.is_some(),
        };
        Ok(Host {
            setup,
            globals: globals.clone(),
            env,
            cwd: caller.cwd.clone(),
            program,
            artifacts: Artifacts::new(state),
            state: RunState::new(globals.timeout).into(),
            ask: ask.clone(),
            has_handler: false.into(),
            calls: Default::default(),
            runtime: Arc::clone(runtime),
            client: client.clone(),
            sink,
            link: self.link.clone(),
        })
    }
}

/// Adds what the script's author needs for the next try: which calls have run, and what they gave.
fn explained(outcome: Result<Ending>, host: &Host) -> Result<Ending> {
    let calls = || host.calls.borrow().summary();
    match outcome {
        Err(error) if matches!(error.kind, Kind::Script | Kind::Timeout) => {
            Err(Error { message: error.message + &calls(), ..error })
        }
        Ok(ending @ Ending { result: None, .. })
            if host.program.as_ref().is_some_and(|program| program.modules[0].compiled.returns_a_value) =>
        {
            Ok(Ending { note: Some(format!("The script returned undefined.{}", calls())), ..ending })
        }
        outcome => outcome,
    }
}

/// Checks types against the cached catalogs. If that fails, refreshes the catalogs that the script uses and
/// checks again, so that a stale cache never rejects a script.
fn check_types(
    program: &Program,
    Context { runtime, client, globals, .. }: &Context,
    env: &Env,
) -> Result<()> {
    let types = || {
        let blocks = runtime.block_on(client.send(&Types { names: Vec::new(), form: Form::Client }));
        blocks.map(|blocks| client::without_observed_types(&client::typescript(&blocks)))
    };
    let cached = types()?;
    let refusal = match typecheck::check(program, &cached, env) {
        Err(error) if error.kind == Kind::Script => error,
        outcome => return outcome,
    };
    let plan = program.plan(&globals.namespaces);
    let is_used = |namespace: &&String| plan.tools().any(|tool| tool.split('.').next() == Some(namespace));
    let refresh =
        async |namespace: &String| client.send(&Refresh { namespace: Some(namespace.clone()) }).await;
    // A server that does not start keeps its cached types.
    runtime.block_on(join_all(globals.namespaces.iter().filter(is_used).map(refresh)));
    let fresh = types()?;
    if fresh == cached { Err(refusal) } else { typecheck::check(program, &fresh, env) }
}

/// Returns the caller's environment, plus the variables that make an `mcpx` command inside the script act as
/// the same caller.
fn environment(caller: &Caller, session: &str) -> Env {
    let mut env = caller.env.clone();
    env.extend([("MCPX_SESSION", session)]);
    if let Some(path) = caller.explicit_config() {
        env.extend([("MCPX_CONFIG", path.display().to_string())]);
    }
    if !caller.profiles.is_empty() {
        env.extend([("MCPX_PROFILE", caller.profiles.join(","))]);
    }
    env
}

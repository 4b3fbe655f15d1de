//! Runs and checks scripts, in the caller's own process or a child of it.
//!
//! A script reaches tools only through `api`, like any other client. So it can hang, crash or be
//! killed without anyone else noticing. Whatever runs it, its requests go to the one `Host`, and
//! TypeScript goes through the one compiler and prelude: that is what keeps the runtimes alike.

mod built_in;
pub mod client;
mod diagnosis;
mod embedded;
mod failure;
#[cfg(test)]
mod fuzz;
mod host;
pub mod model;
mod needs;
mod outside;
mod program;
pub mod recipe;
mod source;
mod syntax;
mod transcript;
mod typecheck;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;

use self::diagnosis::Plan;
pub use self::diagnosis::{Diagnostic, verdict};
use self::host::{Host, Setup};
use self::outside::python;
use self::program::Program;
pub use self::source::{Language, Source};
use crate::api::operations::{Globals, Refresh, Types};
use crate::api::questions::{Awaiting, Questions};
use crate::api::script::{Choices, Ending, Json, Output, Stream};
use crate::api::{Caller, Client};
use crate::catalog::declarations::Form;
use crate::config::Env;
use crate::config::choices::{Permissions, Severity};
use crate::error::{Error, Kind, Result};
use crate::process::find_runnable;
use crate::store::artifacts::Artifacts;

/// Takes a script's output, and says whether there is any point in going on.
pub type Sink = Box<dyn Fn(Output) -> Result<Flow>>;
pub type Flow = std::ops::ControlFlow<()>;

/// Puts questions to the caller's answerer.
pub type Ask = Rc<dyn Fn(Awaiting) -> Option<Questions>>;

/// Whom a script is run for, and the way to their tools.
pub struct Context<'a> {
    pub runtime: &'a Arc<tokio::runtime::Runtime>,
    pub client: Client,
    pub caller: &'a Caller,
    pub state: &'a Path,
    pub globals: Globals,
    pub typecheck: bool,
    ask: Ask,
}

pub struct Job {
    pub source: Source,
    pub args: Vec<String>,
    pub export: Option<String>,
}

impl<'a> Context<'a> {
    /// With what the daemon has `set` for the caller, under these choices.
    pub fn new(
        runtime: &'a Arc<tokio::runtime::Runtime>,
        client: Client,
        caller: &'a Caller,
        state: &'a Path,
        set: Globals,
        choices: Choices,
        ask: Ask,
    ) -> Self {
        let globals = Globals {
            timeout: choices.timeout.unwrap_or(set.timeout),
            runtime: choices.runtime.unwrap_or(set.runtime),
            permissions: choices.permissions.unwrap_or(set.permissions),
            preflight: choices.preflight.unwrap_or(set.preflight),
            log_level: choices.log_level.unwrap_or(set.log_level),
            log_format: choices.log_format.or(set.log_format),
            ..set
        };
        Self { runtime, client, caller, state, globals, typecheck: choices.typecheck, ask }
    }
}

impl Job {
    pub fn new(source: Source) -> Self {
        Self { source, args: Vec::new(), export: None }
    }

    /// Whether it is a file that needs other files of this machine.
    pub fn imports_files(&self) -> bool {
        self.source.path.is_some()
            && self.source.language == Language::TypeScript
            && Program::load(&self.source, None, Permissions::All, false)
                .is_ok_and(|program| program.modules.len() > 1)
    }

    /// Runs it to its end. With `is_captured`, even what a child process writes goes to the sink.
    pub fn run(&self, context: &Context, sink: Sink, is_captured: bool) -> Result<Ending> {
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
            diagnostics
                .iter()
                .filter(|found| found.is_near_miss)
                .for_each(|found| host.warn(&found.one_line()));
        }
        let find = |name: &str| find_runnable(name, host.env.get("PATH"), &host.cwd);
        let (runtime, launch) = match (&host.program, source.language) {
            (Some(program), _) => match needs::choose(program, &host.globals, find)? {
                Some((runtime, binary)) => (
                    runtime.to_string(),
                    Some(outside::javascript::launch(runtime, &binary, program, &host)?),
                ),
                None => ("embedded".into(), None),
            },
            (None, Language::Python) => ("python".into(), Some(python::launch(source, &host)?)),
            (None, _) => (
                if source.interpreter().is_some() { "shebang" } else { "sh" }.into(),
                Some(outside::program(source, &host)?),
            ),
        };
        host.write(Output::Runtime(runtime));
        let outcome = match (launch, &host.program) {
            (Some(launch), _) => outside::run(launch, &host, is_captured),
            (None, program) => program.iter().try_for_each(|program| embedded::run(program, &host)),
        };
        host.is_over();
        let result = host.ending.get().cloned().unwrap_or(outcome.map(|()| None))?;
        Ok(Ending { result, exit_code: host.exit_code.get() })
    }

    /// What is wrong with its calls. No tool is called.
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
            // Its syntax may be newer than the Python that is at hand.
            None if source.language != Language::Python || python::is_started_by_a_tool(source) => {
                return Ok(Vec::new());
            }
            None => Plan::new(&[(source, &python::uses(source, host).await?)], namespaces, false),
        };
        narrow(plan).check(&host.client).await
    }

    /// Compiles it and checks its types. Its clock starts then.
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
        let program = is_typescript.then(|| load(false)).transpose()?.map(Rc::new);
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
                .cloned()
                .collect(),
            name: source.name.clone(),
            path: source.path.clone().unwrap_or_else(|| source.dir.join(&source.name)).display().to_string(),
            args: self.args.clone(),
            export: self.export.clone(),
            log_level: globals.log_level,
            log_source: globals.log_source,
            env: (globals.permissions != Permissions::All).then(|| env.select(|name| name == "MCPX_SESSION")),
        };
        Ok(Host {
            setup,
            globals: globals.clone(),
            env,
            cwd: caller.cwd.clone(),
            program,
            artifacts: Artifacts::new(state),
            deadline: (Instant::now() + globals.timeout.limit()).into(),
            ask: ask.clone(),
            has_handler: false.into(),
            runtime: Arc::clone(runtime),
            client: client.clone(),
            sink,
            exit_code: 0.into(),
            is_unheard: false.into(),
            ending: Default::default(),
        })
    }
}

/// Only fresh catalogs may refuse a script.
fn check_types(
    program: &Program,
    Context { runtime, client, globals, .. }: &Context,
    env: &Env,
) -> Result<()> {
    let types = || {
        let blocks = runtime.block_on(client.ask(&Types { names: Vec::new(), form: Form::Client }));
        blocks.map(|blocks| client::without_guesses(&client::typescript(&blocks)))
    };
    let cached = types()?;
    let refusal = match typecheck::check(program, &cached, env) {
        Err(error) if error.kind == Kind::Script => error,
        outcome => return outcome,
    };
    let plan = program.plan(&globals.namespaces);
    let is_used = |namespace: &&String| plan.tools().any(|tool| tool.split('.').next() == Some(namespace));
    let refresh =
        async |namespace: &String| client.ask(&Refresh { namespace: Some(namespace.clone()) }).await;
    // One that does not start keeps the types that it had.
    runtime.block_on(join_all(globals.namespaces.iter().filter(is_used).map(refresh)));
    let fresh = types()?;
    if fresh == cached { Err(refusal) } else { typecheck::check(program, &fresh, env) }
}

/// The caller's variables, and those that make an `mcpx` inside the script the same caller.
fn environment(caller: &Caller, session: &str) -> Env {
    let mut env = caller.env.clone();
    env.extend([("MCPX_SESSION", session)]);
    env.extend(caller.explicit_config().map(|path| ("MCPX_CONFIG", path.display().to_string())));
    env.extend(Some(("MCPX_PROFILE", caller.profiles.join(","))).filter(|_| !caller.profiles.is_empty()));
    env
}

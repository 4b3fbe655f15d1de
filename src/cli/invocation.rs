//! One run of a command: its caller, its global options, and its requests to the daemon.

use std::cell::OnceCell;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use url::Url;

use super::program::{Executable, JqFilter, QuestionHandler};
use super::{Exit, Options, capture, output};
use crate::api::READ_ONLY;
use crate::api::operations::Stop;
use crate::api::questions::Answerer;
use crate::api::watchdog::SHORT_WAIT;
use crate::api::{Caller, Client, Operation, Transport};
use crate::catalog::names;
use crate::config::choices::LogFormat;
use crate::config::extra_paths::{FALLBACK, OVERRIDE};
use crate::config::paths::DaemonPaths;
use crate::config::{Config, Inputs, Span, settings};
use crate::daemon::Daemon;
use crate::error::{Error, Kind, Result};
use crate::launcher::registry::Registry;
use crate::resolve::add_modules;

/// Before a daemon stops, it waits for its running calls and for any token refresh in progress.
const STOP_TIMEOUT: Duration = Duration::from_secs(45);
/// The threads for slow work. They read deeply nested schemas, so their stacks are as large as the main thread's.
const MAX_THREADS: usize = 32;
const THREAD_STACK_SIZE: usize = 8 << 20;

pub struct Invocation {
    pub json: bool,
    pub log_format: Option<LogFormat>,
    pub no_daemon: bool,
    pub caller: Caller,
    pub places: DaemonPaths,
    /// The config entry of a server that is given with `--url` or `--stdio`.
    pub one_off: OnceCell<serde_json::Value>,
    /// The name of the script that the command runs.
    pub script: OnceCell<String>,
    /// The state directory of a replay that this command has begun.
    replay_state: Option<TempDir>,
    runtime: OnceCell<Arc<Runtime>>,
    program: Box<dyn Executable>,
}

impl Invocation {
    /// Runs a command, and then stops any servers that it has started in this process.
    pub fn run<T>(
        options: Options,
        program: Box<dyn Executable>,
        command: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut invocation = Self::new(options, program)?;
        let outcome = command(&invocation);
        if let Some(runtime) = invocation.runtime.get() {
            invocation.program.shut_down(runtime);
        }
        drop(invocation.replay_state.take());
        // The process is about to exit, which frees everything at once.
        std::mem::forget(invocation);
        capture::finish_tape()?;
        outcome
    }

    fn new(options: Options, program: Box<dyn Executable>) -> Result<Self> {
        let Options { json, config, no_daemon, session, scope, profile, log_format, .. } = options;
        let route = Some(options.command_name).filter(|name| !name.is_empty());
        let mut caller =
            Caller { config, session, scope, profiles: profile, route, ..Caller::this_process()? };
        let replay_state = options.capture.apply(&mut caller)?;
        let no_daemon = no_daemon || capture::is_replaying(&caller);
        // These flags become variables, so that they reach the daemon and any mcpx that a script runs.
        for (variable, paths) in [(OVERRIDE, options.override_paths), (FALLBACK, options.fallback_paths)] {
            let paths: Vec<_> =
                paths.iter().map(|path| caller.cwd.join(path).display().to_string()).collect();
            if !paths.is_empty() {
                caller.env.extend([(variable, paths.join(":"))]);
            }
        }
        if options.read_only {
            caller.env.extend([(READ_ONLY, "1")]);
        }
        caller.read_only = caller.is_read_only();
        let places = DaemonPaths::locate(&Inputs::new(&caller.env), &caller.cwd)?;
        Ok(Self {
            json,
            log_format,
            no_daemon,
            caller,
            places,
            one_off: OnceCell::new(),
            script: OnceCell::new(),
            replay_state,
            runtime: OnceCell::new(),
            program,
        })
    }

    /// Ignores errors in the config, because the log must be readable even when the config is broken.
    pub fn daemon_log_format(&self) -> LogFormat {
        let configured = || self.config().ok()?.settings().get(&settings::LOG_FORMAT);
        self.log_format.or_else(configured).unwrap_or(LogFormat::Text)
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::new(&self.caller.env)
    }

    /// Loads the config as the daemon would for this caller.
    pub fn config(&self) -> Result<Config> {
        let explicit = self.caller.explicit_config();
        let config = Config::load(&self.inputs(), &self.caller.cwd, explicit.as_deref())?;
        Ok(Config { profiles: self.caller.chosen_profiles(), ..config })
    }

    pub fn registry(&self) -> Result<Registry> {
        let values = self.config()?.settings();
        let url = values.effective(&settings::REGISTRY_URL);
        let timeout = values.effective(&settings::REGISTRY_TIMEOUT);
        Registry::new(&url, timeout, &self.caller.env)
    }

    pub fn runtime(&self) -> Result<&Arc<Runtime>> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_THREADS)
            .thread_stack_size(THREAD_STACK_SIZE)
            .build();
        let runtime = runtime.map_err(|cause| Error::failed(format!("cannot start: {cause}")))?;
        Ok(self.runtime.get_or_init(|| Arc::new(runtime)))
    }

    /// Returns the name of the server that has this namespace. An unknown namespace is returned
    /// unchanged, because logs and statistics also cover servers that have left the config.
    pub fn server_name(&self, namespace: String) -> String {
        let Ok(mut config) = self.config() else { return namespace };
        add_modules(&mut config, &self.inputs(), &self.caller.cwd);
        let mut entries = config.servers().map(|(_, entry)| entry);
        match entries.find(|entry| names::identifier(entry.wanted_namespace()) == namespace) {
            Some(entry) => entry.name.clone(),
            None => namespace,
        }
    }

    /// Whether a person at a terminal can answer questions.
    pub fn can_ask(&self) -> bool {
        !self.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Returns the caller to send with each request.
    pub fn caller_for_daemon(&self) -> Result<Caller> {
        let answerer = if self.can_ask() { Answerer::Terminal } else { Answerer::Nobody };
        let server = self.one_off.get().cloned();
        let caller = Caller { answerer, server, script: self.script.get().cloned(), ..self.caller.clone() };
        if !self.is_remote() {
            return Ok(caller);
        }
        if caller.server.is_some() || caller.config.is_some() {
            return Err(Error::usage("a remote daemon uses only its own config")
                .hint("unset MCPX_DAEMON_ENDPOINT, or add --no-daemon"));
        }
        Ok(caller.for_remote())
    }

    /// Returns the daemon's URL, if this command uses a remote daemon.
    pub fn remote_url(&self) -> Option<&Url> {
        if self.no_daemon { None } else { self.places.remote.as_ref() }
    }

    pub fn is_remote(&self) -> bool {
        self.remote_url().is_some()
    }

    pub fn transport(&self) -> Transport {
        self.program.transport(self)
    }

    pub fn question_handler(&self) -> QuestionHandler {
        self.program.question_handler()
    }

    pub fn compile_jq(&self, code: &str) -> Result<JqFilter> {
        self.program.compile_jq(code)
    }

    /// Returns a client that starts the daemon if none is running.
    pub fn client(&self) -> Result<Client> {
        self.client_with(self.transport())
    }

    fn client_with(&self, transport: Transport) -> Result<Client> {
        Ok(Client::new(&self.caller_for_daemon()?, transport)?.with_notice_handler(output::notice))
    }

    /// Sends a request during which a server may ask questions. They go to the terminal, if there is one.
    pub fn send_interactive(&self, params: &impl Operation<Reply = Box<RawValue>>) -> Result<Box<RawValue>> {
        self.send_interactive_with_timeout(params, None)
    }

    /// Like `send_interactive`, for a request that the daemon ends after `timeout`.
    pub fn send_interactive_with_timeout(
        &self,
        params: &impl Operation<Reply = Box<RawValue>>,
        timeout: Option<Span>,
    ) -> Result<Box<RawValue>> {
        let client = self.client()?.with_timeout(timeout);
        let ask_user = self.question_handler();
        let request =
            async { client.follow(client.send(params).await, async |awaiting| ask_user(awaiting)).await };
        let outcome = self.runtime()?.block_on(request);
        outcome.map_err(|error| match error.kind {
            Kind::InputNeeded if self.program.is_in_process() => Error::failed(error.message)
                .hint("without the daemon, a question cannot wait; run it on a terminal, or with the daemon"),
            _ => error,
        })
    }

    pub fn send<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        self.runtime()?.block_on(self.client()?.send(params))
    }

    /// Sends a request that needs no server. If no daemon is running, this process answers it.
    pub fn send_or_run_here<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        if let Some(reply) = self.send_if_running(params)? {
            return Ok(reply);
        }
        let daemon = Daemon::new(self.caller.clone(), &self.places.state, None);
        self.runtime()?.block_on(self.client_with(daemon.transport())?.send(params))
    }

    /// Sends a request only if the daemon is running, and never causes it to start.
    pub fn send_if_running<O: Operation>(&self, params: &O) -> Result<Option<O::Reply>> {
        // People run these commands when the daemon is stuck, so the commands must not hang too.
        let timeout = if O::NAME == Stop::NAME { STOP_TIMEOUT } else { SHORT_WAIT };
        self.runtime()?.block_on(self.client()?.send_if_running(params, timeout))
    }

    /// Prints `value` as JSON with `--json`, and otherwise as the text that `text` returns.
    pub fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<Exit> {
        if self.json {
            output::json(value)?;
        } else {
            output::line(&text(value))?;
        }
        Ok(0)
    }
}

//! One run of a command: who is calling, and the way to the daemon.

use std::cell::OnceCell;
use std::io::IsTerminal;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::runtime::Runtime;

use super::{Exit, Options, form, output};
use crate::api::operations::Stop;
use crate::api::questions::Answerer;
use crate::api::socket::{self, Unreachable};
use crate::api::watchdog::SHORT_WAIT;
use crate::api::{Caller, Client, Operation, Remote, Transport, transport};
use crate::catalog::names;
use crate::config::choices::LogFormat;
use crate::config::entry::Entry;
use crate::config::extra_paths::{FALLBACK, OVERRIDE};
use crate::config::paths::Places;
use crate::config::{Config, Env, Inputs, Span, settings};
use crate::daemon::Daemon;
use crate::error::{Error, Kind, Result};
use crate::launcher::registry::Registry;
use crate::resolve::add_modules;
use crate::service::{self, program};

/// A daemon that stops first waits for its calls, and then for the tokens that it has asked for.
const STOP_WAIT: Duration = Duration::from_secs(45);

pub struct Invocation {
    pub json: bool,
    pub log_format: Option<LogFormat>,
    pub caller: Caller,
    pub places: Places,
    /// The config entry of a server that is named on the command line.
    pub one_off: OnceCell<serde_json::Value>,
    no_daemon: bool,
    runtime: OnceCell<Arc<Runtime>>,
    /// The daemon's code in this process, where the daemon itself is out of reach.
    stand_in: Arc<OnceLock<Daemon>>,
}

impl Invocation {
    pub fn new(options: Options) -> Result<Self> {
        let Options { json, config, no_daemon, session, scope, profile, log_format, .. } = options;
        let mut caller = Caller { config, session, scope, profiles: profile, ..Caller::this_process()? };
        // As variables, these reach the daemon and any mcpx that a script runs.
        for (variable, paths) in [(OVERRIDE, options.override_paths), (FALLBACK, options.fallback_paths)] {
            let paths: Vec<_> =
                paths.iter().map(|path| caller.cwd.join(path).display().to_string()).collect();
            caller.env.extend((!paths.is_empty()).then(|| (variable, paths.join(":"))));
        }
        let places = Places::locate(&Inputs::new(&caller.env), &caller.cwd)?;
        Ok(Self {
            json,
            log_format,
            caller,
            places,
            no_daemon,
            one_off: OnceCell::new(),
            runtime: OnceCell::new(),
            stand_in: Arc::default(),
        })
    }

    /// A broken config must not keep anyone from the log.
    pub fn daemon_log_format(&self) -> LogFormat {
        let configured = || self.config().ok()?.settings().get(&settings::LOG_FORMAT);
        self.log_format.or_else(configured).unwrap_or(LogFormat::Text)
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::new(&self.caller.env)
    }

    /// The config as the daemon would read it for this caller.
    pub fn config(&self) -> Result<Config> {
        let config =
            Config::load(&self.inputs(), &self.caller.cwd, self.caller.explicit_config().as_deref())?;
        Ok(Config { profiles: self.caller.chosen_profiles(), ..config })
    }

    pub fn registry(&self) -> Result<Registry> {
        let set = self.config()?.settings();
        let url = set.effective(&settings::REGISTRY_URL);
        let timeout = set.effective(&settings::REGISTRY_TIMEOUT);
        Registry::new(&url, timeout, &self.caller.env)
    }

    pub fn runtime(&self) -> Result<&Arc<Runtime>> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Error::failed(format!("cannot start: {cause}")))?;
        Ok(self.runtime.get_or_init(|| Arc::new(runtime)))
    }

    /// The server that a namespace means here. Logs and counts outlive the config, so any name is allowed.
    pub fn server_name(&self, namespace: String) -> String {
        let is_meant = |entry: &&Entry| names::identifier(entry.wanted_namespace()) == namespace;
        let configured = self.config().ok().and_then(|mut config| {
            add_modules(&mut config, &self.inputs(), &self.caller.cwd);
            Some(config.servers().map(|(_, entry)| entry).find(is_meant)?.name.clone())
        });
        configured.unwrap_or(namespace)
    }

    /// Whether there is a person at a terminal to put questions to.
    pub fn can_ask(&self) -> bool {
        !self.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// The caller as its daemon is to know it.
    pub fn outward_caller(&self) -> Result<Caller> {
        let answerer = if self.can_ask() { Answerer::Terminal } else { Answerer::Nobody };
        let caller = Caller { answerer, server: self.one_off.get().cloned(), ..self.caller.clone() };
        match self.is_remote() {
            true if caller.server.is_some() || caller.config.is_some() => {
                Err(Error::usage("a remote daemon uses only its own config")
                    .hint("unset MCPX_DAEMON_ENDPOINT, or add --no-daemon"))
            }
            true => Ok(caller.for_remote()),
            false => Ok(caller),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.places.remote.is_some() && !self.no_daemon
    }

    /// A client that starts the daemon if none runs.
    pub fn client(&self) -> Result<Client> {
        self.client_by(self.transport())
    }

    fn client_by(&self, transport: Transport) -> Result<Client> {
        Ok(Client::new(&self.outward_caller()?, transport)?.hearing(output::notice))
    }

    pub fn transport(&self) -> Transport {
        if let Some(url) = self.places.remote.clone().filter(|_| self.is_remote()) {
            return Transport::Remote(Arc::new(Remote::new(
                url,
                self.caller.env.non_empty("MCPX_DAEMON_TOKEN"),
                &self.caller.env,
            )));
        }
        let places = self.places.clone();
        let no_daemon = self.no_daemon;
        let stand_in = self.stand_in.clone();
        let config = self.caller.explicit_config();
        let reach = move || {
            let cause = match stand_in.get() {
                Some(daemon) => return Ok(daemon.connect_in_process()),
                None if no_daemon => "leave out --no-daemon to keep it".to_owned(),
                None => match reach_daemon(&places, config.as_deref()) {
                    Ok(stream) => return socket::connection(stream, &places.socket),
                    Err(Unreachable::Failed(error)) => return Err(error),
                    Err(Unreachable::Forbidden(error)) => {
                        format!("{}; {}", error.message, Caller::this_process()?.sandbox_fix())
                    }
                },
            };
            let daemon = Daemon::new(
                Caller { config: config.clone(), ..Caller::this_process()? },
                &places.state,
                None,
            );
            output::warn(&format!("servers will keep no state after this command: {cause}"));
            Ok(stand_in.get_or_init(|| daemon).connect_in_process())
        };
        let stand_in = self.stand_in.clone();
        let socket = self.places.socket.clone();
        let find = move || {
            stand_in.get().map_or_else(|| transport::find(&socket), |daemon| Ok(daemon.connect_in_process()))
        };
        Transport::Socket {
            path: self.places.socket.as_path().into(),
            reach: Arc::new(reach),
            find: Arc::new(find),
        }
    }

    /// For an operation whose server may ask questions, which go to the terminal if there is one.
    pub fn ask_with_questions(
        &self,
        params: &impl Operation<Reply = Box<RawValue>>,
    ) -> Result<Box<RawValue>> {
        self.ask_with_questions_within(params, None)
    }

    /// The same, for one that the daemon is to end after `timeout`.
    pub fn ask_with_questions_within(
        &self,
        params: &impl Operation<Reply = Box<RawValue>>,
        timeout: Option<Span>,
    ) -> Result<Box<RawValue>> {
        let client = self.client()?.expecting(timeout);
        let conversation =
            async { client.follow(client.ask(params).await, async |awaiting| form::ask(awaiting)).await };
        let outcome = self.runtime()?.block_on(conversation);
        outcome.map_err(|error| match error.kind {
            Kind::InputNeeded if self.stand_in.get().is_some() => Error::failed(error.message)
                .hint("without the daemon, a question cannot wait; run it on a terminal, or with the daemon"),
            _ => error,
        })
    }

    pub fn ask<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        self.runtime()?.block_on(self.client()?.ask(params))
    }

    /// For an operation that needs no server: asks the daemon if it is running, and else this process.
    pub fn ask_quietly<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        if let Some(reply) = self.ask_if_running(params)? {
            return Ok(reply);
        }
        let daemon = Daemon::new(self.caller.clone(), &self.places.state, None);
        self.runtime()?.block_on(self.client_by(daemon.transport())?.ask(params))
    }

    /// Asks the daemon only if it is running, and never causes it to start.
    pub fn ask_if_running<O: Operation>(&self, params: &O) -> Result<Option<O::Reply>> {
        // These are the commands that someone runs when the daemon is stuck.
        let patience = if O::NAME == Stop::NAME { STOP_WAIT } else { SHORT_WAIT };
        self.runtime()?.block_on(self.client()?.ask_if_running(params, patience))
    }

    /// Prints `value` as JSON, or else its `text`.
    pub fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<Exit> {
        if self.json { output::json(value) } else { output::line(&text(value)) }.map(|()| 0)
    }

    pub fn finish(self) {
        if let (Some(daemon), Some(runtime)) = (self.stand_in.get(), self.runtime.get()) {
            runtime.block_on(daemon.wind_up());
        }
        // The process is about to exit, which frees everything at once.
        std::mem::forget(self);
    }
}

fn reach_daemon(places: &Places, config: Option<&Path>) -> Result<UnixStream, Unreachable> {
    if let Some(stream) = socket::connect(&places.socket)? {
        return Ok(stream);
    }
    let env = Env::current();
    let inputs = Inputs::new(&env);
    let manager = service::manager(&inputs);
    if service::owns_socket(&*manager, places) {
        let error = Error::failed(format!(
            "{} owns {}, and is not listening on it",
            manager.name(),
            places.socket.display()
        ));
        return Err(Unreachable::Failed(
            error.hint("run `mcpx service start`; if that does not help, `mcpx doctor`"),
        ));
    }
    if service::homebrew::serves(&*manager, places) && manager.start_homebrew_service().is_ok() {
        return Err(Unreachable::Failed(Error::new(Kind::Busy, "`brew services` is starting the daemon")));
    }
    let mut daemon = Command::new(program::stable_path(&inputs).map_err(Unreachable::Failed)?);
    daemon.envs(config.map(|path| ("MCPX_CONFIG", path)));
    socket::start(places, daemon)
}

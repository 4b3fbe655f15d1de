//! One run of a command: who is calling, and the way to the daemon.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use tokio::runtime::Runtime;

use super::{Exit, Options, output};
use crate::api::socket::{self, Unreachable};
use crate::api::{Caller, Client, Connection, Operation};
use crate::config::paths::Places;
use crate::config::{Config, Inputs};
use crate::daemon::Daemon;
use crate::error::{Error, Kind, Result};

pub struct Invocation {
    pub json: bool,
    pub caller: Caller,
    pub places: Places,
    no_daemon: bool,
    runtime: OnceCell<Arc<Runtime>>,
    /// The daemon's code in this process, where the daemon itself is out of reach.
    stand_in: Arc<OnceLock<Daemon>>,
}

impl Invocation {
    pub fn new(Options { json, config, no_daemon }: Options) -> Result<Self> {
        let caller = Caller::this_process(config)?;
        let places = Places::locate(&Inputs::new(&caller.env), &caller.cwd)?;
        Ok(Self { json, caller, places, no_daemon, runtime: OnceCell::new(), stand_in: Arc::default() })
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::new(&self.caller.env)
    }

    /// The config as the daemon would read it for this caller.
    pub fn config(&self) -> Result<Config> {
        Config::load(&self.inputs(), &self.caller.cwd, self.caller.explicit_config().as_deref())
    }

    pub fn runtime(&self) -> Result<&Arc<Runtime>> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Error::failed(format!("cannot start: {cause}")))?;
        Ok(self.runtime.get_or_init(|| Arc::new(runtime)))
    }

    /// A client that starts the daemon if none runs.
    pub fn client(&self) -> Result<Client> {
        let (places, no_daemon, stand_in) = (self.places.clone(), self.no_daemon, self.stand_in.clone());
        let connect = move || {
            let cause = match stand_in.get() {
                Some(daemon) => return Ok(daemon.connect_in_process()),
                None if no_daemon => "leave out --no-daemon to keep it".to_owned(),
                None => match socket::connect_or_start(&places) {
                    Ok(stream) => return verified(stream, &places.socket),
                    Err(Unreachable::Failed(error)) => return Err(error),
                    Err(Unreachable::Forbidden(error)) => {
                        format!("{}; let mcpx reach its socket, outside any sandbox", error.message)
                    }
                },
            };
            output::warn(&format!("servers will keep no state after this command: {cause}"));
            Ok(stand_in.get_or_init(|| Daemon::new(&places.state, false)).connect_in_process())
        };
        Client::new(&self.caller, Box::new(connect), output::notice)
    }

    pub fn ask<O: Operation>(&self, params: &O) -> Result<O::Reply> {
        self.runtime()?.block_on(self.client()?.ask(params))
    }

    /// Asks the daemon only if it is running, and never causes it to start.
    pub fn ask_if_running<O: Operation>(&self, params: &O) -> Result<Option<O::Reply>> {
        let path = self.places.socket.clone();
        let connect = move || {
            let stream = if socket::is_announced(&path) { socket::connect(&path)? } else { None };
            verified(stream.ok_or_else(|| Error::new(Kind::Stopping, "no daemon is running"))?, &path)
        };
        match self
            .runtime()?
            .block_on(Client::new(&self.caller, Box::new(connect), output::notice)?.ask(params))
        {
            Err(error) if error.kind == Kind::Stopping => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Prints `value` as JSON, or else its `text`.
    pub fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<Exit> {
        if self.json { output::json(value) } else { output::line(&text(value)) }.map(|()| 0)
    }

    pub fn finish(self) {
        if let (Some(daemon), Some(runtime)) = (self.stand_in.get(), self.runtime.get()) {
            runtime.block_on(daemon.end_servers());
        }
        // The process is about to exit, which frees everything at once.
        std::mem::forget(self);
    }
}

fn verified(stream: std::os::unix::net::UnixStream, path: &Path) -> Result<Box<dyn Connection>> {
    Ok(Box::new(socket::adopt(stream).map_err(|cause| Error::file("use", path, cause))?))
}

//! The parts of running a command that differ between `mcpx` and `mcpxd`.

use std::os::unix::net::UnixStream;
use std::path::Path;

use tokio::runtime::Runtime;

use super::Invocation;
use crate::api::Transport;
use crate::api::questions::{Answers, Awaiting};
use crate::api::socket::{self, Unreachable};
use crate::config::paths::DaemonPaths;
use crate::config::{Env, Inputs};
use crate::error::{Error, Kind, Result};
use crate::process::ProcessSpec;
use crate::service;
use crate::service::program::stable_path;

/// Returns the answers, or `None` to leave the questions waiting in the daemon.
pub type QuestionHandler = fn(Awaiting) -> Option<Answers>;

/// A compiled jq filter. It takes a JSON text, and returns each of its outputs as JSON.
pub type JqFilter = Box<dyn Fn(&str) -> Result<Vec<String>>>;

/// `mcpx` and `mcpxd` each have their own implementation. That keeps the client for remote daemons,
/// the daemon's own code, jq and the schema validator for forms out of `mcpx`.
pub trait Executable {
    fn transport(&self, invocation: &Invocation) -> Transport;

    /// Returns the function that asks the user a server's questions.
    fn question_handler(&self) -> QuestionHandler;

    fn compile_jq(&self, code: &str) -> Result<JqFilter>;

    /// Whether the daemon's code runs in this process, for this command only.
    fn is_in_process(&self) -> bool {
        false
    }

    /// Stops any servers that this process has started.
    fn shut_down(&self, _runtime: &Runtime) {}
}

/// Connects to the local socket. If nothing listens and no service manager owns it, starts a daemon.
pub fn connect_or_start(places: &DaemonPaths, config: Option<&Path>) -> Result<UnixStream, Unreachable> {
    if let Some(stream) = socket::connect(&places.socket)? {
        return Ok(stream);
    }
    let env = Env::current();
    let inputs = Inputs::new(&env);
    let manager = service::manager(&inputs);
    if service::owns_socket(&*manager, places) {
        let message =
            format!("{} owns {}, and is not listening on it", manager.name(), places.socket.display());
        let hint = "run `mcpx service start`; if that does not help, `mcpx doctor`";
        return Err(Unreachable::Failed(Error::failed(message).hint(hint)));
    }
    if service::homebrew::serves(&*manager, places) && manager.start_homebrew_service().is_ok() {
        // The client retries after a `Busy` error.
        return Err(Unreachable::Failed(Error::new(Kind::Busy, "`brew services` is starting the daemon")));
    }
    let mut daemon = ProcessSpec::inheriting_env(stable_path(&inputs).map_err(Unreachable::Failed)?);
    // The daemon outlives this command, and lends its variables to callers that bring none.
    daemon = daemon
        .env_remove(crate::api::READ_ONLY)
        .env_remove(crate::api::tape::RECORD)
        .env_remove("TRACEPARENT");
    if let Some(path) = config {
        daemon = daemon.env("MCPX_CONFIG", path);
    }
    socket::start(places, daemon)
}

//! The service managers, systemd and launchd: installing the daemon under one, being run by one,
//! and the log.
//!
//! Only ever the user's own manager, and never through sudo. A file that mcpx did not write, or
//! that was edited since, is not changed. With no manager, the daemon works all the same.

pub mod activation;
pub mod entry;
pub mod homebrew;
pub mod installer;
mod launchd;
pub mod logging;
pub mod logs;
pub mod program;
mod systemd;
mod systemd_state;
pub mod unit_file;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Serialize;

use self::homebrew::HomebrewState;
use crate::config::Inputs;
use crate::config::paths::Places;
use crate::display::one_line;
use crate::error::{Error, Kind, Result};

pub trait Manager {
    fn name(&self) -> &'static str;

    /// Whether this user has one running.
    fn is_running(&self) -> bool;

    /// Where `install` puts its files.
    fn paths(&self) -> Vec<PathBuf>;

    /// The text for each of `paths`.
    fn render(&self, plan: &Plan) -> Result<Vec<String>>;

    /// What is installed, by anyone, read from its files. The manager is not asked.
    fn installed(&self) -> Option<Installed>;

    fn perform(&self, action: Action) -> Result<()>;

    /// What `brew services` has installed, read from its file.
    fn homebrew_service(&self) -> Option<Installed>;

    /// Starts that service, unless it is running.
    fn start_homebrew_service(&self) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Read the files again.
    Reload,
    /// Listen from every login.
    Enable,
    Disable,
    /// Listen now.
    Start,
    /// Stop listening, and stop the daemon.
    Stop,
}

/// What the installed daemon is to be.
pub struct Plan<'a> {
    pub program: PathBuf,
    pub places: &'a Places,
    /// The installer's variables that move mcpx's files, which a manager would not have.
    pub environment: Vec<(&'static str, String)>,
}

impl<'a> Plan<'a> {
    pub fn new(inputs: &Inputs, places: &'a Places) -> Result<Self> {
        let passed = |name| Some((name, inputs.non_empty(name)?.to_owned()));
        let state = inputs
            .non_empty("MCPX_STATE_DIR")
            .map(|_| ("MCPX_STATE_DIR", places.state.display().to_string()));
        let environment =
            [state, passed("XDG_CONFIG_HOME"), passed("XDG_STATE_HOME")].into_iter().flatten().collect();
        Ok(Self { program: program::stable_path(inputs)?, places, environment })
    }
}

pub struct Installed {
    pub files: Vec<PathBuf>,
    pub socket: Option<PathBuf>,
    pub program: Option<PathBuf>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub installed: bool,
    pub masked: bool,
    pub enabled: bool,
    /// The files have changed since the manager read them.
    pub needs_reload: bool,
    pub socket: Activity,
    pub daemon: Activity,
    /// The manager's words for the last failure.
    pub failure: Option<String>,
    pub pid: Option<u32>,
    /// A drop-in file that changes the socket unit.
    pub socket_override: Option<PathBuf>,
    pub listens_on: Option<PathBuf>,
    pub program: Option<PathBuf>,
    /// The manager would stop the daemon if the kernel killed one of its servers.
    #[serde(skip)]
    pub stops_on_oom: bool,
    pub homebrew: Option<HomebrewState>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Active,
    #[default]
    Inactive,
    Failed,
}

/// This platform's manager, or the one that `MCPX_SERVICE_MANAGER` names.
pub fn manager<'a>(inputs: &'a Inputs<'a>) -> Box<dyn Manager + 'a> {
    if uses_launchd(inputs) {
        Box::new(launchd::Launchd { inputs })
    } else {
        Box::new(systemd::Systemd { inputs })
    }
}

fn uses_launchd(inputs: &Inputs) -> bool {
    match inputs.non_empty("MCPX_SERVICE_MANAGER") {
        Some(name) => name == "launchd",
        None => cfg!(target_os = "macos"),
    }
}

/// Asks the service manager for the state of the socket and the daemon.
///
/// This is not a method of `Manager`, because `mcpx` uses that trait and must not link D-Bus.
pub async fn query_state(inputs: &Inputs<'_>) -> Result<State> {
    if uses_launchd(inputs) {
        launchd::Launchd { inputs }.query_state()
    } else {
        systemd_state::query(systemd::Systemd { inputs }.homebrew_service()).await
    }
}

/// Whether this socket is a manager's to listen on, and so nobody else's.
pub fn owns_socket(manager: &dyn Manager, places: &Places) -> bool {
    manager.installed().is_some_and(|installed| installed.socket.as_ref() == Some(&places.socket))
        && manager.is_running()
}

/// Runs one of the manager's own commands, and gives its stdout.
fn control(command: &mut Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| Error::new(Kind::MissingProgram, format!("cannot run `{shown}`: {cause}")))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(Error::failed(format!(
            "`{shown}` failed: {}",
            one_line(&String::from_utf8_lossy(&output.stderr))
        ))
        .hint("run `mcpx doctor`"))
    }
}

//! Installs and runs the daemon under systemd or launchd, and writes and reads the daemon's log.
//!
//! mcpx uses only the user's own service manager, and never sudo. It does not change a file that
//! someone else has written or edited. The daemon also works without any service manager.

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
use std::process::Stdio;

use serde::Serialize;

use self::homebrew::HomebrewState;
use crate::config::Inputs;
use crate::config::paths::DaemonPaths;
use crate::display::one_line;
use crate::error::{Error, Kind, Result};
use crate::process::ProcessSpec;

pub trait Manager {
    fn name(&self) -> &'static str;

    /// Whether this service manager is running for this user.
    fn is_running(&self) -> bool;

    /// Returns the paths of the files that `install` writes.
    fn paths(&self) -> Vec<PathBuf>;

    /// Returns the text of each file in `paths`, in the same order.
    fn render(&self, plan: &Plan) -> Result<Vec<String>>;

    /// Reads the installed files, whoever wrote them. This does not ask the manager for their state.
    fn installed(&self) -> Option<Installed>;

    fn perform(&self, action: Action) -> Result<()>;

    /// Reads the file that `brew services` has installed.
    fn homebrew_service(&self) -> Option<Installed>;

    /// Starts Homebrew's service, unless it is running.
    fn start_homebrew_service(&self) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Read the files again.
    Reload,
    /// Listen on the socket after every login.
    Enable,
    Disable,
    /// Listen now.
    Start,
    /// Stop listening, and stop the daemon.
    Stop,
}

/// The values that go into the unit files.
pub struct Plan<'a> {
    pub program: PathBuf,
    pub places: &'a DaemonPaths,
    /// The user's variables that change where mcpx keeps its files. A manager does not have them.
    pub environment: Vec<(&'static str, String)>,
}

impl<'a> Plan<'a> {
    pub fn new(inputs: &Inputs, places: &'a DaemonPaths) -> Result<Self> {
        let mut environment = Vec::new();
        if inputs.non_empty("MCPX_STATE_DIR").is_some() {
            environment.push(("MCPX_STATE_DIR", places.state.display().to_string()));
        }
        for name in ["XDG_CONFIG_HOME", "XDG_STATE_HOME"] {
            if let Some(value) = inputs.non_empty(name) {
                environment.push((name, value.to_owned()));
            }
        }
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
    /// The manager's description of the last failure.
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

/// Returns this platform's manager, or the one that `MCPX_SERVICE_MANAGER` names.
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

/// Whether the manager is set up to listen on this socket. If so, no other process may bind it.
pub fn owns_socket(manager: &dyn Manager, places: &DaemonPaths) -> bool {
    manager.installed().is_some_and(|installed| installed.socket.as_ref() == Some(&places.socket))
        && manager.is_running()
}

/// Runs `systemctl` or `launchctl`, and returns its stdout.
fn run_command(spec: &ProcessSpec) -> Result<String> {
    let mut command = spec.to_command();
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| Error::new(Kind::MissingProgram, format!("cannot run `{shown}`: {cause}")))?;
    if !output.status.success() {
        let stderr = one_line(&String::from_utf8_lossy(&output.stderr));
        return Err(Error::failed(format!("`{shown}` failed: {stderr}")).hint("run `mcpx doctor`"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

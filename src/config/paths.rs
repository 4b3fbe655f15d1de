//! Where mcpx keeps its files.
//!
//! The daemon computes these paths for each caller, from that caller's variables. The `xdg` crate reads only
//! this process's variables, so it is used only for paths that do not depend on a caller.

use std::path::{Path, PathBuf};

use super::endpoint::Address;
use super::{Inputs, mcp_json};
use crate::error::{Error, Result};

/// A project's config files that only mcpx reads, in order of precedence.
pub const OWN_FILES: [&str; 3] = [".config/mcpx/config.json", ".mcpx.json", ".mcpx/config.json"];
/// All the config files that mcpx looks for in a project's directory.
pub const PROJECT_FILES: [&str; 4] = [OWN_FILES[0], OWN_FILES[1], OWN_FILES[2], mcp_json::NAME];

/// The caller's `HOME`, or else the home directory of the account.
pub fn home(inputs: &Inputs) -> PathBuf {
    let account = || std::env::home_dir().unwrap_or_else(|| "/".into());
    inputs.non_empty("HOME").map_or_else(account, PathBuf::from)
}

/// The home directory with its symlinks resolved, so that it can be compared with a caller's directory.
pub fn real_home(inputs: &Inputs) -> PathBuf {
    let home = home(inputs);
    inputs.real_dir(&home).unwrap_or(home)
}

fn xdg_dir(inputs: &Inputs, variable: &str, under_home: &str) -> PathBuf {
    let declared = inputs.var(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    declared.unwrap_or_else(|| home(inputs).join(under_home))
}

pub fn config_home(inputs: &Inputs) -> PathBuf {
    xdg_dir(inputs, "XDG_CONFIG_HOME", ".config")
}

pub fn user_config(inputs: &Inputs) -> PathBuf {
    config_home(inputs).join("mcpx/config.json")
}

pub fn system_config(inputs: &Inputs) -> PathBuf {
    inputs.non_empty("MCPX_SYSTEM_CONFIG").unwrap_or("/etc/mcpx/config.json").into()
}

/// The state directory of a caller in `cwd`.
pub fn state_dir(inputs: &Inputs, cwd: &Path) -> PathBuf {
    match inputs.non_empty("MCPX_STATE_DIR") {
        Some(dir) => cwd.join(dir),
        None => xdg_dir(inputs, "XDG_STATE_HOME", ".local/state").join("mcpx"),
    }
}

/// This process's own state directory and socket.
#[derive(Debug, Clone)]
pub struct DaemonPaths {
    pub state: PathBuf,
    pub socket: PathBuf,
    /// Whether the socket's directory is mcpx's own, rather than one that the user pointed at.
    pub owns_socket_dir: bool,
    /// Whether a variable has moved the socket from its usual place.
    pub is_moved: bool,
    /// The URL of the daemon, if commands go to one over TCP, ssh or iroh.
    pub remote: Option<url::Url>,
}

impl DaemonPaths {
    pub fn locate(inputs: &Inputs, cwd: &Path) -> Result<Self> {
        let state = state_dir(inputs, cwd);
        let invalid = |cause| Error::usage(format!("MCPX_DAEMON_ENDPOINT: {cause}"));
        let address =
            inputs.non_empty("MCPX_DAEMON_ENDPOINT").map(|text| Address::parse(text, cwd).map_err(invalid));
        let (endpoint, remote) = match address.transpose()? {
            Some(Address::Socket(path)) => (Some(path), None),
            Some(Address::Remote(url)) => (None, Some(url)),
            None => (None, None),
        };
        let has_own_state = inputs.non_empty("MCPX_STATE_DIR").is_some();
        let runtime = if has_own_state { None } else { runtime_dir() };
        let usual = runtime.map_or_else(|| state.clone(), |dir| dir.join("mcpx")).join("daemon.sock");
        // A harness's plugin passes the usual socket to every command. That must not count as moving it.
        let endpoint = endpoint.filter(|path| *path != usual);
        let owns_socket_dir = endpoint.is_none();
        let is_moved = endpoint.is_some() || has_own_state;
        Ok(Self { state, socket: endpoint.unwrap_or(usual), owns_socket_dir, is_moved, remote })
    }

    pub fn socket_dir(&self) -> &Path {
        self.socket.parent().unwrap_or(Path::new("/"))
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("daemon.log")
    }
}

/// Falls back to `/run/user/UID`, because some harnesses remove `XDG_RUNTIME_DIR` and their commands must
/// still reach the same daemon.
pub fn runtime_dir() -> Option<PathBuf> {
    if cfg!(target_os = "macos") {
        // The launchd agent and a shell must use the same socket, and only the shell might have the variable.
        return None;
    }
    let conventional = || PathBuf::from(format!("/run/user/{}", rustix::process::getuid().as_raw()));
    let declared = xdg::BaseDirectories::new().runtime_dir.filter(|dir| dir.is_dir());
    declared.or_else(|| Some(conventional()).filter(|dir| dir.is_dir()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Env;

    #[test]
    fn naming_the_usual_socket_does_not_move_it() {
        let locate = |endpoint: String| {
            let mut env = Env::default();
            env.extend([("HOME", "/home/me".to_owned()), ("MCPX_DAEMON_ENDPOINT", endpoint)]);
            DaemonPaths::locate(&Inputs::new(&env), Path::new("/")).unwrap()
        };
        let usual = locate(format!("unix:{}", locate(String::new()).socket.display()));
        let other = locate("unix:/other.sock".into());
        assert_eq!(
            [usual, other].map(|at| (at.is_moved, at.owns_socket_dir)),
            [(false, true), (true, false)]
        );
    }
}

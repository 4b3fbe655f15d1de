//! The service that `brew services start mcpx` installs.
//!
//! Homebrew cannot give the manager a unix socket to hold. So this daemon binds its own, and a
//! command that finds nothing listening asks the manager to start it.

use std::path::PathBuf;

use serde::Serialize;

use super::{Activity, Manager};
use crate::config::paths::DaemonPaths;

/// The state of Homebrew's service, as the service manager reports it.
#[derive(Debug, Serialize)]
pub struct HomebrewState {
    pub file: PathBuf,
    pub daemon: Activity,
    pub pid: Option<u32>,
    /// The manager's description of the last failure.
    pub failure: Option<String>,
}

/// Whether the service is installed and would listen on this socket. Its program must exist too,
/// because `brew uninstall` leaves the service's file behind.
pub fn serves(manager: &dyn Manager, places: &DaemonPaths) -> bool {
    manager.homebrew_service().is_some_and(|service| {
        service.socket.as_ref() == Some(&places.socket)
            && service.program.is_some_and(|program| program.exists())
    })
}

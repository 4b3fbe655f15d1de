//! The types with which each harness describes what to install.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::piece::Piece;
use crate::config::clients::{Client, Duplicate};
use crate::config::{Inputs, paths};

/// The warning that is shown after an install with `--unsandboxed`.
pub const UNSANDBOXED_WARNING: &str = "The mcpx command now runs outside the sandbox. mcpx can run any program, so through it the agent can \
                       run anything as you, with your files and the network. `mcpx harness uninstall` with --unsandboxed undoes this.";

pub struct Harness {
    /// The harness's name on mcpx's command line, which is also the name of its program.
    pub name: &'static str,
    /// The client whose files hold the harness's own servers.
    pub client: Client,
    /// The piece that keeps the harness from starting one of those servers.
    pub off_switch: fn(&Target, &Duplicate) -> Piece,
    pub pieces: fn(&Target) -> Vec<Piece>,
    /// What the user should know after an install.
    pub advice: fn(&Target) -> Vec<&'static str>,
}

/// The pieces that are installed only on request.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    pub mcp: bool,
    pub unsandboxed: bool,
}

/// Where a harness is being installed, and how.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub inputs: &'a Inputs<'a>,
    pub cwd: &'a Path,
    /// The top of the project, or `None` for the user's own files.
    pub project: Option<&'a Path>,
    /// The command that runs mcpx. The user's files get a path that survives upgrades, and a project's files
    /// get just `mcpx`.
    pub program: &'a str,
    pub extras: Extras,
}

impl Target<'_> {
    pub fn home(&self) -> PathBuf {
        paths::home(self.inputs)
    }

    /// The directory that a variable names, if it is set.
    pub fn dir(&self, variable: &str) -> Option<PathBuf> {
        self.inputs.non_empty(variable).map(|dir| self.cwd.join(dir))
    }
}

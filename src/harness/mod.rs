//! Puts mcpx inside coding agents. A harness is one file, which lists the pieces that it wants in place.
//!
//! Nothing is written unless every file can be read. What is not as mcpx wrote it is the user's, and
//! stays. A piece that two installs share goes with the last of them.

mod claude;
mod codex;
mod drafts;
#[cfg(test)]
mod fuzz;
pub mod hook;
pub mod installer;
mod json;
mod opencode;
mod piece;
mod record;
mod section;
mod toml;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::piece::{Piece, Role};
use crate::config::Inputs;

pub const ALL: &[Harness] = &[claude::HARNESS, codex::HARNESS, opencode::HARNESS];

/// The advice that goes with `--unsandboxed`.
const WAY_OUT: &str = "The mcpx command now runs outside the sandbox. mcpx can run any program, so through it the agent can \
                       run anything as you, with your files and the network. `mcpx harness uninstall` with --unsandboxed undoes this.";

pub struct Harness {
    /// On the command line, and of its program.
    pub name: &'static str,
    pub pieces: fn(&Site) -> Vec<Piece>,
    /// What the user should know after an install.
    pub advice: fn(&Site) -> Vec<&'static str>,
}

/// What is installed only on request.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    pub mcp: bool,
    pub unsandboxed: bool,
}

/// Where a harness is being installed, and how.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub inputs: &'a Inputs<'a>,
    pub cwd: &'a Path,
    /// The top of the project, or `None` for the user's own files.
    pub project: Option<&'a Path>,
    /// How to run mcpx: a path that survives upgrades, or in a project's files, the bare name.
    pub program: &'a str,
    pub extras: Extras,
}

impl Site<'_> {
    pub fn home(&self) -> PathBuf {
        crate::config::paths::home(self.inputs)
    }

    /// The directory that a variable names, if it is set.
    pub fn dir(&self, variable: &str) -> Option<PathBuf> {
        self.inputs.non_empty(variable).map(|dir| self.cwd.join(dir))
    }
}

//! The installer's inputs, options and report.

use std::path::PathBuf;

use serde::Serialize;

use super::origin::Origin;
use super::variables::Variable;
use crate::config::edit::Target;
use crate::config::{Inputs, Span};
use crate::error::{Error, Kind};

pub struct Installer<'a> {
    pub inputs: Inputs<'a>,
    pub root: PathBuf,
    pub state: &'a std::path::Path,
    /// The config file to which remote servers are added.
    pub config: Target,
    pub runtime: &'a tokio::runtime::Runtime,
    /// The time limit for one request to a registry.
    pub timeout: Span,
    /// Called if another command has to finish first.
    pub on_wait: fn(),
}

#[derive(Clone, Copy)]
pub struct Choices {
    /// Whether to discard local edits.
    pub force: bool,
    /// Whether to go ahead despite the concerns in the report.
    pub accept: bool,
    pub dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Installed,
    Upgraded,
    Current,
}

#[derive(Serialize)]
pub struct Report {
    pub id: String,
    pub status: Change,
    /// `module` or `server`.
    pub kind: &'static str,
    pub origin: Origin,
    pub version: Option<String>,
    pub previous: Option<String>,
    /// The module's folder, or the config file.
    pub path: String,
    pub runs: String,
    pub variables: Vec<Variable>,
    pub concerns: Vec<String>,
    pub notes: Vec<String>,
}

/// The error for a change that would destroy the user's own files or edits.
pub(super) fn needs_force(id: &str, path: &str, what: &str, names: &[String]) -> Error {
    Error::new(Kind::Unconfirmed, format!("{id} has {what} at {path}: {}", short_list(names)))
        .hint("keep a copy of what you need, then add --force")
}

pub(super) fn short_list(names: &[String]) -> String {
    crate::display::clip(&names.join(", "), 400)
}

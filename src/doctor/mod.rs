//! Answers "why does it not work?", one subject to a file.
//!
//! Every finding that is not fine comes with the command that mends it. No server is started, unless
//! they are probed; an adapter's program is only asked for its version.

mod access;
mod adapters;
mod binaries;
mod config;
mod harness;
mod homebrew;
mod modules;
mod network;
mod privacy;
mod servers;
mod state;
mod unit;

use serde::Serialize;

use crate::api::Caller;
use crate::api::operations::{Daemon, Namespace};
use crate::config::paths::Places;
use crate::config::{Config, Inputs};
use crate::display::quoted;
use crate::error::{Error, Result};
use crate::service::{Manager, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    /// Worth knowing, and not a fault.
    Info,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, severity: Severity::Ok, message: message.into(), suggestion: None, server: None }
    }

    fn new(
        severity: Severity,
        check: &'static str,
        message: impl Into<String>,
        suggestion: impl Into<String>,
    ) -> Self {
        Self { severity, suggestion: Some(suggestion.into()), ..Self::ok(check, message) }
    }

    fn of(check: &'static str, error: &Error, otherwise: impl Into<String>) -> Self {
        Self::new(
            Severity::Error,
            check,
            &error.message,
            error.hint.clone().unwrap_or_else(|| otherwise.into()),
        )
    }
}

/// What is examined.
pub struct Installation<'a> {
    pub caller: &'a Caller,
    pub inputs: &'a Inputs<'a>,
    pub places: &'a Places,
    pub config: Result<Config>,
    pub manager: &'a dyn Manager,
    pub runtime: &'a tokio::runtime::Runtime,
    /// What the manager says, if one is running.
    pub state: Option<Result<State>>,
    /// What the daemon says, if one is running.
    pub daemon: Result<Option<Daemon>>,
    /// The outcome of starting each server, if that was asked for.
    pub probe: Option<Result<Vec<Namespace>>>,
}

impl Installation<'_> {
    /// The manager's state, if it has units for mcpx.
    fn units(&self) -> Option<&State> {
        self.state.as_ref()?.as_ref().ok().filter(|state| state.installed)
    }
}

pub fn examine(installation: &Installation) -> Vec<Finding> {
    [
        unit::check,
        homebrew::check,
        privacy::check,
        access::check,
        state::check,
        network::check,
        binaries::check,
        config::check,
        servers::check,
        adapters::check,
        modules::check,
        harness::check,
    ]
    .iter()
    .flat_map(|check| check(installation))
    .collect()
}

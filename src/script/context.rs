//! What a command supplies in order to run or check scripts.

use std::path::Path;
use std::sync::Arc;

use super::host::Ask;
use crate::api::operations::Globals;
use crate::api::script::Choices;
use crate::api::{Caller, Client};

/// The caller for whom a script runs, the connection to the daemon, and the settings.
pub struct Context<'a> {
    pub runtime: &'a Arc<tokio::runtime::Runtime>,
    pub client: Client,
    pub caller: &'a Caller,
    pub state: &'a Path,
    pub globals: Globals,
    pub typecheck: bool,
    pub(super) ask: Ask,
}

impl<'a> Context<'a> {
    /// `settings` holds the caller's settings, from the daemon. `choices` overrides them for this script.
    pub fn new(
        runtime: &'a Arc<tokio::runtime::Runtime>,
        client: Client,
        caller: &'a Caller,
        state: &'a Path,
        settings: Globals,
        choices: Choices,
        ask: Ask,
    ) -> Self {
        let globals = Globals {
            timeout: choices.timeout.unwrap_or(settings.timeout),
            runtime: choices.runtime.unwrap_or(settings.runtime),
            permissions: choices.permissions.unwrap_or(settings.permissions),
            preflight: choices.preflight.unwrap_or(settings.preflight),
            log_level: choices.log_level.unwrap_or(settings.log_level),
            log_format: choices.log_format.or(settings.log_format),
            ..settings
        };
        Self { runtime, client, caller, state, globals, typecheck: choices.typecheck, ask }
    }
}

//! Finds the servers that a client still starts by itself, although mcpx has them too.

use std::path::Path;

use super::locations::{Location, Owner};
use super::plan::{Outcome, Plan};
use super::survey::ClientServers;
use crate::config::client::Client;
use crate::config::{Config, Inputs, settings};

pub struct Duplicate {
    /// Its name in the client.
    pub name: String,
    /// Its name in mcpx.
    pub server: String,
    pub place: Location,
}

impl Duplicate {
    /// Whether the client starts it only in this project.
    pub fn is_for_project(&self) -> bool {
        self.place.owner != Owner::User
    }
}

/// A server that mcpx only follows through `imports` does not count. Switched off in its client, it would be off
/// in mcpx too.
pub fn duplicates(inputs: &Inputs, cwd: &Path, config: &Config, client: Client) -> Vec<Duplicate> {
    let works_in_mcpx = |server: &str| {
        config.servers().find(|(_, entry)| entry.name == server).is_some_and(|(file, entry)| {
            file.client.is_none()
                && file.trust_error().is_none()
                && !config.options(file, entry).effective(&settings::DISABLED)
        })
    };
    let mut found = Vec::new();
    for source in ClientServers::of(inputs, cwd, config, &[client]).sources {
        // The plan is not carried out, so any path will do as its destination.
        let plan = Plan::new(inputs, std::slice::from_ref(&source), config.files.iter(), Ok(Path::new("")));
        for (step, (_, draft)) in plan.steps.into_iter().zip(&source.servers) {
            let is_on = draft.as_ref().is_ok_and(|draft| !draft.mcpx.contains_key("disabled"));
            if let Some(server) = step.server
                && step.outcome == Outcome::Present
                && is_on
                && works_in_mcpx(&server)
            {
                found.push(Duplicate { name: step.name, server, place: source.place.clone() });
            }
        }
    }
    found
}

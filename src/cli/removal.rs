//! The `remove` of `servers`, `adapter` and `api`.

use std::path::Path;

use serde_json::json;

use super::target::Which;
use super::{Exit, Invocation};
use crate::config::edit::Target;
use crate::config::entry::Entry;
use crate::config::{File, Level, files};
use crate::error::{Error, Kind, Result, nearest};

/// Remove a server
#[derive(clap::Args)]
pub struct Remove {
    /// Its name in the config
    name: String,
    #[command(flatten)]
    which: Which,
}

impl Remove {
    /// Of any kind, and even the entry that keeps its file from being read.
    pub fn any(self, invocation: &Invocation) -> Result<Exit> {
        let Err(unreadable) = invocation.config() else {
            return self.among(invocation, "server", |_, _| true);
        };
        let target = self.which.target(invocation);
        match target.remove_server(&invocation.inputs(), &invocation.places.state, &self.name) {
            Ok(()) => self.report(invocation, "server", &target.path),
            Err(_) => Err(unreadable),
        }
    }

    /// Removes it if it is of the kind that `noun` names.
    pub fn among(
        self,
        invocation: &Invocation,
        noun: &str,
        is_such: fn(&File, &Entry) -> bool,
    ) -> Result<Exit> {
        let config = invocation.config()?;
        let name = &self.name;
        let holders = || {
            config
                .files
                .iter()
                .filter(|file| file.entries.iter().any(|entry| entry.name == *name && is_such(file, entry)))
        };
        let is_meant = |file: &&File| match file.level {
            _ if file.client.is_some() => false,
            Level::Explicit => {
                file.is_an_adapter || Some(&file.path) == invocation.caller.explicit_config().as_ref()
            }
            level => level == if self.which.project { Level::Project } else { Level::User },
        };
        let Some(file) = holders().find(is_meant) else {
            return Err(match holders().next() {
                Some(file) => Error::new(
                    Kind::NotFound,
                    format!("{name} is defined in {}", file.path.display()),
                )
                .hint(match file.level {
                    _ if file.client.is_some() => {
                        "remove it in that client, or hide it with an entry of that name that is disabled"
                    }
                    Level::Project => "add --project",
                    Level::User => "leave out --project",
                    _ if files::is_from_nix(&file.path) => "remove it from services.mcpx.servers, and switch",
                    _ => "edit that file",
                }),
                None => Error::new(Kind::NotFound, format!("no {noun} named {name}")).suggest(
                    &nearest(
                        name,
                        config
                            .servers()
                            .filter(|(file, entry)| is_such(file, entry))
                            .map(|(_, entry)| entry.name.as_str()),
                    ),
                    "`mcpx config` lists them",
                ),
            });
        };
        if file.is_an_adapter {
            std::fs::remove_file(&file.path).map_err(|cause| Error::file("remove", &file.path, cause))?
        } else {
            Target::of(file).remove_server(&invocation.inputs(), &invocation.places.state, name)?
        }
        self.report(invocation, noun, &file.path)
    }

    fn report(&self, invocation: &Invocation, noun: &str, file: &Path) -> Result<Exit> {
        let name = &self.name;
        let file = file.display().to_string();
        invocation.show(&json!({noun.to_lowercase(): name, "file": file}), |_| {
            format!("removed {name} from {file}")
        })
    }
}

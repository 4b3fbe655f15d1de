//! The `remove` subcommand of `servers`, `adapter` and `api`.

use std::path::Path;

use serde_json::json;

use super::target::TargetFlags;
use super::{Exit, Invocation, duplicates};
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
    target_flags: TargetFlags,
}

impl Remove {
    /// Removes a server of any kind. This also works on an invalid entry that makes its file unreadable.
    pub fn remove_any(self, invocation: &Invocation) -> Result<Exit> {
        let Err(config_error) = invocation.config() else {
            return self.remove_of_kind(invocation, "server", |_, _| true);
        };
        let target = self.target_flags.target(invocation);
        match target.remove_server(&invocation.inputs(), &invocation.places.state, &self.name) {
            Ok(()) => self.report(invocation, "server", &target.path),
            Err(_) => Err(config_error),
        }
    }

    /// Removes the server only if `is_of_kind` accepts it. Messages call that kind `noun`.
    pub fn remove_of_kind(
        self,
        invocation: &Invocation,
        noun: &str,
        is_of_kind: fn(&File, &Entry) -> bool,
    ) -> Result<Exit> {
        let config = invocation.config()?;
        let name = &self.name;
        let defines_server =
            |file: &&File| file.entries.iter().any(|entry| entry.name == *name && is_of_kind(file, entry));
        let defining_files: Vec<_> = config.files.iter().filter(defines_server).collect();
        let Some(nearest_file) = defining_files.first() else {
            let servers = config.servers().filter(|(file, entry)| is_of_kind(file, entry));
            let similar = nearest(name, servers.map(|(_, entry)| entry.name.as_str()));
            return Err(Error::new(Kind::NotFound, format!("no {noun} named {name}"))
                .suggest(&similar, "`mcpx config` lists them"));
        };
        let Some(file) = defining_files.iter().find(|file| self.is_target(invocation, file)) else {
            let message = format!("{name} is defined in {}", nearest_file.path.display());
            return Err(Error::new(Kind::NotFound, message).hint(how_to_remove_from(nearest_file)));
        };
        if file.is_adapter {
            std::fs::remove_file(&file.path).map_err(|cause| Error::file("remove", &file.path, cause))?
        } else {
            Target::of(file).remove_server(&invocation.inputs(), &invocation.places.state, name)?
        }
        self.report(invocation, noun, &file.path)
    }

    /// Whether the command line selects this file for editing. Another client's file is never edited.
    fn is_target(&self, invocation: &Invocation, file: &File) -> bool {
        if file.client.is_some() {
            return false;
        }
        match file.level {
            Level::Explicit => {
                file.is_adapter || Some(&file.path) == invocation.caller.explicit_config().as_ref()
            }
            level if self.target_flags.project => level == Level::Project,
            level => level == Level::User,
        }
    }

    fn report(&self, invocation: &Invocation, noun: &str, file: &Path) -> Result<Exit> {
        let name = &self.name;
        duplicates::warn_if_taken_over(invocation, name);
        let file = file.display().to_string();
        invocation.show(&json!({noun.to_lowercase(): name, "file": file}), |_| {
            format!("removed {name} from {file}")
        })
    }
}

fn how_to_remove_from(file: &File) -> &'static str {
    if file.client.is_some() {
        return "remove it in that client, or hide it with an entry of that name that is disabled";
    }
    match file.level {
        Level::Project => "add --project",
        Level::User => "leave out --project",
        _ if files::is_from_nix(&file.path) => "remove it from services.mcpx.servers, and switch",
        _ => "edit that file",
    }
}

//! `mcpx servers enable` and `mcpx servers disable`.

use serde_json::json;

use super::list::all_entries;
use crate::cli::target::TargetFlags;
use crate::cli::{Exit, Invocation, duplicates};
use crate::config::edit::Target;
use crate::config::{Config, File, Level, files, mcp_json, settings};
use crate::error::{Error, Kind, Result, nearest};
use crate::launcher::MANIFEST;

#[derive(clap::Args)]
pub struct Switch {
    /// Its name in the config
    name: String,
    #[command(flatten)]
    target_flags: TargetFlags,
}

impl Switch {
    pub fn run(self, invocation: &Invocation, is_on: bool) -> Result<Exit> {
        let name = &self.name;
        let config = all_entries(invocation)?;
        let (file, was_on) = self.find(&config)?;
        let word = if is_on { "enabled" } else { "disabled" };
        if was_on == is_on {
            let document = json!({"server": name, "file": file.path, "enabled": is_on});
            return invocation.show(&document, |_| format!("{name} is already {word}"));
        }
        let target = self.target(invocation, file, is_on)?;
        target.set_enabled(&invocation.inputs(), &invocation.places.state, name, is_on)?;
        // A nearer file or a variable may overrule the edit, and removing a stub may uncover a disabled entry.
        if let Ok((file, is_now_on)) = self.find(&all_entries(invocation)?)
            && is_now_on != is_on
        {
            let message =
                format!("{} was edited, but {name} is still not {word} here", target.path.display());
            return Err(Error::config(message).hint(format!("see its entry in {}", file.path.display())));
        }
        if !is_on {
            duplicates::warn_if_taken_over(invocation, name);
        }
        let document = json!({"server": name, "file": target.path, "enabled": is_on});
        invocation.show(&document, |_| format!("{word} {name} in {}", target.path.display()))
    }

    /// The file whose entry counts here, and whether the server is enabled.
    fn find<'a>(&self, config: &'a Config) -> Result<(&'a File, bool)> {
        let Some((file, entry)) = config.servers().find(|(_, entry)| entry.name == self.name) else {
            let similar = nearest(&self.name, config.servers().map(|(_, entry)| entry.name.as_str()));
            return Err(Error::new(Kind::NotFound, format!("no server named {}", self.name))
                .suggest(&similar, "`mcpx servers list` lists them"));
        };
        Ok((file, !config.options(file, entry).effective(&settings::DISABLED)))
    }

    /// The entry's own file if mcpx may edit that. Otherwise a nearer one, in which a stub hides the entry.
    fn target(&self, invocation: &Invocation, file: &File, is_on: bool) -> Result<Target> {
        let is_editable = file.client.is_none()
            && file.level != Level::System
            && !file.is_adapter
            && !file.path.ends_with(MANIFEST)
            && !files::is_from_nix(&file.path);
        let is_project_file = file.level == Level::Project;
        if is_editable && (is_project_file || !self.target_flags.project) {
            // Other clients read `.mcp.json` too, so it is only ever edited to remove a `disabled`.
            if is_on || !mcp_json::is_at(&file.path) {
                return Ok(Target::of(file));
            }
        }
        if is_on {
            let hint = if is_editable { "leave out --project" } else { "switch it on there" };
            return Err(
                Error::config(format!("{} is disabled in {}", self.name, file.path.display())).hint(hint)
            );
        }
        Ok(TargetFlags { project: self.target_flags.project || is_project_file }.target(invocation))
    }
}

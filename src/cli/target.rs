//! The config file that a command edits.

use super::{Invocation, output};
use crate::config::edit::Target;

#[derive(clap::Args)]
pub struct Which {
    /// Edit the project's config, not the user's
    #[arg(long)]
    pub project: bool,
}

impl Which {
    pub fn target(&self, invocation: &Invocation) -> Target {
        match invocation.caller.explicit_config() {
            _ if self.project => Target::project(&invocation.inputs(), &invocation.caller.cwd),
            Some(path) => Target { path, project: None },
            None => Target::user(&invocation.inputs()),
        }
    }
}

/// Says what would keep a server that was just added from being used here.
pub fn warn_if_hidden(invocation: &Invocation, target: &Target, name: &str) {
    let Ok(config) = invocation.config() else { return };
    config.notices().iter().for_each(|warning| output::warn(warning));
    if let Some((nearer, _)) =
        config.servers().find(|(file, entry)| entry.name == name && file.path != target.path)
    {
        output::warn(&format!("here it is hidden by the {name} of {}", nearer.path.display()));
    }
}

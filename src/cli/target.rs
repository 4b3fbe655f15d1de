//! Chooses the config file that a command edits.

use super::{Invocation, output};
use crate::config::edit::Target;

#[derive(clap::Args)]
pub struct TargetFlags {
    /// Edit the project's config, not the user's
    #[arg(long)]
    pub project: bool,
}

impl TargetFlags {
    pub fn target(&self, invocation: &Invocation) -> Target {
        if self.project {
            return Target::project(&invocation.inputs(), &invocation.caller.cwd);
        }
        match invocation.caller.explicit_config() {
            Some(path) => Target { path, project: None },
            None => Target::user(&invocation.inputs()),
        }
    }
}

/// Warns if a server that was just added cannot be used here, for example because a nearer file hides it.
pub fn warn_if_hidden(invocation: &Invocation, target: &Target, name: &str) {
    let Ok(config) = invocation.config() else { return };
    output::warn_all(&config.notices());
    let hiding = config.servers().find(|(file, entry)| entry.name == name && file.path != target.path);
    if let Some((file, _)) = hiding {
        output::warn(&format!("here it is hidden by the {name} of {}", file.path.display()));
    }
}

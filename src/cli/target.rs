//! The flag that picks which config file a command edits.

use super::Invocation;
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

use serde_json::json;

use super::install::installer;
use crate::api::operations::ScriptGlobals;
use crate::cli::{Exit, Invocation};
use crate::display::printable;
use crate::error::Result;

/// Remove a module, or a server that `install` added
#[derive(clap::Args)]
pub struct Args {
    /// The module or server
    id: String,
    /// Also delete its .env, your own files and edits, or a module that you wrote
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let id = &self.id;
        let path = installer(invocation)?.uninstall(&self.id, self.force)?;
        // This request makes the daemon read the config again, and so stop the removed server's instances.
        let _ = invocation.send_if_running(&ScriptGlobals {});
        invocation.show(&json!({"id": id, "path": path}), |_| printable(&format!("removed {id} from {path}")))
    }
}

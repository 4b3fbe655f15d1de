use serde_json::json;

use crate::api::operations::Stop;
use crate::api::presence;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// Stop the daemon and its servers
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let stopped = invocation.send_if_running(&Stop {})?.is_some()
            || presence::stop_orphan(&invocation.places.socket);
        invocation
            .show(&json!({"stopped": stopped}), |_| if stopped { "stopped" } else { "not running" }.into())
    }
}

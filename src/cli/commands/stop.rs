use serde_json::json;

use crate::api::operations::{Stop, StopServer, StoppedServer};
use crate::api::presence;
use crate::cli::one_off::OneOff;
use crate::cli::{Exit, Invocation};
use crate::display::count;
use crate::error::Result;

/// Stop the daemon and its servers, or one server
#[derive(clap::Args)]
pub struct Args {
    /// Only this server; in a session, only your own instance of it
    #[arg(value_name = "NS", conflicts_with_all = ["url", "stdio"])]
    namespace: Option<String>,
    #[command(flatten)]
    one_off: OneOff,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if let Some(namespace) = self.one_off.apply(invocation)?.or(self.namespace) {
            return invocation.show(&invocation.send_or_run_here(&StopServer { namespace })?, text);
        }
        let stopped = invocation.send_if_running(&Stop {})?.is_some()
            || presence::stop_orphan(&invocation.places.socket);
        invocation
            .show(&json!({"stopped": stopped}), |_| if stopped { "stopped" } else { "not running" }.into())
    }
}

fn text(StoppedServer { instances, kept, .. }: &StoppedServer) -> String {
    match (instances, kept) {
        (0, 0) => "not running".into(),
        (_, 0) => format!("stopped {}", count(*instances, "instance")),
        _ => format!("stopped {}; left {kept} that others use", count(*instances, "instance")),
    }
}

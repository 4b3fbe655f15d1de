use crate::cli::{Exit, Invocation};
use crate::daemon::{self, Listener};
use crate::error::Result;
use crate::process;
use crate::service::{logging, manager};

/// Run the daemon in the foreground, or for a service manager
#[derive(clap::Args)]
pub struct Args {
    /// Started by another mcpx command, which passes the socket as stdin
    #[arg(long, hide = true)]
    detached: bool,
    /// Take the place of a daemon that started by itself
    #[arg(long)]
    replace: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let places = &invocation.places;
        let listener = Listener::take(places, &*manager(&invocation.inputs()), self.detached, self.replace)?;
        if self.detached {
            process::lift_inherited_restrictions();
        }
        let stderr_format = if self.detached { None } else { Some(invocation.daemon_log_format()) };
        logging::start(listener.is_supervised(), places.log(), stderr_format);
        invocation.runtime()?.block_on(daemon::run(listener, invocation.caller.clone(), places))?;
        Ok(0)
    }
}

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::{Exit, Invocation, output};
use crate::api::operations::{Daemon, Instance, Status};
use crate::catalog::text::count;
use crate::error::Result;

/// Show the daemon and its running servers, without starting it
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct Report<'a> {
    running: bool,
    socket: &'a Path,
    #[serde(flatten)]
    daemon: Option<Daemon>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let daemon = invocation.ask_if_running(&Status {})?;
        invocation.show(
            &Report { running: daemon.is_some(), socket: &invocation.places.socket, daemon },
            |report| {
                let socket = report.socket.display();
                let Some(Daemon { pid, version, uptime_ms, activated, instances }) = &report.daemon else {
                    return format!("not running; the next command starts it on {socket}");
                };
                let owner = if *activated { ", socket-activated" } else { "" };
                format!(
                    "mcpx {version}, pid {pid}, up {}, on {socket}{owner}\n{}",
                    age(*uptime_ms),
                    output::table(instances.iter().map(row))
                )
            },
        )
    }
}

fn row(instance: &Instance) -> [String; 6] {
    [
        instance.namespace.clone(),
        instance.state.clone(),
        instance.pid.map(|pid| format!("pid {pid}")).unwrap_or_default(),
        format!("up {}", age(instance.age_ms)),
        count(instance.calls as usize, "call"),
        output::printable(instance.protocol.as_deref().unwrap_or_default()),
    ]
}

fn age(ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(ms / 1000)).to_string()
}

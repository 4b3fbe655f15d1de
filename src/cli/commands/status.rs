use std::path::Path;

use serde::Serialize;

use crate::api::ANONYMOUS;
use crate::api::lines::age;
use crate::api::operations::{CallInFlight, Daemon, Explain, Explanation, Instance, Status, Variant};
use crate::cli::{Exit, Invocation};
use crate::display::{self, count, printable, visible};
use crate::error::Result;
use crate::process;

/// Show the daemon, its instances and the calls in flight, without starting it
#[derive(clap::Args)]
pub struct Args {
    /// Explain this server: its file, its directory, its catalog and its instances
    #[arg(value_name = "NS")]
    namespace: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    running: bool,
    /// `None` for a remote daemon.
    socket: Option<&'a Path>,
    #[serde(flatten)]
    daemon: Option<Daemon>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if let Some(namespace) = self.namespace {
            let mut explanation = invocation.send_or_run_here(&Explain { namespace })?;
            measure_memory(invocation, explanation.instances.iter_mut().map(|variant| &mut variant.instance));
            return invocation.show(&explanation, |explanation| printable(&explanation_text(explanation)));
        }
        let mut daemon = invocation.send_if_running(&Status {})?;
        if let Some(daemon) = &mut daemon {
            measure_memory(invocation, daemon.instances.iter_mut());
        }
        let socket = if invocation.is_remote() { None } else { Some(invocation.places.socket.as_path()) };
        invocation.show(&Report { running: daemon.is_some(), socket, daemon }, report_text)
    }
}

fn measure_memory<'a>(invocation: &Invocation, instances: impl Iterator<Item = &'a mut Instance>) {
    // The pids of a remote daemon's instances belong to another machine.
    if invocation.is_remote() {
        return;
    }
    let processes = std::cell::LazyCell::new(process::Table::read);
    for instance in instances {
        instance.memory_bytes = instance.pid.and_then(|pid| processes.memory_under(pid));
    }
}

fn report_text(report: &Report) -> String {
    let socket = report.socket.map_or("a socket of its own".into(), Path::to_string_lossy);
    let Some(Daemon {
        pid,
        version,
        uptime_ms,
        activated,
        instances,
        calls,
        url,
        listen_error,
        iroh_url,
        iroh_error,
        ..
    }) = &report.daemon
    else {
        return match report.socket {
            Some(_) => format!("not running; its socket is {socket}"),
            None => "the remote daemon is not running".into(),
        };
    };
    let mut heading = format!("mcpx {version}, pid {pid}, up {}, on {socket}", age(*uptime_ms));
    if *activated {
        heading += ", socket-activated";
    }
    if let Some(url) = url {
        heading += &format!(" and {url}");
    }
    if let Some(url) = iroh_url {
        heading += &format!("\nreachable at {url}");
    }
    if let Some(cause) = iroh_error {
        heading += &format!("\ndaemon.irohPeers: {cause}");
    }
    if let Some(cause) = listen_error {
        heading += &format!("\ndaemon.listen: {cause}");
    }
    let rows = display::table(instances.iter().map(|instance| row(instance, calls, String::new())));
    printable(&format!("{heading}\n{rows}{}", calls_text(calls)))
}

fn explanation_text(explanation: &Explanation) -> String {
    let Explanation { namespace, file, directory, scope, sharing, min, max, idle_timeout, calls, .. } =
        explanation;
    let mut lines = vec![format!("{namespace}: defined in {}", file.display())];
    if let Some(error) = &explanation.error {
        lines.push(format!("error: {error}"));
    }
    if let Some(directory) = directory {
        lines.push(format!("runs in {}", directory.display()));
    }
    lines.extend(explanation.sandbox.clone());
    lines
        .push(format!("scope {scope}, {sharing}, {min} to {max} instances, idle for at most {idle_timeout}"));
    lines.push(match explanation.catalog_age_ms {
        Some(ms) => format!("listed {} ago", age(ms)),
        None => "never listed".into(),
    });
    let rows =
        explanation.instances.iter().map(|variant| row(&variant.instance, calls, variant_note(variant)));
    lines.push(display::table(rows) + &calls_text(calls));
    lines.join("\n")
}

fn variant_note(variant: &Variant) -> String {
    if variant.yours {
        "yours".into()
    } else if variant.differs_in.is_empty() {
        String::new()
    } else {
        format!("differs in {}", variant.differs_in.join(", "))
    }
}

fn calls_text(calls: &[CallInFlight]) -> String {
    if calls.is_empty() {
        return String::new();
    }
    let row = |call: &CallInFlight| {
        [call.call.clone(), age(call.age_ms), call.state(), call.origin.description()]
            .map(|cell| visible(&cell))
    };
    format!("\n{} in flight:\n{}", count(calls.len(), "call"), display::table(calls.iter().map(row)))
}

fn row(instance: &Instance, calls: &[CallInFlight], note: String) -> [String; 11] {
    let key = &instance.key;
    let directory = instance.directory.as_ref().map(|dir| dir.display().to_string());
    let owner =
        instance.owner.as_ref().filter(|owner| !key.ends_with(*owner) && !owner.starts_with(ANONYMOUS));
    [
        instance.shown_name(),
        key.clone(),
        instance.shown_state(calls).to_owned(),
        instance.pid.map(|pid| format!("pid {pid}")).unwrap_or_default(),
        format!("up {}", age(instance.age_ms)),
        count(instance.calls as usize, "call"),
        instance.memory_bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20))).unwrap_or_default(),
        directory
            .filter(|dir| *key != format!("dir:{dir}"))
            .map(|dir| format!("in {dir}"))
            .unwrap_or_default(),
        owner.map(|owner| format!("last used by {owner}")).unwrap_or_default(),
        if instance.sandbox.is_some() { "sandboxed".into() } else { String::new() },
        note,
    ]
}

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::{Exit, Invocation, output};
use crate::api::ANONYMOUS;
use crate::api::operations::{Daemon, Explain, Explanation, Instance, Status, Variant};
use crate::display::{count, printable};
use crate::error::Result;
use crate::process;

/// Show the daemon and its instances, without starting it
#[derive(clap::Args)]
pub struct Args {
    /// Explain this server: its file, its directory, its catalog and its instances
    #[arg(value_name = "NS")]
    namespace: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    running: bool,
    /// A remote daemon has none here.
    socket: Option<&'a Path>,
    #[serde(flatten)]
    daemon: Option<Daemon>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if let Some(namespace) = self.namespace {
            let mut explanation = invocation.ask_or_run_here(&Explain { namespace })?;
            weigh(
                explanation
                    .instances
                    .iter_mut()
                    .map(|variant| &mut variant.instance)
                    .filter(|_| !invocation.is_remote()),
            );
            return invocation.show(&explanation, |explanation| printable(&explained(explanation)));
        }
        let mut daemon = invocation.ask_if_running(&Status {})?;
        // The pids of another machine mean nothing here.
        weigh(daemon.iter_mut().flat_map(|daemon| &mut daemon.instances).filter(|_| !invocation.is_remote()));
        invocation.show(
            &Report {
                running: daemon.is_some(),
                socket: Some(&*invocation.places.socket).filter(|_| !invocation.is_remote()),
                daemon,
            },
            |report| {
                let socket = report.socket.map_or("a socket of its own".into(), Path::to_string_lossy);
                let Some(Daemon { pid, version, uptime_ms, activated, instances, url, listen_error }) =
                    &report.daemon
                else {
                    return format!("not running; its socket is {socket}");
                };
                let owner = if *activated { ", socket-activated" } else { "" };
                let tcp = url
                    .iter()
                    .map(|url| format!(" and {url}"))
                    .chain(listen_error.iter().map(|cause| format!("\ndaemon.listen: {cause}")));
                let owner = owner.to_owned() + &tcp.collect::<String>();
                let rows = output::table(instances.iter().map(|instance| row(instance, String::new())));
                printable(&format!(
                    "mcpx {version}, pid {pid}, up {}, on {socket}{owner}\n{rows}",
                    age(*uptime_ms)
                ))
            },
        )
    }
}

fn weigh<'a>(instances: impl Iterator<Item = &'a mut Instance>) {
    let table = std::cell::LazyCell::new(process::Table::read);
    instances
        .for_each(|instance| instance.memory_bytes = instance.pid.and_then(|pid| table.memory_under(pid)));
}

fn explained(explanation: &Explanation) -> String {
    let Explanation { namespace, file, directory, scope, sharing, min, max, idle_timeout, .. } = explanation;
    let note = |Variant { yours, differs_in, .. }: &Variant| match differs_in.join(", ") {
        _ if *yours => "yours".to_owned(),
        parts if parts.is_empty() => parts,
        parts => format!("differs in {parts}"),
    };
    let lines = [
        Some(format!("{namespace}: defined in {}", file.display())),
        explanation.error.as_ref().map(|error| format!("error: {error}")),
        directory.as_ref().map(|dir| format!("runs in {}", dir.display())),
        Some(format!("scope {scope}, {sharing}, {min} to {max} instances, idle for at most {idle_timeout}")),
        Some(
            explanation.catalog_age_ms.map_or("never listed".into(), |ms| format!("listed {} ago", age(ms))),
        ),
        Some(output::table(
            explanation.instances.iter().map(|variant| row(&variant.instance, note(variant))),
        )),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn row(instance: &Instance, note: String) -> [String; 9] {
    let Instance { namespace, key, state, .. } = instance;
    let owner =
        instance.owner.as_ref().filter(|owner| !key.ends_with(*owner) && !owner.starts_with(ANONYMOUS));
    [
        namespace.clone(),
        key.clone(),
        state.clone(),
        instance.pid.map(|pid| format!("pid {pid}")).unwrap_or_default(),
        format!("up {}", age(instance.age_ms)),
        count(instance.calls as usize, "call"),
        instance.memory_bytes.map(|bytes| format!("{} MiB", bytes.div_ceil(1 << 20))).unwrap_or_default(),
        owner.map(|owner| format!("last used by {owner}")).unwrap_or_default(),
        note,
    ]
}

pub fn age(ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(ms / 1000)).to_string()
}

//! Checks whether an adapter's program still has the version that the adapter was written for.

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::probe::{Probe, version_in};
use crate::api::Caller;
use crate::config::entry::{Entry, Launch};
use crate::config::{Config, File, Level};
use crate::display::quoted;
use crate::error::Result;
use crate::resolve::{Servers, read_servers};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Current,
    Drifted,
    /// The adapter records no version.
    Unversioned,
    /// The adapter is untrusted or disabled, so its program was not run.
    Skipped,
    /// The program cannot be run.
    Broken,
}

#[derive(Serialize)]
pub struct Check {
    pub adapter: String,
    pub state: State,
    pub recorded: Option<String>,
    pub found: Option<String>,
    pub message: String,
    pub fix: Option<String>,
}

pub fn is_adapter(file: &File, entry: &Entry) -> bool {
    file.is_adapter || matches!(entry.launch, Launch::Program(_))
}

/// Returns a probe for the adapter's program, or the reason why the program cannot run. Returns `None` if the
/// adapter is disabled.
pub fn runnable(servers: &Servers, caller: &Caller, name: &str) -> Option<Result<Probe>> {
    let definition = match &servers.enabled().find(|server| server.name == name)?.definition {
        Ok(definition) => definition,
        Err(error) => return Some(Err(error.clone())),
    };
    let env = &definition.endpoint.command_line()?.env;
    let program = definition.program(&caller.env)?.map_err(|error| definition.redact_error(error));
    Some(program.map(|program| Probe::new(program, &caller.env, env)))
}

/// Checks the adapter with this name, or all adapters if there is no name.
pub async fn check(caller: &Caller, config: &Config, name: Option<&str>) -> Result<Vec<Check>> {
    let servers = read_servers(caller)?;
    let name = name.map(|name| servers.get(name).map_or(name, |server| &server.name));
    let chosen = config
        .servers()
        .filter(|(file, entry)| is_adapter(file, entry) && name.is_none_or(|name| entry.name == name));
    let checks = chosen.map(|(file, entry)| compare(file, entry, runnable(&servers, caller, &entry.name)));
    Ok(stream::iter(checks).buffered(8).collect().await)
}

async fn compare(file: &File, entry: &Entry, probe: Option<Result<Probe>>) -> Check {
    let adapter = if let Launch::Program(adapter) = &entry.launch { Some(adapter) } else { None };
    let recorded = adapter.and_then(|adapter| adapter.version.clone());
    let report = |state, found, message, fix| Check {
        adapter: entry.name.clone(),
        state,
        recorded: recorded.clone(),
        found,
        message,
        fix,
    };
    if let Some(error) = file.trust_error() {
        return report(State::Skipped, None, error.message, error.hint);
    }
    let (probe, adapter, version) = match (probe, adapter, &recorded) {
        (Some(Ok(probe)), Some(adapter), Some(version)) => (probe, adapter, version),
        (None, ..) => return report(State::Skipped, None, "it is disabled".into(), None),
        (Some(Err(error)), ..) => {
            let cause = error.message.trim_start_matches(&format!("{}: ", entry.name)).to_owned();
            return report(State::Broken, None, cause, error.hint);
        }
        _ => return report(State::Unversioned, None, "it records no version".into(), None),
    };
    let found = probe.version().await;
    if found.is_some() && found.as_deref() == version_in(version) {
        return report(State::Current, found, format!("{version}, as recorded"), None);
    }
    let now = found.as_ref().map_or("no longer tells its version".into(), |found| format!("is now {found}"));
    let level_flag = match file.level {
        Level::User => Some(""),
        Level::Project => Some(" --project"),
        _ => None,
    };
    // A new import would lose settings that only an author can write, so it is suggested only if there are
    // none.
    let manual_fix = format!("correct \"version\" in {}", file.path.display());
    let mut message = format!("it was written for {} {version}, which {now}", adapter.command);
    let is_importable = file.is_adapter && !adapter.bare && adapter.args.is_empty() && adapter.env.is_empty();
    let fix = match level_flag.filter(|_| is_importable) {
        Some(level_flag) => {
            let command = if adapter.command.contains('/') {
                probe.program.to_string_lossy()
            } else {
                (&adapter.command).into()
            };
            message += &format!("; an import discards any edits, so to keep them {manual_fix}");
            format!(
                "mcpx adapter import {} --name {} --force{level_flag}",
                quoted(&*command),
                quoted(&entry.name)
            )
        }
        None => format!("check its tools, then {manual_fix}"),
    };
    report(State::Drifted, found, message, Some(fix))
}

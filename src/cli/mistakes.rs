//! Explains command lines that do not do what their author meant.

use std::ffi::OsString;

use clap::ArgMatches;
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;

use super::{help, output};
use crate::display::quoted;
use crate::error::Error;

/// The commands that reach the caller's servers.
const SERVER_COMMANDS: &[&str] = &[
    "ls", "search", "types", "catalog", "call", "batch", "exec", "run", "resources", "prompts", "serve",
    "diagnose", "recipes", "prompt", "status", "refresh", "restart", "stop", "doctor", "api emit",
];
/// The commands that read no config.
const CONFIG_FREE_COMMANDS: &[&str] = &["completions", "man", "artifact", "setup-prompt", "list", "env"];

/// Every command accepts the global options, and always has, so one that means nothing there is only a warning.
pub fn warn_of_unused_options(matches: &ArgMatches, command: &str, subcommand: Option<&str>) {
    let name = subcommand.map_or_else(|| command.to_owned(), |subcommand| format!("{command} {subcommand}"));
    let is_in = |commands: &[&str]| commands.contains(&command) || commands.contains(&name.as_str());
    let profile_commands =
        ["servers", "config", "auth", "lock", "log", "stats", "adapter list", "adapter check", "api list"];
    for (id, is_used) in [
        ("scope", is_in(SERVER_COMMANDS) || is_in(&["servers add"])),
        ("profile", (is_in(SERVER_COMMANDS) || is_in(&profile_commands)) && !is_in(&["servers import"])),
        ("session", is_in(SERVER_COMMANDS) || is_in(&["session", "elicit", "task", "log", "stats"])),
        ("read_only", is_in(SERVER_COMMANDS)),
        ("log_format", is_in(&["exec", "run", "recipes", "prompt", "log", "daemon"])),
        ("config", !is_in(CONFIG_FREE_COMMANDS)),
        ("override_paths", !is_in(CONFIG_FREE_COMMANDS)),
        ("fallback_paths", !is_in(CONFIG_FREE_COMMANDS)),
    ] {
        if !is_used && matches.value_source(id) == Some(ValueSource::CommandLine) {
            output::warn(&format!("--{} has no effect on `mcpx {name}`", id.replace('_', "-")));
        }
    }
}

/// For `call NS.TOOL --help`, returns the tool.
pub fn tool_asked_about(words: &[OsString], error: &clap::Error) -> Option<(ArgMatches, String)> {
    if error.kind() != ErrorKind::DisplayHelp {
        return None;
    }
    let others = words.iter().filter(|word| *word != "--help" && *word != "-h");
    let matches = help::command().try_get_matches_from(others).ok()?;
    let tool = matches.subcommand_matches("call")?.get_one::<String>("tool")?.clone();
    tool.contains('.').then_some((matches, tool))
}

/// For `call NS.TOOL --id 3`, returns an error that points to `id=3`.
pub fn flag_for_parameter(words: &[OsString], error: &clap::Error) -> Option<Error> {
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    let key = flag.strip_prefix("--")?;
    let mut words = words.iter().filter_map(|word| word.to_str());
    let position = words.clone().position(|word| word.split('=').next() == Some(&flag))?;
    let before = help::command().try_get_matches_from(words.by_ref().take(position)).ok()?;
    let tool = before.subcommand_matches("call")?.get_one::<String>("tool")?;
    let inline_value = words.next()?.split_once('=').map(|(_, value)| value);
    let value =
        inline_value.or_else(|| words.next().filter(|word| !word.starts_with("--"))).unwrap_or("true");
    // Any other value may be a secret.
    let value = if value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok() { value } else { "VALUE" };
    let suggested = error.get(ContextKind::SuggestedArg).map(ToString::to_string);
    let similar = match suggested.filter(|other| strsim::osa_distance(other, &flag) <= 2) {
        Some(similar) => format!("; or did you mean {similar}?"),
        None => format!("; `mcpx types {}` lists its parameters", quoted(tool)),
    };
    Some(
        Error::usage(format!("call has no flag {flag}"))
            .hint(format!("write a tool's parameter as {key}={value}{similar}")),
    )
}

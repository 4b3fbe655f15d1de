//! Completes a command line for a shell. Namespaces, tools and parameters come from the cache, so no server
//! and no daemon is started.

use std::env;
use std::ffi::OsString;

use clap::{ArgMatches, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};
use serde_json::{Map, Value};

use super::program::Executable;
use super::{Invocation, Options, help, output};
use crate::api::operations::{Offer, Offers, ScriptGlobals};
use crate::catalog::names;
use crate::display::summary;
use crate::error::Result;

/// The shell's script sets this variable, and runs `mcpx -- WORDS…`.
pub const VARIABLE: &str = "MCPX_COMPLETE";

type NewProgram = fn() -> Box<dyn Executable>;
type Candidates = Vec<CompletionCandidate>;
type Finder = fn(&Invocation, &ArgMatches) -> Result<Candidates>;

/// If a shell has asked for completions, prints them and exits. Call this before any thread starts.
pub fn answer_if_asked(new_program: NewProgram) {
    CompleteEnv::with_factory(|| with_finders(help::command(), new_program)).var(VARIABLE).complete();
}

fn with_finders(command: clap::Command, new_program: NewProgram) -> clap::Command {
    let is_call = command.get_name() == "call";
    let add_finder = |arg: clap::Arg| {
        let value_name = arg.get_value_names().and_then(|names| names.first()).map(|name| name.as_str());
        let finder: Finder = match value_name {
            Some("NS" | "NS[.PROMPT]") => namespaces,
            Some("NS.TOOL") => tools,
            Some("NS[.TOOL]") => |invocation, line| {
                Ok(namespaces(invocation, line)?.into_iter().chain(tools(invocation, line)?).collect())
            },
            _ if is_call && arg.get_id() == "args" => parameters,
            _ => return arg,
        };
        arg.add(ArgValueCandidates::new(move || find(finder, new_program).unwrap_or_default()))
    };
    command.mut_args(add_finder).mut_subcommands(|subcommand| with_finders(subcommand, new_program))
}

/// Runs the finder with the options that are already on the line, such as `--config`.
fn find(finder: Finder, new_program: NewProgram) -> Option<Candidates> {
    output::silence_warnings();
    let words: Vec<OsString> = env::args_os().skip_while(|word| word != "--").skip(1).collect();
    let line = help::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let options = Options::from_arg_matches(&line).ok()?;
    Invocation::run(options, new_program(), |invocation| finder(invocation, &line)).ok()
}

fn namespaces(invocation: &Invocation, _: &ArgMatches) -> Result<Candidates> {
    let globals = invocation.send_or_run_here(&ScriptGlobals {})?;
    let has_label = |namespace: &String| {
        globals.labels.iter().any(|label| namespace.starts_with(&names::identifier(label)))
    };
    let readable = globals.namespaces.iter().filter(|namespace| !has_label(namespace)).chain(&globals.labels);
    Ok(readable.map(CompletionCandidate::new).collect())
}

fn tools(invocation: &Invocation, _: &ArgMatches) -> Result<Candidates> {
    let candidate = |(name, tool): (String, Map<String, Value>)| described(name, tool.get("description"));
    Ok(cached_tools(invocation)?.into_iter().map(candidate).collect())
}

fn parameters(invocation: &Invocation, line: &ArgMatches) -> Result<Candidates> {
    let Some(wanted) = line.subcommand_matches("call").and_then(|call| call.get_one::<String>("tool")) else {
        return Ok(Vec::new());
    };
    let is_wanted = |name: &str| name.replace('-', "_") == wanted.replace('-', "_");
    let tools = cached_tools(invocation)?;
    let schemas =
        tools.iter().filter(|(name, _)| is_wanted(name)).filter_map(|(_, tool)| tool.get("inputSchema"));
    let properties = schemas.filter_map(|schema| schema["properties"].as_object()).flatten();
    let plain = properties.filter(|(key, _)| key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)));
    Ok(plain.map(|(key, property)| described(format!("{key}="), property.get("description"))).collect())
}

/// Each tool as it was listed, under `NS.TOOL`. Those names are identifiers, so a shell needs no quotes for them.
fn cached_tools(invocation: &Invocation) -> Result<Vec<(String, Map<String, Value>)>> {
    let offers = invocation.send_or_run_here(&Offers { cached: true, ..Offers::tools(Vec::new()) })?;
    let named = |offer: &Offer| {
        let tools: Vec<_> = offer.tools.iter().collect();
        let own_names: Vec<_> = tools.iter().map(|tool| tool["name"].as_str().unwrap_or_default()).collect();
        let labels = names::labels(&own_names, &names::assign(&own_names));
        let namespace = offer.label.as_ref().unwrap_or(&offer.namespace);
        let dotted: Vec<_> = labels.iter().map(|label| format!("{namespace}.{label}")).collect();
        dotted.into_iter().zip(tools)
    };
    Ok(offers.iter().flat_map(named).collect())
}

fn described(word: String, description: Option<&Value>) -> CompletionCandidate {
    let help = description.and_then(Value::as_str).map(|text| summary(text, 60).into());
    CompletionCandidate::new(word).help(help)
}

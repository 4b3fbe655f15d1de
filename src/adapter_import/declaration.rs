//! Converts a program's usage to an adapter's tools, and formats an adapter as JSON.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::model::{Command, Flag, Usage};
use super::shell::UNKNOWN;
use crate::config::adapter::{Adapter, Param, SEPARATOR, Tool, Type};
use crate::display::{clip, one_line, summary};

const MAX_DESCRIPTION: usize = 72;
/// The longest list of example values that is added to a description.
const MAX_HINT: usize = 48;
/// Options that can be repeated in nearly every program, even if its manual does not say so.
const REPEATING: [&str; 7] =
    ["--exclude", "--exclude-dir", "--include", "--header", "--regexp", "--define", "--env"];

/// Makes one tool named `run` for a program without subcommands. Otherwise makes a tool for each subcommand,
/// and a tool named `main`, which is the only one with the global options.
pub fn tools(usage: &Usage) -> Vec<Tool> {
    let has_no_subcommands = usage.commands.keys().all(Vec::is_empty);
    let mut taken = HashSet::new();
    let mut commands: Vec<_> = usage.commands.iter().collect();
    commands.retain(|(command_path, command)| !command_path.is_empty() || command.offered().next().is_some());
    commands.sort_by_key(|(command_path, _)| (command_path.is_empty(), *command_path));
    let tool = |(command_path, command): (&Vec<String>, &Command)| {
        let name = match &command_path[..] {
            [] => if has_no_subcommands { "run" } else { "main" }.into(),
            words => identifier(&words.join("_")),
        };
        let reads_stdin = has_no_subcommands || command.reads_stdin;
        Tool {
            name: unique_name(name, "command", &mut taken),
            description: summary(&command.description, 100),
            args: command_path.clone(),
            params: params(command, !has_no_subcommands && command_path.is_empty()),
            stdin: reads_stdin.then(|| "stdin".into()),
            json: false,
        }
    };
    commands.into_iter().map(tool).collect()
}

fn params(command: &Command, takes_subcommand: bool) -> Vec<Param> {
    let mut taken = HashSet::from(["args", "operands", "stdin"].map(str::to_owned));
    let flags = command.offered().flat_map(params_for_flag);
    let mut params: Vec<_> = flags
        .map(|param| Param { name: unique_name(param.name.clone(), "flag", &mut taken), ..param })
        .collect();
    let list = |name, description: &str| Param {
        description: clip(&one_line(description), MAX_DESCRIPTION),
        repeat: true,
        ..Param::new(name, Type::String)
    };
    let description = if takes_subcommand { "A subcommand and its operands" } else { &command.operands };
    params.push(list("args", description));
    if command.takes_separator {
        params.push(Param { flag: Some(SEPARATOR.into()), ..list("operands", "What follows --") });
    }
    params
}

/// Makes the parameters for a flag. A flag with an optional value gets two: a boolean, and `NAME_value`.
fn params_for_flag(flag: &Flag) -> Vec<Param> {
    let flag_name = flag.name();
    let value = &flag.value;
    let name = identifier(flag_name.trim_start_matches('-'));
    let description = summary(&flag.description, MAX_DESCRIPTION);
    let switch = Param { description, flag: Some(flag_name.into()), ..Param::new(&name, Type::Boolean) };
    if value.count == 0 || (value.is_optional && flag_name.len() == 2) {
        return vec![switch];
    }
    let is_single = value.count == 1;
    let hint = one_line(&value.choices.join("|"));
    let is_joined = is_single && flag_name.len() > 2 && (value.is_joined || value.is_optional);
    let mut valued = Param {
        kind: if value.is_integer && is_single && value.choices.is_empty() {
            Type::Integer
        } else {
            Type::String
        },
        flag: Some(format!("{flag_name}{}", if is_joined { "=" } else { "" })),
        repeat: flag.repeats || !is_single || REPEATING.contains(&flag_name),
        count: (!is_single).then_some(value.count),
        ..switch.clone()
    };
    if value.is_optional {
        valued.name = format!("{name}_value");
        valued.description = String::new();
    }
    if value.is_exhaustive && is_single {
        valued.choices = value.choices.iter().map(|choice| choice.as_str().into()).collect();
    } else if value.choices.len() > 1 && hint.len() <= MAX_HINT && !value.choices.concat().contains(UNKNOWN) {
        valued.description = format!("{} ({hint})", valued.description).trim_start().into();
    }
    if value.is_optional { vec![switch, valued] } else { vec![valued] }
}

fn identifier(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

fn unique_name(name: String, suffix: &str, taken: &mut HashSet<String>) -> String {
    let others =
        [format!("{name}_{suffix}")].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
    [name.clone()].into_iter().chain(others).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// Formats an adapter as JSON, with each parameter on one line.
pub fn text(adapter: &Adapter) -> String {
    format_json(&serde_json::to_value(adapter).expect("only strings"), 0) + "\n"
}

fn format_json(value: &Json, depth: usize) -> String {
    let (open, close, items): (_, _, Vec<_>) = match value {
        Json::Array(items) => ('[', ']', items.iter().map(|item| format_json(item, depth + 1)).collect()),
        Json::Object(members) => {
            let member = |(key, value): (&String, _)| {
                format!("{}: {}", Json::from(key.as_str()), format_json(value, depth + 1))
            };
            ('{', '}', members.iter().map(member).collect())
        }
        other => return other.to_string(),
    };
    // Depth 4 is a parameter, which stays on one line.
    if depth >= 4 || !(value.is_object() || value[0].is_object()) {
        return format!("{open}{}{close}", items.join(", "));
    }
    let indent = format!("\n{}", "  ".repeat(depth));
    format!("{open}{indent}  {}{indent}{close}", items.join(&format!(",{indent}  ")))
}

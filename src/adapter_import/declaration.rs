//! Makes tools of a usage, and writes an adapter as text.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::model::{Command, Flag, Usage};
use super::shell::UNKNOWN;
use crate::config::adapter::{Adapter, Param, SEPARATOR, Tool, Type};
use crate::display::{clip, one_line, summary};

const MAX_DESCRIPTION: usize = 72;
/// Of a list of values that is only a hint.
const MAX_HINT: usize = 48;
/// Options that repeat in nearly every program, whether or not its manual says so.
const REPEATING: [&str; 7] =
    ["--exclude", "--exclude-dir", "--include", "--header", "--regexp", "--define", "--env"];

/// `run` for a program with no subcommands. Else one for each, and `main`, which alone has the global options.
pub fn tools(usage: &Usage) -> Vec<Tool> {
    let is_alone = usage.commands.keys().all(Vec::is_empty);
    let mut taken = HashSet::new();
    let mut commands: Vec<_> = usage.commands.iter().collect();
    commands.retain(|(route, command)| !route.is_empty() || command.offered().next().is_some());
    commands.sort_by_key(|(route, _)| (route.is_empty(), *route));
    let tool = |(route, command): (&Vec<String>, &Command)| {
        let name = match &route[..] {
            [] => if is_alone { "run" } else { "main" }.into(),
            words => identifier(&words.join("_")),
        };
        let reads_stdin = is_alone || command.reads_stdin;
        Tool {
            name: unique(name, "command", &mut taken),
            description: summary(&command.description, 100),
            args: route.clone(),
            params: params(command, !is_alone && route.is_empty()),
            stdin: reads_stdin.then(|| "stdin".into()),
            json: false,
        }
    };
    commands.into_iter().map(tool).collect()
}

fn params(command: &Command, takes_subcommand: bool) -> Vec<Param> {
    let mut taken = HashSet::from(["args", "operands", "stdin"].map(str::to_owned));
    let flags = command.offered().flat_map(of_flag);
    let mut params: Vec<_> =
        flags.map(|param| Param { name: unique(param.name.clone(), "flag", &mut taken), ..param }).collect();
    let list = |name, description: &str| Param {
        description: clip(&one_line(description), MAX_DESCRIPTION),
        repeat: true,
        ..Param::new(name, Type::String)
    };
    params.push(list(
        "args",
        if takes_subcommand { "A subcommand and its operands" } else { &command.operands },
    ));
    if command.takes_separator {
        params.push(Param { flag: Some(SEPARATOR.into()), ..list("operands", "What follows --") });
    }
    params
}

/// An option whose value is optional is two: a switch, and `NAME_value`.
fn of_flag(flag: &Flag) -> Vec<Param> {
    let spelled = flag.name();
    let value = &flag.value;
    let name = identifier(spelled.trim_start_matches('-'));
    let description = summary(&flag.description, MAX_DESCRIPTION);
    let switch = Param { description, flag: Some(spelled.into()), ..Param::new(&name, Type::Boolean) };
    if value.count == 0 || (value.is_optional && spelled.len() == 2) {
        return vec![switch];
    }
    let is_single = value.count == 1;
    let hint = one_line(&value.choices.join("|"));
    let is_joined = is_single && spelled.len() > 2 && (value.is_joined || value.is_optional);
    let mut valued = Param {
        kind: if value.is_integer && is_single && value.choices.is_empty() {
            Type::Integer
        } else {
            Type::String
        },
        flag: Some(format!("{spelled}{}", if is_joined { "=" } else { "" })),
        repeat: flag.repeats || !is_single || REPEATING.contains(&spelled),
        count: (!is_single).then_some(value.count),
        ..switch.clone()
    };
    if value.is_optional {
        (valued.name, valued.description) = (format!("{name}_value"), String::new());
    }
    if value.is_closed && is_single {
        valued.choices = value.choices.iter().map(|choice| choice.as_str().into()).collect();
    } else if value.choices.len() > 1 && hint.len() <= MAX_HINT && !value.choices.concat().contains(UNKNOWN) {
        valued.description = format!("{} ({hint})", valued.description).trim_start().into();
    }
    value.is_optional.then_some(switch).into_iter().chain([valued]).collect()
}

fn identifier(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

fn unique(name: String, suffix: &str, taken: &mut HashSet<String>) -> String {
    let others =
        [format!("{name}_{suffix}")].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
    [name.clone()].into_iter().chain(others).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// JSON with one parameter on a line.
pub fn text(adapter: &Adapter) -> String {
    laid_out(&serde_json::to_value(adapter).expect("only strings"), 0) + "\n"
}

fn laid_out(value: &Json, depth: usize) -> String {
    let (open, close, items): (_, _, Vec<_>) = match value {
        Json::Array(items) => ('[', ']', items.iter().map(|item| laid_out(item, depth + 1)).collect()),
        Json::Object(members) => {
            let member = |(key, value): (&String, _)| {
                format!("{}: {}", Json::from(key.as_str()), laid_out(value, depth + 1))
            };
            ('{', '}', members.iter().map(member).collect())
        }
        other => return other.to_string(),
    };
    // The fourth level is a parameter.
    if depth >= 4 || !(value.is_object() || value[0].is_object()) {
        return format!("{open}{}{close}", items.join(", "));
    }
    let indent = format!("\n{}", "  ".repeat(depth));
    format!("{open}{indent}  {}{indent}{close}", items.join(&format!(",{indent}  ")))
}

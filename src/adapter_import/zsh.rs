//! Parses the option specs that a zsh completion passes to `_arguments`, directly or in an array.

use std::collections::{HashMap, HashSet};

use super::model::{CommandPath, Flag, Usage, Value, is_flag};
use super::outline::walk;
use super::shell::{Dialect, Expander, UNKNOWN, Word};

pub fn read(text: &str, program: &str) -> Usage {
    let arrays = arrays(text, program);
    let mut usage = Usage::default();
    let mut described = HashMap::new();
    let mut reported = HashSet::new();
    walk(text, program, |place, words| {
        let call = words.iter().position(|word| word.text == "_arguments");
        let Some(start) = call.or_else(|| array_start(words)) else { return };
        for word in &words[start + 1..] {
            let specs = arrays.expand(&word.text);
            let mut flags: Vec<_> = specs.iter().filter_map(|spec| flag(spec, call.is_some())).collect();
            let found_no_flags = call.is_some() && !place.command_paths.is_empty() && flags.is_empty();
            if found_no_flags
                && specs.iter().any(|spec| may_be_option(spec))
                && reported.insert(word.text.clone())
            {
                usage.skip(word.line, &word.text);
            }
            for (name, description) in specs.iter().filter_map(|spec| spec.split_once(':')) {
                let command_path = [
                    place.command_paths.first().map_or(&[][..], |command_path| command_path),
                    &[name.to_owned()],
                ]
                .concat();
                described.entry(command_path).or_insert_with(|| description.replace(UNKNOWN, ""));
            }
            // `{-a,--all}[…]`, or the same as two words in a row, is one option.
            flags.sort_by_key(|flag| flag.name().len() == 2);
            for command_path in place.command_paths.iter().filter(|_| call.is_some() || !flags.is_empty()) {
                // Add the subcommand even if it has no options.
                usage.command(command_path);
                for flag in &flags {
                    let Some(command) = usage.command_for_flag(flag, command_path) else { break };
                    let is_same_option = |known: &&mut Flag| {
                        !flag.description.is_empty()
                            && known.description == flag.description
                            && known.name().len() != flag.name().len()
                            && (known.name().len() == 2 || flag.name().len() == 2)
                    };
                    match command.flags.iter_mut().rev().take(flags.len()).find(is_same_option) {
                        Some(known) if flag.name().len() == 2 => known.names.push(flag.name().into()),
                        Some(known) => {
                            *known = Flag { names: [&flag.names[..], &known.names].concat(), ..flag.clone() }
                        }
                        None => command.add(flag),
                    }
                }
            }
        }
    });
    for (command_path, command) in &mut usage.commands {
        if let Some(text) = described.get(command_path) {
            command.describe(text);
        }
    }
    usage
}

fn array_start(words: &[Word]) -> Option<usize> {
    words.iter().position(|word| word.text.ends_with("=("))
}

/// Collects the arrays that belong to one subcommand, so that they can be expanded where they are used. Any
/// other array is left empty, and its specs count where it is assigned.
fn arrays(text: &str, program: &str) -> Expander {
    let mut arrays = Expander::new(Dialect::Bourne);
    let mut owners = HashMap::<String, Option<Vec<CommandPath>>>::new();

    walk(text, program, |place, words| {
        let Some(start) = array_start(words) else { return };
        let name = words[start].text.trim_end_matches(['+', '=', '(']);
        let owner = owners.entry(name.into()).or_insert_with(|| Some(place.command_paths.to_vec()));
        owner.take_if(|command_paths| command_paths != place.command_paths);
        for word in &words[start + 1..] {
            let values = arrays.expand(&word.text);
            arrays.variables.entry(name.into()).or_default().extend(values);
        }
    });
    for (name, values) in &mut arrays.variables {
        if owners[name].is_none() {
            values.clear();
        }
    }
    arrays
}

/// Whether a spec that did not parse may be an option. Positional specs and the flags of `_arguments` itself
/// are not.
fn may_be_option(spec: &str) -> bool {
    let spec = without_exclusions(spec).trim_start_matches('*');
    spec.starts_with(UNKNOWN) || (spec.starts_with(['-', '+']) && spec.contains(['[', ':']))
}

fn without_exclusions(spec: &str) -> &str {
    spec.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(spec, |(_, rest)| rest)
}

/// Parses `(EXCLUSIONS)*-NAME=[DESCRIPTION]:MESSAGE:ACTION`. Every part except the name is optional.
fn flag(spec: &str, may_be_bare: bool) -> Option<Flag> {
    let spec =
        without_exclusions(spec.trim_start_matches(UNKNOWN)).replace("\\:", "\u{2}").replace("\\]", "\u{3}");
    let (repeats, spec) = spec.strip_prefix('*').map_or((false, &*spec), |rest| (true, rest));
    let (written, rest) = spec.split_at(spec.find(['[', ':']).unwrap_or(spec.len()));
    let name = written.trim_end_matches(['-', '+', '=']);
    if !is_flag(name) || (rest.is_empty() && !(may_be_bare && name.starts_with("--"))) {
        return None;
    }
    let (description, rest) =
        rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).unwrap_or(("", rest));
    let (is_optional, rest) =
        rest.strip_prefix("::").map_or((false, rest.get(1..).unwrap_or("")), |rest| (true, rest));
    let fields: Vec<_> = rest.split(':').collect();
    let list = fields
        .get(1)
        .and_then(|action| action.strip_prefix('(')?.strip_suffix(')'))
        .filter(|list| !list.starts_with('('));
    // An action that contains code may have colons that do not separate fields.
    let is_plain = !rest.contains(['{', '*', '$']) && !rest.contains("((") && !rest.contains("::");
    let is_joined = written[name.len()..].starts_with('=');
    let count = match fields.len() {
        1 if rest.is_empty() && !is_optional => usize::from(is_joined),
        length if is_plain && written == name => length.div_ceil(2).min(4),
        _ => 1,
    };
    let choices = list.unwrap_or("").split_whitespace().map(str::to_owned).collect();
    Some(Flag {
        names: vec![name.into()],
        description: description.replace('\u{2}', ":").replace('\u{3}', "]").replace(['\\', UNKNOWN], ""),
        value: Value { count, is_optional, is_joined, is_reliable: true, choices, ..Value::default() },
        repeats,
    })
}

//! Reads the option specs of zsh's `_arguments`, given directly or by way of an array.

use std::collections::{HashMap, HashSet};

use super::model::{Flag, Route, Usage, Value, is_flag};
use super::outline::walk;
use super::shell::{Dialect, Expander, UNKNOWN, Word};

pub fn read(text: &str, program: &str) -> Usage {
    let arrays = arrays(text, program);
    let mut usage = Usage::default();
    let mut described = HashMap::new();
    let mut reported = HashSet::new();
    walk(text, program, |place, words| {
        let call = words.iter().position(|word| word.text == "_arguments");
        let Some(start) = call.or_else(|| array(words)) else { return };
        for word in &words[start + 1..] {
            let specs = arrays.expand(&word.text);
            let mut flags: Vec<_> = specs.iter().filter_map(|spec| flag(spec, call.is_some())).collect();
            let is_lost = call.is_some() && !place.routes.is_empty() && flags.is_empty();
            if is_lost && specs.iter().any(|spec| is_obscure(spec)) && reported.insert(word.text.clone()) {
                usage.skip(word.line, &word.text);
            }
            for (name, description) in specs.iter().filter_map(|spec| spec.split_once(':')) {
                let route =
                    [place.routes.first().map_or(&[][..], |route| route), &[name.to_owned()]].concat();
                described.entry(route).or_insert_with(|| description.replace(UNKNOWN, ""));
            }
            // `{-a,--all}[…]`, or the same as two words in a row, is one option.
            flags.sort_by_key(|flag| flag.name().len() == 2);
            for route in place.routes.iter().filter(|_| call.is_some() || !flags.is_empty()) {
                // A subcommand with no options is one all the same.
                usage.command(route);
                for flag in &flags {
                    let Some(command) = usage.room_for(flag, route) else { break };
                    let is_twin = |known: &&mut Flag| {
                        !flag.description.is_empty()
                            && known.description == flag.description
                            && known.name().len() != flag.name().len()
                            && (known.name().len() == 2 || flag.name().len() == 2)
                    };
                    match command.flags.iter_mut().rev().take(flags.len()).find(is_twin) {
                        Some(twin) if flag.name().len() == 2 => twin.names.push(flag.name().into()),
                        Some(twin) => {
                            *twin = Flag { names: [&flag.names[..], &twin.names].concat(), ..flag.clone() }
                        }
                        None => command.add(flag),
                    }
                }
            }
        }
    });
    for (route, command) in &mut usage.commands {
        described.get(route).into_iter().for_each(|text| command.describe(text));
    }
    usage
}

fn array(words: &[Word]) -> Option<usize> {
    words.iter().position(|word| word.text.ends_with("=("))
}

/// The arrays that mean one thing throughout the file. The specs of any other count where they are assigned.
fn arrays(text: &str, program: &str) -> Expander {
    let mut arrays = Expander::new(Dialect::Bourne);
    let mut owners = HashMap::<String, Option<Vec<Route>>>::new();

    walk(text, program, |place, words| {
        let Some(start) = array(words) else { return };
        let name = words[start].text.trim_end_matches(['+', '=', '(']);
        let owner = owners.entry(name.into()).or_insert_with(|| Some(place.routes.to_vec()));
        owner.take_if(|routes| routes != place.routes);
        for word in &words[start + 1..] {
            let values = arrays.expand(&word.text);
            arrays.variables.entry(name.into()).or_default().extend(values);
        }
    });
    arrays
        .variables
        .iter_mut()
        .filter(|(name, _)| owners[*name].is_none())
        .for_each(|(_, values)| values.clear());
    arrays
}

/// Whether it may hold an option, as a positional argument's spec or a switch of `_arguments` does not.
fn is_obscure(spec: &str) -> bool {
    let spec = without_exclusions(spec).trim_start_matches('*');
    spec.starts_with(UNKNOWN) || (spec.starts_with(['-', '+']) && spec.contains(['[', ':']))
}

fn without_exclusions(spec: &str) -> &str {
    spec.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(spec, |(_, rest)| rest)
}

/// `(EXCLUSIONS)*-NAME=[DESCRIPTION]:MESSAGE:ACTION`, of which only the name is needed.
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
    // Code in an action may hold colons of its own.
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
        value: Value { count, is_optional, is_joined, is_sure: true, choices, ..Value::default() },
        repeats,
    })
}

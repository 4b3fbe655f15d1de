//! Parses a call's arguments for the `check` stage, within a bound on memory.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::api::operations::Call;
use crate::blocking::SMALL_INPUT;
use crate::catalog::Tool;
use crate::catalog::arguments::{Checker, Fault};
use crate::catalog::literal::Literal;
use crate::json_size::JsonSize;
use crate::source::Arguments;

/// At most this many values are parsed. An argument that would exceed that is sent without being checked.
const MAX_PARSED_VALUES: usize = 100_000;
const MAX_DEPTH: usize = 128;
const TOO_DEEP: &str = "they nest past the limit of 128 levels";

/// A call's JSON arguments and its `key=value` pairs, combined.
pub struct ParsedArguments<'a> {
    /// Each argument in `unparsed` is `null` here.
    known: Literal,
    unparsed: HashMap<String, &'a RawValue>,
    is_large: bool,
}

/// The size of a call's arguments, in bytes.
pub fn size(call: &Call) -> usize {
    let pairs: usize = call.pairs.iter().map(|(key, value)| key.len() + value.len() + 1).sum();
    call.args.as_ref().map_or(0, |args| args.get().len()) + pairs
}

impl<'a> ParsedArguments<'a> {
    pub fn of(call: &'a Call, checker: &Checker) -> Result<Self, String> {
        let json = call.args.as_deref().map_or("{}", RawValue::get);
        if !json.starts_with('{') {
            return Err("the arguments must be one object".into());
        }
        let is_large = size(call) > SMALL_INPUT;
        let mut unparsed = HashMap::new();
        let args = if is_large { parse_within_limit(json, &mut unparsed) } else { parse(json) };
        let mut args = args.map_err(|cause| format!("bad arguments: {cause}"))?;
        if !call.pairs.is_empty() {
            for (_, text) in &call.pairs {
                crate::json_size::check("a key=value argument", text.as_bytes())
                    .map_err(|error| error.message)?;
            }
            checker.add_pairs(&mut args, &call.pairs);
        }
        checker.rewrite_integers(&mut args);
        let mut seen = HashSet::new();
        for (key, _) in &call.pairs {
            unparsed.remove(key);
            if !seen.insert(key) && !args[key].is_array() {
                return Err(format!("bad arguments: {key} is given twice, and is no list"));
            }
        }
        let pointer = |key: &String| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let known =
            Literal { value: args.into(), unknown: unparsed.keys().map(pointer).collect(), open: Vec::new() };
        Ok(Self { known, unparsed, is_large })
    }

    /// Adds the arguments that an override fixes. A caller who gives one expects another call, so that fails.
    pub fn with_fixed(mut self, tool: &Tool) -> Result<Self, String> {
        let Value::Object(args) = &mut self.known.value else { return Ok(self) };
        for (key, value) in tool.fixed_args() {
            if args.insert(key.clone(), value.clone()).is_some() {
                return Err(format!("bad arguments: the config fixes {key}, so leave it out"));
            }
        }
        Ok(self)
    }

    pub fn faults(&self, checker: &Checker) -> Vec<Fault> {
        self.known.faults(checker)
    }

    pub fn into_arguments(self) -> Arguments {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Member<'a> {
            Parsed(&'a Value),
            Unparsed(&'a RawValue),
        }
        let value = self.known.value;
        if !self.is_large {
            return Arguments::Small(value);
        }
        let member =
            |key, parsed| self.unparsed.get(key).map_or(Member::Parsed(parsed), |raw| Member::Unparsed(raw));
        let members: IndexMap<_, _> =
            value.as_object().into_iter().flatten().map(|(key, parsed)| (key, member(key, parsed))).collect();
        Arguments::large(serde_json::to_vec(&members).expect("made of JSON"), &value)
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json)
        .map_err(|cause| cause.to_string().replace("recursion limit exceeded", TOO_DEEP))
}

/// Parses as many of the arguments as `MAX_PARSED_VALUES` allows, and puts the others in `unparsed`.
fn parse_within_limit<'a>(
    json: &'a str,
    unparsed: &mut HashMap<String, &'a RawValue>,
) -> Result<Map<String, Value>, String> {
    let size = JsonSize::of(json.as_bytes());
    if size.depth >= MAX_DEPTH {
        return Err(TOO_DEEP.into());
    }
    if size.values <= MAX_PARSED_VALUES {
        return parse(json);
    }
    if size.members > MAX_PARSED_VALUES {
        return Err(format!("there are more than the limit of {MAX_PARSED_VALUES}"));
    }
    let mut room = MAX_PARSED_VALUES;
    let mut args = Map::new();
    for (key, raw) in parse::<IndexMap<String, &RawValue>>(json)? {
        if let Some(room_left) = room.checked_sub(JsonSize::of(raw.get().as_bytes()).values) {
            room = room_left;
            args.insert(key, parse(raw.get())?);
        } else {
            args.insert(key.clone(), Value::Null);
            unparsed.insert(key, raw);
        }
    }
    Ok(args)
}

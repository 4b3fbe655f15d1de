//! Estimates the cost of validating a value against a schema, before the validator runs.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::keywords::{is_in_place, subschemas};
use super::schema_type::follow;

const REFERENCE_KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// With one of these, the validator goes through the subschemas a second time, to see what they cover.
const UNEVALUATED_KEYWORDS: [&str; 2] = ["unevaluatedProperties", "unevaluatedItems"];
/// The most visits to a subschema that one validation may make.
const MAX_STEPS: usize = 200_000;
/// The same for compiling a schema, where each visit costs much more.
const MAX_COMPILE_STEPS: usize = 20_000;
/// How deeply those visits may nest.
const MAX_DEPTH: usize = 512;
/// A match of a pattern that needs backtracking counts as this many steps.
const BACKTRACKING_STEPS: usize = 2000;

/// Whether the time to validate a value grows only with the sizes of the schema and the value.
pub fn has_linear_cost(schema_text: &str) -> bool {
    !REFERENCE_KEYWORDS
        .iter()
        .chain(&UNEVALUATED_KEYWORDS)
        .chain(&["pattern"])
        .any(|word| schema_text.contains(word))
}

/// Whether validation is certain to end soon.
///
/// References and `unevaluatedProperties` can double the work at each level, and a running validator
/// cannot be interrupted.
pub fn is_affordable(root: &Value, args: &Value) -> bool {
    let mut walk = Walk::new(root, MAX_STEPS);
    walk.validate(root, args, 0).is_some()
}

/// Whether compiling the schema is certain to end soon.
pub fn is_affordable_to_compile(root: &Value) -> bool {
    let mut walk = Walk::new(root, MAX_COMPILE_STEPS);
    walk.compile(root, 0).is_some()
}

/// Goes through a schema as the validator would. Each method returns `None` once a limit has been passed.
struct Walk<'a> {
    root: &'a Value,
    named: OnceCell<HashMap<&'a str, &'a Value>>,
    steps_left: usize,
    /// The targets of references that have been compiled. The validator compiles each only once.
    compiled: HashSet<*const Value>,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Value, steps_left: usize) -> Self {
        Self { root, named: OnceCell::new(), steps_left, compiled: HashSet::new() }
    }

    fn spend(&mut self, steps: usize, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        (depth <= MAX_DEPTH).then_some(())
    }

    /// The schemas that `schema` refers to. An item is `None` if its target cannot be found.
    fn references(&self, schema: &'a Value) -> Vec<Option<&'a Value>> {
        let root = self.root;
        let find = |reference| {
            follow(root, reference)
                .or_else(|| resolve_by_name(root, self.named.get_or_init(|| index_by_name(root)), reference))
        };
        REFERENCE_KEYWORDS.iter().filter_map(|keyword| schema[keyword].as_str()).map(find).collect()
    }

    fn validate(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Option<()> {
        let backtracks = value.is_string() && schema["pattern"].as_str().is_some_and(needs_backtracking);
        self.spend(if backtracks { BACKTRACKING_STEPS } else { 1 }, depth)?;
        let depth = depth + 1;
        for target in self.references(schema) {
            self.validate(target?, value, depth)?;
        }
        for (keyword, name, part) in subschemas(schema) {
            let mut visit = |value| self.validate(part, value, depth);
            match value {
                _ if is_in_place(keyword) => visit(value),
                _ if keyword == "properties" => value.get(name).map_or(Some(()), visit),
                Value::Array(items) => items.iter().try_for_each(visit),
                Value::Object(members) => members.values().try_for_each(visit),
                _ => Some(()),
            }?;
        }
        self.second_pass(schema, depth, &|walk, part, depth| walk.validate(part, value, depth))
    }

    fn compile(&mut self, schema: &'a Value, depth: usize) -> Option<()> {
        self.spend(1, depth)?;
        let depth = depth + 1;
        for target in self.references(schema).into_iter().flatten() {
            if self.compiled.insert(target) {
                self.compile(target, depth)?;
            }
        }
        for (_, _, part) in subschemas(schema) {
            self.compile(part, depth)?;
        }
        self.second_pass(schema, depth, &Self::compile)
    }

    /// For each `unevaluated…` keyword of `schema`, visits every subschema that applies to the same value.
    fn second_pass(
        &mut self,
        schema: &'a Value,
        depth: usize,
        visit: &dyn Fn(&mut Self, &'a Value, usize) -> Option<()>,
    ) -> Option<()> {
        let passes = UNEVALUATED_KEYWORDS.iter().filter(|keyword| schema.get(keyword).is_some());
        let mut waiting = vec![schema; passes.count()];
        while let Some(outer) = waiting.pop() {
            let in_place =
                subschemas(outer).filter(|(keyword, ..)| is_in_place(keyword)).map(|(.., part)| part);
            for part in in_place.chain(self.references(outer).into_iter().flatten()) {
                visit(self, part, depth)?;
                waiting.push(part);
            }
        }
        Some(())
    }
}

/// Whether a pattern has a look-around or a back-reference. Other patterns are matched in linear time.
fn needs_backtracking(pattern: &str) -> bool {
    ["(?=", "(?!", "(?<=", "(?<!", "\\1", "\\k"].iter().any(|syntax| pattern.contains(syntax))
}

/// Indexes the parts of a schema by their anchors and `$id`s.
fn index_by_name(root: &Value) -> HashMap<&str, &Value> {
    let mut named = HashMap::new();
    let mut waiting = vec![root];
    while let Some(part) = waiting.pop() {
        let names = ["$id", "$anchor", "$dynamicAnchor"].iter().filter_map(|keyword| part[keyword].as_str());
        named.extend(names.map(|name| (last_segment(name), part)));
        match part {
            Value::Object(members) => waiting.extend(members.values()),
            Value::Array(items) => waiting.extend(items),
            _ => {}
        }
    }
    named
}

fn resolve_by_name<'a>(
    root: &'a Value,
    named: &HashMap<&str, &'a Value>,
    reference: &str,
) -> Option<&'a Value> {
    let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let resource = if id.is_empty() { root } else { named.get(last_segment(id))? };
    follow(resource, &format!("#{fragment}")).or_else(|| named.get(fragment).copied())
}

/// The last path segment, which is the same for the relative and the absolute form of an address.
fn last_segment(name: &str) -> &str {
    name.trim_matches('#').rsplit('/').next().unwrap_or(name)
}

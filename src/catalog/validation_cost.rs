//! Estimates the cost of validating a value against a schema, before the validator runs.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use super::keywords::{is_in_place, subschemas};
use super::schema_type::follow;

pub const REFERENCE_KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// The most pairs of a subschema and a value that one validation may visit.
const MAX_STEPS: usize = 50_000;
/// How deeply those visits may nest.
const MAX_DEPTH: usize = 512;

/// Whether validation is certain to end soon.
///
/// References can double the work at each level, and a running validator cannot be interrupted.
pub fn is_affordable(root: &Value, args: &Value) -> bool {
    let named = OnceCell::new();
    let find = |reference| {
        follow(root, reference)
            .or_else(|| resolve_by_name(root, named.get_or_init(|| index_by_name(root)), reference))
    };
    let mut waiting = vec![(root, args, 0)];
    let mut steps = 0;
    while let Some((schema, value, depth)) = waiting.pop() {
        let mut visit = |part, value| {
            waiting.push((part, value, depth + 1));
            steps += 1;
            steps <= MAX_STEPS && depth < MAX_DEPTH
        };
        let mut references = REFERENCE_KEYWORDS.iter().filter_map(|keyword| schema[keyword].as_str());
        let is_within_limits = references
            .all(|reference| find(reference).is_some_and(|part| visit(part, value)))
            && subschemas(schema).all(|(keyword, name, part)| match value {
                _ if is_in_place(keyword) => visit(part, value),
                _ if keyword == "properties" => value.get(name).is_none_or(|member| visit(part, member)),
                Value::Array(items) => items.iter().all(|item| visit(part, item)),
                Value::Object(members) => members.values().all(|member| visit(part, member)),
                _ => true,
            });
        if !is_within_limits {
            return false;
        }
    }
    true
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

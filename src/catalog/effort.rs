//! Bounds the work of checking a value against a schema, before the check is made.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use super::keywords::{is_in_place, subschemas};
use super::schema_type::follow;

pub const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// How many pairs of a subschema and a value one check may come to, and how many of them in a row.
const MAX_STEPS: usize = 50_000;
const MAX_DEPTH: usize = 512;

/// Whether a check is sure to end soon. References can double its work at each level, and nothing stops a validator.
pub fn is_affordable(root: &Value, args: &Value) -> bool {
    let named = OnceCell::new();
    let find = |to| follow(root, to).or_else(|| by_name(root, named.get_or_init(|| names(root)), to));
    let mut waiting = vec![(root, args, 0)];
    let mut steps = 0;
    while let Some((schema, value, depth)) = waiting.pop() {
        let mut visit = |part, value| {
            waiting.push((part, value, depth + 1));
            steps += 1;
            steps <= MAX_STEPS && depth < MAX_DEPTH
        };
        let mut references = REFERENCES.iter().filter_map(|keyword| schema[keyword].as_str());
        let fits = references.all(|to| find(to).is_some_and(|part| visit(part, value)))
            && subschemas(schema).all(|(keyword, name, part)| match value {
                _ if is_in_place(keyword) => visit(part, value),
                _ if keyword == "properties" => value.get(name).is_none_or(|member| visit(part, member)),
                Value::Array(items) => items.iter().all(|item| visit(part, item)),
                Value::Object(members) => members.values().all(|member| visit(part, member)),
                _ => true,
            });
        if !fits {
            return false;
        }
    }
    true
}

/// The parts of a schema by their anchors and `$id`s.
fn names(root: &Value) -> HashMap<&str, &Value> {
    let mut named = HashMap::new();
    let mut waiting = vec![root];
    while let Some(part) = waiting.pop() {
        let own = ["$id", "$anchor", "$dynamicAnchor"].iter().filter_map(|keyword| part[keyword].as_str());
        named.extend(own.map(|name| (last_segment(name), part)));
        waiting.extend(part.as_object().into_iter().flat_map(|members| members.values()));
        waiting.extend(part.as_array().into_iter().flatten());
    }
    named
}

fn by_name<'a>(root: &'a Value, named: &HashMap<&str, &'a Value>, reference: &str) -> Option<&'a Value> {
    let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let resource = if id.is_empty() { root } else { named.get(last_segment(id))? };
    follow(resource, &format!("#{fragment}")).or_else(|| named.get(fragment).copied())
}

/// An address has the same one whether it is written in full or not.
fn last_segment(name: &str) -> &str {
    name.trim_matches('#').rsplit('/').next().unwrap_or(name)
}

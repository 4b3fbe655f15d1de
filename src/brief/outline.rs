//! Describes a value by its keys, types and counts, as in `{rows: [500 × {id: number, name?: string}]}`.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::layout::key_text;
use super::tokens;
use crate::display::count;

const MAX_DEPTH: usize = 5;
const MAX_KEYS: usize = 24;
/// How many items of a list are examined.
const SAMPLE_SIZE: usize = 200;
/// The size of a longer string is shown.
const LONG_STRING: usize = 200;

/// Leaves out the deepest levels, until the outline fits in `budget` tokens.
pub fn outline(value: &Value, budget: usize) -> String {
    let mut outlines = (1..=MAX_DEPTH).rev().map(|depth| describe(&[value], depth));
    let fitting = outlines.find(|outline| tokens::estimate(outline) <= budget);
    fitting.unwrap_or_else(|| format!("{}…", tokens::beginning(&describe(&[value], 1), budget)))
}

/// Describes all the values that occur in one place, such as under one key in each item of a list.
fn describe(values: &[&Value], depth: usize) -> String {
    let mut kinds = IndexSet::new();
    let objects: Vec<_> = values.iter().filter_map(|value| value.as_object()).collect();
    if !objects.is_empty() {
        kinds.insert(describe_objects(&objects, depth));
    }
    let lists: Vec<_> = values.iter().filter_map(|value| value.as_array()).collect();
    if !lists.is_empty() {
        kinds.insert(describe_lists(&lists, depth));
    }
    for value in values {
        kinds.insert(match value {
            Value::String(text) if values.len() == 1 && text.len() > LONG_STRING => {
                format!("text ({}, {} bytes)", count(text.lines().count(), "line"), text.len())
            }
            Value::String(_) => "string".into(),
            Value::Number(_) => "number".into(),
            Value::Bool(_) => "boolean".into(),
            Value::Null => "null".into(),
            Value::Array(_) | Value::Object(_) => continue,
        });
    }
    Vec::from_iter(kinds).join(" | ")
}

fn describe_objects(objects: &[&serde_json::Map<String, Value>], depth: usize) -> String {
    if depth == 0 {
        return "{…}".into();
    }
    let mut by_key = IndexMap::<&str, Vec<&Value>>::new();
    for (key, member) in objects.iter().copied().flatten() {
        by_key.entry(key).or_default().push(member);
    }
    let field = |(key, members): (&&str, &Vec<&Value>)| {
        let mark = if members.len() < objects.len() { "?" } else { "" };
        format!("{}{mark}: {}", key_text(key), describe(members, depth - 1))
    };
    let mut fields: Vec<_> = by_key.iter().take(MAX_KEYS).map(field).collect();
    if by_key.len() > MAX_KEYS {
        fields.push(format!("…{} more", by_key.len() - MAX_KEYS));
    }
    format!("{{{}}}", fields.join(", "))
}

fn describe_lists(lists: &[&Vec<Value>], depth: usize) -> String {
    let lengths = || lists.iter().map(|list| list.len());
    let length = match (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0)) {
        (_, 0) => return "[]".into(),
        (shortest, longest) if shortest == longest => longest.to_string(),
        (shortest, longest) => format!("{shortest}-{longest}"),
    };
    let items: Vec<_> = lists.iter().copied().flatten().take(SAMPLE_SIZE).collect();
    let item = if depth == 0 { "…".into() } else { describe(&items, depth - 1) };
    format!("[{length} × {item}]")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_outline_has_keys_types_and_counts() {
        let value = json!({"rows": [{"id": 1, "tags": []}, {"id": null, "tags": ["a", "b"], "x-y": true}]});
        assert_eq!(
            outline(&value, 100),
            r#"{rows: [2 × {id: number | null, tags: [0-2 × string], "x-y"?: boolean}]}"#
        );
        assert_eq!(outline(&value, 20), "{rows: [2 × {…}]}");
        assert_eq!(outline(&json!("line\n".repeat(100)), 100), "text (100 lines, 500 bytes)");
    }
}

//! The keywords of JSON Schema that hold further schemas.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    One,
    List,
    Map,
}

/// How this member of a schema holds schemas, if it does.
pub fn holds(keyword: &str, value: &Value) -> Option<Holds> {
    match (keyword, value) {
        ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(_)) => Some(Holds::List),
        ("properties" | "patternProperties" | "dependentSchemas" | "dependencies", Value::Object(_)) => {
            Some(Holds::Map)
        }
        (
            "not"
            | "if"
            | "then"
            | "else"
            | "items"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "contentSchema",
            Value::Object(_) | Value::Bool(_),
        ) => Some(Holds::One),
        _ => None,
    }
}

/// Whether the keyword's schemas are about the value itself, and not about a part of it.
pub fn is_in_place(keyword: &str) -> bool {
    matches!(
        keyword,
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "dependentSchemas" | "dependencies"
    )
}

/// The schemas directly within a schema, each with its keyword, and its name if it is in a map.
pub fn subschemas(schema: &Value) -> impl Iterator<Item = (&str, &str, &Value)> {
    schema.as_object().into_iter().flatten().flat_map(|(keyword, value)| {
        let held = |way| (holds(keyword, value) == Some(way)).then_some(value);
        let unnamed =
            held(Holds::List).and_then(Value::as_array).into_iter().flatten().chain(held(Holds::One));
        let named = held(Holds::Map).and_then(Value::as_object).into_iter().flatten();
        let parts = unnamed.map(|part| ("", part)).chain(named.map(|(name, part)| (name.as_str(), part)));
        parts.map(move |(name, part)| (keyword.as_str(), name, part))
    })
}

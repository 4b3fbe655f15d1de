//! The JSON Schema keywords that contain subschemas.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    One,
    List,
    Map,
}

/// How this keyword contains subschemas, or `None` if it contains none.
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

/// Whether the keyword's subschemas apply to the value itself, and not to one of its members or items.
pub fn is_in_place(keyword: &str) -> bool {
    matches!(
        keyword,
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "dependentSchemas" | "dependencies"
    )
}

/// Lists the direct subschemas as `(keyword, name, subschema)`. The name is empty unless the keyword holds a
/// map.
pub fn subschemas(schema: &Value) -> impl Iterator<Item = (&str, &str, &Value)> {
    let mut found = Vec::new();
    let Value::Object(keywords) = schema else { return found.into_iter() };
    for (keyword, value) in keywords {
        let keyword = keyword.as_str();
        match (holds(keyword, value), value) {
            (Some(Holds::One), part) => found.push((keyword, "", part)),
            (Some(Holds::List), Value::Array(list)) => {
                found.extend(list.iter().map(|part| (keyword, "", part)))
            }
            (Some(Holds::Map), Value::Object(map)) => {
                found.extend(map.iter().map(|(name, part)| (keyword, name.as_str(), part)))
            }
            _ => {}
        }
    }
    found.into_iter()
}

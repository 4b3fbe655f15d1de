//! Makes one plain value of a result. Wrappers are removed, and JSON in a string is parsed.

use serde_json::{Value, json};

use crate::api::Unwrapped;
use crate::json_size;

/// `left_out` is text that says more than the result's structured part. Both are then kept.
pub fn of_result(result: &Unwrapped, left_out: Option<&str>) -> Value {
    let (structured, text) = match result {
        Unwrapped::Text(_) => return of_json(&result.json()),
        Unwrapped::Json(structured) => (Some(*structured), left_out.map(str::to_owned)),
        Unwrapped::Mixed(mixed) => (mixed.structured_content, Some(mixed.lines().join("\n"))),
    };
    let structured = structured.map(|json| of_json(json.get()));
    match (structured, text.map(|text| simplify(text.into()))) {
        (Some(structured), Some(text)) => json!({"structuredContent": structured, "text": text}),
        (structured, text) => structured.or(text).unwrap_or_default(),
    }
}

pub fn of_json(json: &str) -> Value {
    simplify(parse(json))
}

/// JSON that is too large or too deep to parse counts as text.
pub fn parse(json: &str) -> Value {
    json_size::parse(json).unwrap_or_else(|| json.into())
}

pub fn simplify(mut value: Value) -> Value {
    parse_strings(&mut value);
    while let Some(inner) = wrapped(&mut value) {
        value = inner.take();
    }
    value
}

/// Structured output has to be an object, so servers wrap anything else. FastMCP and the Python SDK use the
/// key `result`, and the reference servers use `content`.
fn wrapped(value: &mut Value) -> Option<&mut Value> {
    let members = value.as_object_mut().filter(|members| members.len() == 1)?;
    members.iter_mut().find(|(key, _)| ["result", "content"].contains(&key.as_str())).map(|(_, inner)| inner)
}

fn parse_strings(value: &mut Value) {
    match value {
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            if let Some(parsed) = json_size::parse(text) {
                *value = parsed;
                parse_strings(value);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(parse_strings),
        Value::Object(members) => members.values_mut().for_each(parse_strings),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_wrapper_is_removed_and_only_collections_are_parsed() {
        for (result, expected) in [
            (json!({"content": "a\nb"}), json!("a\nb")),
            (json!({"result": r#"{"rows": "[1, 2]"}"#}), json!({"rows": [1, 2]})),
            (json!({"result": 1, "more": 2}), json!({"result": 1, "more": 2})),
            (json!({"count": 1}), json!({"count": 1})),
            (json!(["007", "true", "[FILE] a"]), json!(["007", "true", "[FILE] a"])),
        ] {
            assert_eq!(simplify(result), expected);
        }
    }
}

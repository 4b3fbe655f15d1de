//! Makes one plain value of a result, in two steps: its wrappers are removed, and JSON in its strings is parsed.

use serde_json::{Value, json};

use crate::api::Unwrapped;
use crate::json_size;

/// The result without its wrappers. `left_out` is text that says more than its structured part. Both are then kept.
pub fn of_result(result: &Unwrapped, left_out: Option<&str>) -> Value {
    let (structured, text) = match result {
        Unwrapped::Text(blocks) if blocks.len() == 1 => return blocks[0].as_str().into(),
        Unwrapped::Text(_) => return parse(&result.json()),
        Unwrapped::Json(structured) => (Some(*structured), left_out.map(str::to_owned)),
        Unwrapped::Mixed(mixed) => (mixed.structured_content, Some(mixed.lines().join("\n"))),
    };
    match (structured.map(|json| of_json(json.get())), text.map(Value::from)) {
        (Some(structured), Some(text)) => json!({"structuredContent": structured, "text": text}),
        (structured, text) => structured.or(text).unwrap_or_default(),
    }
}

/// The value without its wrapper. A script often returns a list of results, so those lose theirs too.
pub fn of_json(json: &str) -> Value {
    let mut value = parse(json);
    if let Some(inner) = wrapped(&mut value) {
        return inner.take();
    }
    if let Value::Array(items) = &mut value
        && items.iter_mut().all(|item| wrapped(item).is_some())
    {
        return items.iter_mut().filter_map(wrapped).map(Value::take).collect();
    }
    value
}

/// JSON that is too large or too deep to parse counts as text.
pub fn parse(json: &str) -> Value {
    json_size::parse(json).unwrap_or_else(|| json.into())
}

/// Structured output has to be an object, so servers wrap anything else. FastMCP and the Python SDK use the
/// key `result`, and the reference servers use `content`.
fn wrapped(value: &mut Value) -> Option<&mut Value> {
    let members = value.as_object_mut().filter(|members| members.len() == 1)?;
    members.iter_mut().find(|(key, _)| ["result", "content"].contains(&key.as_str())).map(|(_, inner)| inner)
}

/// Replaces each string that holds a JSON object or list with that value. A string that ends in a line break is
/// kept. It is most likely a file, and whoever edits that needs its exact text.
pub fn parse_strings(value: &mut Value) {
    match value {
        Value::String(text) if !text.ends_with('\n') => parse_if_json(value),
        Value::Array(items) => items.iter_mut().for_each(parse_strings),
        Value::Object(members) => members.values_mut().for_each(parse_strings),
        _ => {}
    }
}

/// Parses the value if it is a string that holds a JSON object or list, even if it is a file.
pub fn parse_if_json(value: &mut Value) {
    let text = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    if let Some(parsed) = text.and_then(json_size::parse) {
        *value = parsed;
        parse_strings(value);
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
            (json!([{"content": "a"}, {"result": 1}]), json!(["a", 1])),
            (json!({"content": r#"{"content": "hi"}"#}), json!({"content": "hi"})),
            (json!({"content": "{ \"a\": 1 }\n"}), json!("{ \"a\": 1 }\n")),
            (json!({"result": 1, "more": 2}), json!({"result": 1, "more": 2})),
            (json!({"count": 1}), json!({"count": 1})),
            (json!(["007", "true", "[FILE] a"]), json!(["007", "true", "[FILE] a"])),
        ] {
            let mut value = of_json(&result.to_string());
            parse_strings(&mut value);
            assert_eq!(value, expected);
        }
    }
}

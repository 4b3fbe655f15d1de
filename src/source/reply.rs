//! Builds MCP tool results for the sources that are not MCP servers.

use base64::Engine;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

fn raw(result: &Value) -> Box<RawValue> {
    to_raw_value(result).expect("a `Value` always serializes")
}

pub fn text(text: &str) -> Box<RawValue> {
    raw(&json!({"content": [{"type": "text", "text": text}]}))
}

pub fn failure(text: &str) -> Box<RawValue> {
    raw(&json!({"content": [{"type": "text", "text": text}], "isError": true}))
}

pub fn structured(value: Value) -> Box<RawValue> {
    let mut result = json!({"content": [{"type": "text", "text": value.to_string()}]});
    result["structuredContent"] = value;
    raw(&result)
}

/// A result with binary content. The client that unwraps the result saves the content as an artifact.
pub fn binary(uri: &str, mime_type: &str, bytes: &[u8]) -> Box<RawValue> {
    let blob = base64::engine::general_purpose::STANDARD.encode(bytes);
    raw(&json!({"content": [{
        "type": "resource",
        "resource": {"uri": uri, "mimeType": mime_type, "blob": blob},
    }]}))
}

/// Adds a `_meta` with one member to a result made in this file. It edits the JSON text, to avoid
/// parsing a large result again.
pub fn with_meta(result: &RawValue, key: &str, value: &Value) -> Box<RawValue> {
    let members = result.get().strip_suffix('}').expect("a result is an object");
    RawValue::from_string(format!("{members},\"_meta\":{}}}", json!({key: value})))
        .expect("both parts are valid JSON")
}

//! Turns an answer to a server's form into an MCP elicitation result.

use serde_json::{Map, Value, json};

use super::arguments::Checker;
use crate::error::{Error, Kind, Result};

/// Builds the result. `answer` is either a whole result, or only the content of the form.
///
/// Missing fields get their defaults, and the content must match the schema.
pub fn result(schema: Option<&Value>, answer: Value) -> Result<Value> {
    let fields = || schema.and_then(|schema| schema["properties"].as_object()).into_iter().flatten();
    let has_action_field = fields().any(|(name, _)| name == "action");
    let content = match answer["action"].as_str() {
        Some(action @ ("decline" | "cancel"))
            if !has_action_field || answer.get("content") == Some(&Value::Null) =>
        {
            return Ok(json!({"action": action}));
        }
        Some("accept") if !has_action_field || answer["content"].is_object() => answer["content"].clone(),
        _ => answer,
    };
    let Some(schema) = schema else { return Ok(json!({"action": "accept"})) };
    let mismatch =
        |cause: String| Error::new(Kind::Arguments, format!("the answer does not fit the form: {cause}"));
    let mut content = match content {
        Value::Object(content) => content,
        Value::Null => Map::new(),
        _ => return Err(mismatch("it must be a JSON object".into())),
    };
    for (name, default) in fields().filter_map(|(name, field)| Some((name, field.get("default")?))) {
        content.entry(name).or_insert_with(|| default.clone());
    }
    let content = Value::Object(content);
    let faults: Vec<_> =
        Checker::new(schema.clone()).faults(&content).into_iter().map(|fault| fault.text).collect();
    if faults.is_empty() {
        Ok(json!({"action": "accept", "content": content}))
    } else {
        Err(mismatch(faults.join("; ")))
    }
}

/// Builds an answer that declines or cancels. Its `content: null` keeps it from being read as the content of
/// a form that has a field named `action`.
pub fn refusal(action: &str) -> Value {
    json!({"action": action, "content": null})
}

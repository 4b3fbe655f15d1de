//! The answer to a server's form.

use serde_json::{Map, Value, json};

use super::arguments::Checker;
use crate::error::{Error, Kind, Result};

/// MCP's result for an answer, which is either such a result or the form's content.
///
/// What is left out gets its default, and the content has to fit the schema.
pub fn result(schema: Option<&Value>, answer: Value) -> Result<Value> {
    let fields = || schema.and_then(|schema| schema["properties"].as_object()).into_iter().flatten();
    let is_field = fields().any(|(name, _)| name == "action");
    let content = match answer["action"].as_str() {
        Some(action @ ("decline" | "cancel")) if !is_field || answer.get("content") == Some(&Value::Null) => {
            return Ok(json!({"action": action}));
        }
        Some("accept") if !is_field || answer["content"].is_object() => answer["content"].clone(),
        _ => answer,
    };
    let Some(schema) = schema else { return Ok(json!({"action": "accept"})) };
    let misfit =
        |cause: String| Error::new(Kind::Arguments, format!("the answer does not fit the form: {cause}"));
    let mut content = match content {
        Value::Object(content) => content,
        Value::Null => Map::new(),
        _ => return Err(misfit("it must be a JSON object".into())),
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
        Err(misfit(faults.join("; ")))
    }
}

/// An answer that is a refusal even of a form with a field named `action`.
pub fn refusal(action: &str) -> Value {
    json!({"action": action, "content": null})
}

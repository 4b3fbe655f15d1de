//! Fits what a server said to the revision of the host that hears it.
//!
//! Only what a later revision is known to have added is taken out or put in words.

use serde_json::{Map, Value, json};

use super::rpc;
use super::terms::Terms;
use crate::config::choices::Revision::{self, July2026, June2025, March2025, November2025};

/// The members of a tool, prompt, resource or template, by the revision that brought them.
const MEMBERS: [(&str, Revision); 3] =
    [("title", June2025), ("outputSchema", June2025), ("icons", November2025)];
const LISTS: [&str; 4] = ["tools", "prompts", "resources", "resourceTemplates"];

pub fn identity() -> Value {
    json!({"name": "mcpx", "version": env!("CARGO_PKG_VERSION")})
}

/// What the host declared, as far as its revision has it.
pub fn capabilities(Terms { revision, capabilities, .. }: &Terms) -> Value {
    let mut declared = capabilities.as_object().cloned().unwrap_or_default();
    match declared.get_mut("elicitation") {
        Some(_) if *revision < June2025 => drop(declared.remove("elicitation")),
        Some(modes) if *revision == June2025 => *modes = json!({}),
        _ => {}
    }
    declared.into()
}

/// A stateless result says who gave it.
pub fn stamped(mut result: Value) -> Value {
    if !result["_meta"].is_object() {
        result["_meta"] = json!({});
    }
    result["_meta"][rpc::SERVER_INFO] = identity();
    result
}

pub fn result(method: &str, result: Value, revision: Revision) -> Value {
    let mut result = if let Value::Object(members) = result { members } else { Map::new() };
    for list in LISTS.into_iter().filter(|_| method.ends_with("/list")) {
        objects(result.get_mut(list)).for_each(|item| fit_item(item, list == "tools", revision));
    }
    match method {
        "tools/call" => fit_tool_result(&mut result, revision),
        "prompts/get" => objects(result.get_mut("messages"))
            .filter_map(|message| message.get_mut("content"))
            .for_each(|block| fit_block(block, revision)),
        _ => {}
    }
    if revision < July2026 {
        ["resultType", "ttlMs", "cacheScope"].iter().for_each(|key| drop(result.shift_remove(*key)));
        if let Some(Value::Object(meta)) = result.get_mut("_meta")
            && meta.shift_remove(rpc::SERVER_INFO).is_some()
            && meta.is_empty()
        {
            result.shift_remove("_meta");
        }
        return result.into();
    }
    result.insert("resultType".into(), "complete".into());
    if method.ends_with("/list") || matches!(method, "resources/read" | "server/discover") {
        // It depends on the caller's config, which may change at any time.
        result.entry("ttlMs").or_insert(0.into());
        result.insert("cacheScope".into(), "private".into());
    }
    stamped(result.into())
}

fn objects(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn fit_item(item: &mut Map<String, Value>, is_tool: bool, revision: Revision) {
    MEMBERS.iter().filter(|(_, since)| revision < *since).for_each(|(key, _)| drop(item.shift_remove(*key)));
    if !is_tool {
        return;
    }
    // The gateway waits for a tool's task itself.
    item.shift_remove("execution");
    if revision < March2025 {
        item.shift_remove("annotations");
    }
    if revision < July2026 && item.get("outputSchema").is_some_and(|schema| schema["type"] != "object") {
        item.shift_remove("outputSchema");
    }
    // One tool without this makes some hosts refuse the whole list.
    let schema = item.entry("inputSchema").or_insert(Value::Null);
    if !schema.is_object() {
        *schema = json!({});
    }
    schema["type"] = "object".into();
    without_header_marks(schema);
}

/// They are for the hop to the server, on which mcpx sets the headers.
fn without_header_marks(schema: &mut Value) {
    for property in
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut)
    {
        property.as_object_mut().map(|keywords| keywords.shift_remove("x-mcp-header"));
        without_header_marks(property);
    }
}

fn fit_tool_result(result: &mut Map<String, Value>, revision: Revision) {
    let is_unknown =
        |structured: &Value| revision < June2025 || (revision < July2026 && !structured.is_object());
    let structured = result
        .get("structuredContent")
        .is_some_and(is_unknown)
        .then(|| result.shift_remove("structuredContent"))
        .flatten();
    let Value::Array(content) = result.entry("content").or_insert(json!([])) else { return };
    content.iter_mut().for_each(|block| fit_block(block, revision));
    if let Some(structured) = structured {
        let is_it = |block: &Value| {
            block["text"]
                .as_str()
                .is_some_and(|text| serde_json::from_str::<Value>(text).is_ok_and(|said| said == structured))
        };
        if !content.iter().any(is_it) {
            content.push(text(structured.to_string()));
        }
    }
}

pub fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

fn fit_block(block: &mut Value, revision: Revision) {
    match block["type"].as_str() {
        Some("audio") if revision < March2025 => {
            *block = json!({"type": "resource", "resource": {"uri": "mcpx:audio", "mimeType": block["mimeType"], "blob": block["data"]}});
        }
        Some("resource_link") if revision < June2025 => {
            *block = text(block["uri"].as_str().unwrap_or_default())
        }
        _ => {}
    }
}

pub fn question(mut question: Value, revision: Revision) -> Value {
    if !question["params"].is_object() {
        question["params"] = json!({});
    }
    let Some(params) = question["params"].as_object_mut() else { return question };
    // The server's token and its task mean nothing to the host.
    if let Some(Value::Object(meta)) = params.get_mut("_meta") {
        meta.retain(|key, _| key != "progressToken" && key != "io.modelcontextprotocol/related-task");
    }
    match revision {
        November2025 if params.get("mode").is_some_and(|mode| mode == "url") => {
            params.entry("elicitationId").or_insert_with(|| crate::digest::random_id().into());
        }
        November2025 => {}
        July2026 => drop(params.shift_remove("elicitationId")),
        _ => drop(params.shift_remove("mode")),
    }
    question
}

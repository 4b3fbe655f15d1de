//! The HTTP routes that serve each tool to programs without an MCP client, and their OpenAPI document.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::operations::Offer;
use crate::catalog::components::Components;
use crate::catalog::names;
use crate::display::summary;

pub const SESSION_HEADER: &str = "Mcpx-Session";
pub const DIRECTORY_HEADER: &str = "Mcpx-Directory";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Unwrapped,
    Envelope,
}

impl Form {
    fn prefix(self) -> &'static str {
        match self {
            Self::Unwrapped => "/v1/tools",
            Self::Envelope => "/v1/envelopes",
        }
    }

    /// Returns the form that the path's prefix selects, and the decoded segments after the prefix.
    pub fn of(path: &str) -> Option<(Self, Vec<String>)> {
        for form in [Self::Unwrapped, Self::Envelope] {
            let Some(rest) = path.strip_prefix(form.prefix()) else { continue };
            if rest.is_empty() || rest.starts_with('/') {
                let segments = rest.split('/').filter(|segment| !segment.is_empty());
                let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
                return Some((form, segments.map(decode).collect()));
            }
        }
        None
    }
}

/// Returns the OpenAPI document. Without a `url`, its paths are relative to the daemon's address.
pub fn document(offers: &[Offer], form: Form, url: Option<&str>) -> Value {
    let tools: Vec<_> = offers
        .iter()
        .flat_map(|offer| offer.tools.iter().map(move |tool| (&offer.namespace, tool)))
        .collect();
    let text = |tool: &'_ Map<String, Value>, key| {
        tool.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
    };
    let full_name = |(namespace, tool): &(&String, Map<String, Value>)| match offers.len() {
        1 => text(tool, "name"),
        _ => format!("{namespace}.{}", text(tool, "name")),
    };
    let full_names: Vec<_> = tools.iter().map(full_name).collect();
    let ids = names::assign(&full_names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut components = Components::default();
    let mut paths = Map::new();
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    for ((namespace, tool), id) in tools.iter().zip(ids) {
        let mut schema = |key| {
            tool.get(key)
                .filter(|schema| schema.is_object())
                .map(|schema| components.adopt(namespace, schema))
        };
        let input = schema("inputSchema").unwrap_or(json!({"type": "object"}));
        let output = schema("outputSchema");
        let result = match (form, output.unwrap_or(json!({}))) {
            (Form::Unwrapped, output) => output,
            (Form::Envelope, output) => json!({"type": "object", "properties": {
                "content": {"type": "array", "items": {"type": "object"}},
                "structuredContent": output,
                "isError": {"type": "boolean"},
            }}),
        };
        let description = text(tool, "description");
        let is_required = input["required"].get(0).is_some();
        let operation = json!({
            "operationId": id,
            "tags": [namespace],
            "summary": summary(&description, 120),
            "description": description,
            "requestBody": {"required": is_required, "content": content(input)},
            "responses": {
                "200": {"description": "The tool's result.", "content": content(result)},
                "default": {"$ref": "#/components/responses/Error"},
            },
        });
        let path =
            format!("{}/{namespace}/{}", form.prefix(), utf8_percent_encode(&text(tool, "name"), RESERVED));
        paths.insert(path, json!({"post": operation}));
    }
    let error = json!({"type": "object", "required": ["error"], "properties": {"error": {
        "type": "object",
        "required": ["kind", "message"],
        "properties": {"kind": {"type": "string"}, "message": {"type": "string"}, "hint": {"type": ["string", "null"]}},
    }}});
    let title = if let [offer] = offers { &offer.namespace } else { "mcpx" };
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": title,
            "version": env!("CARGO_PKG_VERSION"),
            "description": format!("Tools that mcpx serves. Calls with the same {SESSION_HEADER} header are one session."),
        },
        "servers": [{"url": url.unwrap_or("/")}],
        "security": [{"token": []}, {}],
        "paths": {},
        "components": {
            "schemas": {},
            "responses": {"Error": {"description": "What failed, and why.", "content": content(error)}},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "Needed over TCP."}},
        },
    });
    document["paths"] = paths.into();
    document["components"]["schemas"] = components.schemas.into();
    document
}

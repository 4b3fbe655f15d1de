//! An adapter's tools, as MCP would list them.

use std::borrow::Cow;

use serde_json::value::to_raw_value;
use serde_json::{Map, Value, json};

use crate::catalog::Listing;
use crate::config::adapter::{Adapter, Param, Tool, Type};

pub fn tools(adapter: &Adapter) -> Cow<'_, [Tool]> {
    let bare = || Tool {
        name: "run".into(),
        description: format!("[bare] {}", adapter.description),
        params: vec![Param { repeat: true, required: true, ..Param::new("args", Type::String) }],
        ..Tool::default()
    };
    if adapter.bare { vec![bare()].into() } else { adapter.tools.as_slice().into() }
}

/// The tool's parameters, plus one for stdin if the adapter does not declare it.
pub fn params(tool: &Tool) -> Cow<'_, [Param]> {
    let mut params = Cow::from(&tool.params);
    if let Some(name) =
        tool.stdin.as_ref().filter(|name| tool.params.iter().all(|param| param.name != **name))
    {
        params
            .to_mut()
            .push(Param { description: "What the program reads".into(), ..Param::new(name, Type::String) });
    }
    params
}

pub fn of(adapter: &Adapter) -> Listing {
    let listed = |tool: &Tool| {
        let params = params(tool);
        let properties: Map<_, _> = params.iter().map(|param| (param.name.clone(), schema(param))).collect();
        let required = params.iter().filter(|param| param.required && param.default.is_none());
        let required: Vec<_> = required.map(|param| &param.name).collect();
        let input = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        to_raw_value(&json!({"name": tool.name, "description": tool.description, "inputSchema": input})).ok()
    };
    Listing { tools: tools(adapter).iter().filter_map(listed).collect(), ..Listing::default() }
}

fn schema(param: &Param) -> Value {
    let mut schema = json!({"type": param.kind});
    if !param.choices.is_empty() {
        schema["enum"] = param.choices.clone().into();
    }
    if let Some(count) = param.count {
        schema = json!({"type": "array", "items": schema, "minItems": count, "maxItems": count});
    }
    if param.repeat {
        schema = json!({"type": "array", "items": schema});
    }
    if !param.description.is_empty() {
        schema["description"] = param.description.as_str().into();
    }
    if let Some(default) = &param.default {
        schema["default"] = default.clone();
    }
    schema
}

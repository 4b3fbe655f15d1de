//! The JSON Schema of a manifest, for editors.

use serde_json::{Value, json};

use super::manifest::{MAX_DESCRIPTION, MAX_ID, MAX_ITEMS, MAX_NAME, REQUIRED, Runtime};
use crate::config::schema::server_options;

pub fn manifest() -> Value {
    let mut options = server_options();
    if let Some(properties) = options["properties"].as_object_mut() {
        properties.shift_remove("aliasOf");
    }
    for (key, about) in [
        ("optionalEnv", "Variables that it can do without."),
        ("requires", "Programs that it needs besides its runtime."),
    ] {
        options["properties"][key] =
            json!({"type": "array", "items": {"type": "string"}, "description": about});
    }
    options["description"] = "How the daemon pools it; as in a config entry.".into();
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "mcpx module",
        "type": "object",
        "required": REQUIRED,
        "properties": {
            "id": {"type": "string", "pattern": "^[a-z0-9][a-z0-9-]*$", "maxLength": MAX_ID},
            "name": {"type": "string", "minLength": 1, "maxLength": MAX_NAME},
            "runtime": {"enum": Runtime::WORDS},
            "entry": {
                "type": "string",
                "pattern": "^(?!/|\\.\\.(/|$)).",
                "description": "A path within the module's folder; for docker, the image.",
            },
            "version": {
                "type": "string",
                "pattern": "^((0|[1-9][0-9]*)\\.){2}(0|[1-9][0-9]*)(-[0-9A-Za-z.-]+)?(\\+[0-9A-Za-z.-]+)?$",
            },
            "description": {"type": "string", "maxLength": MAX_DESCRIPTION},
            "env": {
                "type": "object",
                "maxProperties": MAX_ITEMS,
                "additionalProperties": {"type": "string"},
                "description": "Defaults: text, $env:VAR, $file:PATH or $cmd:COMMAND. An empty one means required.",
            },
            "args": {"type": "array", "maxItems": MAX_ITEMS, "items": {"type": "string"}},
            "mcpx": options,
        },
    })
}

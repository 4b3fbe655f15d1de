//! Generates the OpenAPI document of the daemon's API from the operations' types.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{Caller, Notice, PREFIX, operations};
use crate::error::Error;

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let generator = &mut settings.into_generator();
    let caller = generator.subschema_for::<Caller>();
    let notice = generator.subschema_for::<Notice>();
    let error = generator.subschema_for::<Error>();
    let line_schema = |key: &str, schema: &Schema| json!({"type": "object", "properties": {key: schema}, "required": [key]});
    let response = |about: &str, schema| json!({"description": about, "content": {"application/x-ndjson": {"schema": schema}}});
    let path_item = |(name, params, reply): (&str, _, _)| {
        let body = json!({"type": "object", "properties": {"caller": caller, "params": params}});
        let any_line = json!({"oneOf": [line_schema("notice", &notice), line_schema("result", &reply), line_schema("error", &error)]});
        let operation = json!({
            "operationId": name.replace('/', "_"),
            "requestBody": {"content": {"application/json": {"schema": body}}},
            "responses": {
                "200": response("One JSON value a line: any notices, and then the result or an error.", any_line),
                "default": response("An error that no notice came before.", line_schema("error", &error)),
            },
        });
        (format!("{PREFIX}{name}"), json!({"post": operation}))
    };
    let paths: Map<_, _> = operations::schemas(generator).into_iter().map(path_item).collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "mcpx", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "Needed over TCP."}},
        },
    })
}

//! The OpenAPI document of this API, made from the types that serve it.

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
    let line = |key: &str, schema: &Schema| json!({"type": "object", "properties": {key: schema}, "required": [key]});
    let lines = |about: &str, schema| json!({"description": about, "content": {"application/x-ndjson": {"schema": schema}}});
    let path = |(name, params, reply): (&str, _, _)| {
        let body = json!({"type": "object", "properties": {"caller": caller, "params": params}});
        let any = json!({"oneOf": [line("notice", &notice), line("result", &reply), line("error", &error)]});
        let operation = json!({
            "operationId": name.replace('/', "_"),
            "requestBody": {"content": {"application/json": {"schema": body}}},
            "responses": {
                "200": lines("One JSON value a line: any notices, and then the result or an error.", any),
                "default": lines("An error that no notice came before.", line("error", &error)),
            },
        });
        (format!("{PREFIX}{name}"), json!({"post": operation}))
    };
    let paths: Map<_, _> = operations::schemas(generator).into_iter().map(path).collect();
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

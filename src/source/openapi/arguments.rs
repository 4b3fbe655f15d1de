//! Builds a tool's input schema from an operation's parameters and body.

use serde_json::{Map, Value};

/// A tool's input schema that is being built.
#[derive(Default)]
pub struct Arguments {
    pub properties: Map<String, Value>,
    pub required: Vec<String>,
    /// The schema for `additionalProperties`, if there is one.
    pub additional: Option<Value>,
}

impl Arguments {
    /// Adds an argument and returns its name. If `name` is already used, `location` is appended to it.
    pub fn add(&mut self, name: &str, location: &str, schema: Value, is_required: bool) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name = format!("{name}_{location}");
        }
        self.properties.insert(name.clone(), schema);
        if is_required {
            self.required.push(name.clone());
        }
        name
    }

    pub fn schema(self) -> Value {
        let mut schema = Map::new();
        schema.insert("type".into(), "object".into());
        schema.insert("properties".into(), self.properties.into());
        if !self.required.is_empty() {
            schema.insert("required".into(), self.required.into());
        }
        if let Some(additional) = self.additional {
            schema.insert("additionalProperties".into(), additional);
        }
        schema.into()
    }
}

//! A catalog as the user's `overrides` show it: with tools renamed, described anew, or with arguments fixed.

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde_json::value::to_raw_value;
use serde_json::{Map, Value};

use super::shared::parse_schema;
use super::tool::Origin;
use super::{Catalog, Tool, assign_names, names};

#[derive(Clone, Default, Serialize)]
pub struct Override {
    /// Any of the real tool's names.
    #[serde(skip)]
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub args: Map<String, Value>,
}

impl Tool {
    /// Its real names, and those that the overrides give it. A restriction may use any of them.
    pub fn names_under(&self, overrides: &[Override]) -> Vec<String> {
        let real = self.real();
        let own = overrides.iter().filter(|next| real.answers_to(&next.tool));
        let given = own.flat_map(|next| &next.name).flat_map(|name| [name.clone(), names::identifier(name)]);
        real.names().into_iter().map(str::to_owned).chain(given).collect()
    }
}

impl Catalog {
    /// Of two overrides for one tool, the later one's name and description win, and the earlier one's arguments.
    /// So an alias can rename a tool, and cannot free an argument that its target has fixed.
    pub fn with_overrides(self: &Arc<Self>, overrides: &[Override]) -> Self {
        let show = |(index, real): (usize, &Tool)| {
            let mut merged = Override::default();
            for next in overrides.iter().filter(|next| real.answers_to(&next.tool)) {
                merged.name = next.name.clone().or(merged.name);
                merged.description = next.description.clone().or(merged.description);
                for (key, value) in &next.args {
                    merged.args.entry(key).or_insert_with(|| value.clone());
                }
            }
            let Override { name, description, args, .. } = merged;
            let mut tool = real.copy();
            if !args.is_empty() {
                tool.input = to_raw_value(&without(parse_schema(real.input.as_deref()), &args)).ok();
            }
            tool.name = name.unwrap_or(tool.name);
            tool.description = description.unwrap_or(tool.description);
            tool.origin = Some(Box::new(Origin { catalog: self.clone(), index, fixed_args: args }));
            tool
        };
        let mut tools: Vec<_> = self.tools.iter().enumerate().map(show).collect();
        // A new name hides any other tool of that name.
        let is_renamed = |tool: &Tool| tool.name != tool.real().name;
        let new_names: Vec<_> =
            tools.iter().filter(|tool| is_renamed(tool)).map(|tool| tool.name.clone()).collect();
        tools.retain(|tool| is_renamed(tool) || !new_names.contains(&tool.name));
        assign_names(&mut tools);
        Self {
            title: self.title.clone(),
            instructions: self.instructions.clone(),
            tools,
            resources: self.resources.clone(),
            templates: self.templates.clone(),
            prompts: self.prompts.clone(),
            is_changeable: self.is_changeable,
            ttl_ms: self.ttl_ms,
            shared: self.shared.clone(),
            index: OnceLock::new(),
            passage_keys: OnceLock::new(),
        }
    }
}

fn without(mut schema: Value, args: &Map<String, Value>) -> Value {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !args.contains_key(name));
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name.as_str().is_none_or(|name| !args.contains_key(name)));
    }
    schema
}

//! Converts tools' schemas for use in an OpenAPI document, and moves their definitions into its `components`.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::keywords::{Holds, holds, is_in_place, subschemas};
use super::names;
use super::schema_type::follow;

#[derive(Default)]
pub struct Components {
    pub schemas: Map<String, Value>,
    /// The name of each component, keyed by its `definition_digest`.
    names: HashMap<String, String>,
}

impl Components {
    /// Converts a schema for use in the document. Tools that have identical definitions share one component.
    pub fn adopt(&mut self, namespace: &str, root: &Value) -> Value {
        let mut converter = Converter {
            components: self,
            namespace,
            root,
            name_by_reference: HashMap::new(),
            waiting: Vec::new(),
        };
        let schema = converter.converted(root);
        while let Some((name, definition)) = converter.waiting.pop() {
            converter.components.schemas[&name] = converter.converted(definition);
        }
        schema
    }
}

struct Converter<'a> {
    components: &'a mut Components,
    namespace: &'a str,
    root: &'a Value,
    /// The component name for each `$ref` in this schema.
    name_by_reference: HashMap<String, String>,
    /// Components that have a name, and whose definitions are not converted yet.
    waiting: Vec<(String, &'a Value)>,
}

impl<'a> Converter<'a> {
    /// Returns a converted copy. A schema that is still invalid becomes `{}`, so that the document stays
    /// valid.
    fn converted(&mut self, schema: &Value) -> Value {
        let mut schema = schema.clone();
        self.convert(&mut schema);
        if jsonschema::draft202012::meta::is_valid(&schema) { schema } else { json!({}) }
    }

    fn convert(&mut self, schema: &mut Value) {
        let Value::Object(keywords) = schema else { return };
        keywords.retain(|keyword, value| match keyword.as_str() {
            "$schema" | "$id" | "$anchor" | "$defs" | "definitions" => false,
            "required" => value.is_array(),
            "default" => !value.is_null(),
            _ => true,
        });
        upgrade_keywords(keywords);
        match keywords.get("$ref").and_then(Value::as_str).and_then(|reference| self.component(reference)) {
            Some(name) => keywords["$ref"] = format!("#/components/schemas/{name}").into(),
            None => {
                keywords.shift_remove("$ref");
            }
        }
        for (keyword, value) in keywords {
            match (holds(keyword, value), value) {
                (Some(Holds::List), Value::Array(list)) => {
                    list.iter_mut().for_each(|part| self.convert(part))
                }
                (Some(Holds::Map), Value::Object(map)) => {
                    map.values_mut().for_each(|part| self.convert(part))
                }
                (Some(Holds::One), part) => self.convert(part),
                _ => {}
            }
        }
    }

    fn component(&mut self, reference: &str) -> Option<String> {
        if let Some(name) = self.name_by_reference.get(reference) {
            return Some(name.clone());
        }
        let definition = follow(self.root, reference).filter(|_| !is_circular(self.root, reference))?;
        let Components { schemas, names } = &mut *self.components;
        let name = names.entry(definition_digest(self.root, reference)).or_insert_with(|| {
            let base_name =
                reference.rsplit_once('/').map_or("Root".into(), |(_, last)| names::identifier(last));
            let numbered = (2..).map(|number| format!("{base_name}{number}"));
            let mut candidates =
                [base_name.clone(), format!("{}_{base_name}", self.namespace)].into_iter().chain(numbered);
            let name = candidates.find(|name| !schemas.contains_key(name)).expect("endless");
            schemas.insert(name.clone(), Value::Null);
            self.waiting.push((name.clone(), definition));
            name
        });
        self.name_by_reference.insert(reference.to_owned(), name.clone());
        Some(name.clone())
    }
}

/// Whether validation could return to this reference with the same value, and so never end.
fn is_circular(root: &Value, reference: &str) -> bool {
    let mut waiting = Vec::from_iter(follow(root, reference));
    let mut seen = HashSet::new();
    while let Some(schema) = waiting.pop() {
        for (keyword, _, subschema) in subschemas(schema) {
            if is_in_place(keyword) {
                waiting.push(subschema);
            }
        }
        if let Some(next) = schema["$ref"].as_str()
            && seen.insert(next)
        {
            waiting.extend(follow(root, next));
        }
    }
    seen.contains(reference)
}

/// Hashes a definition together with every definition that it refers to.
fn definition_digest(root: &Value, reference: &str) -> String {
    fn references<'a>(value: &'a Value, found: &mut indexmap::IndexSet<&'a str>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| references(item, found)),
            Value::Object(members) => {
                found.extend(members.get("$ref").and_then(Value::as_str));
                members.values().for_each(|member| references(member, found));
            }
            _ => {}
        }
    }
    let mut found = indexmap::IndexSet::from([reference]);
    let mut parts = Vec::new();
    while let Some(&next) = found.get_index(parts.len()) {
        let definition = follow(root, next).unwrap_or(&Value::Null);
        references(definition, &mut found);
        parts.push((next, definition));
    }
    crate::digest::sha256(&serde_json::to_vec(&parts).expect("made of JSON"))
}

/// Rewrites keywords from older JSON Schema drafts in their 2020-12 form.
fn upgrade_keywords(keywords: &mut Map<String, Value>) {
    if keywords.get("items").is_some_and(Value::is_array) {
        let members = keywords.shift_remove("items");
        let rest = keywords.shift_remove("additionalItems");
        if let Some(members) = members {
            keywords.insert("prefixItems".into(), members);
        }
        if let Some(rest) = rest {
            keywords.insert("items".into(), rest);
        }
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = keywords.get(exclusive).and_then(Value::as_bool) {
            keywords.shift_remove(exclusive);
            if is_exclusive && let Some(limit) = keywords.shift_remove(bound) {
                keywords.insert(exclusive.into(), limit);
            }
        }
    }
    if keywords.shift_remove("nullable") == Some(true.into())
        && let Some(kind @ Value::String(_)) = keywords.get_mut("type")
    {
        *kind = json!([kind.take(), "null"]);
    }
}

//! Moves tools' schemas into an OpenAPI document: into its dialect, and with their definitions among its components.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::keywords::{Holds, holds, is_in_place, subschemas};
use super::names;
use super::schema_type::follow;

#[derive(Default)]
pub struct Components {
    pub schemas: Map<String, Value>,
    /// What each component was made from: its own text, and that of all that it refers to.
    names: HashMap<String, String>,
}

impl Components {
    /// The schema as it can stand in the document. Tools that have a definition alike share its component.
    pub fn adopt(&mut self, namespace: &str, root: &Value) -> Value {
        let mut adoption =
            Adoption { components: self, namespace, root, given: HashMap::new(), waiting: Vec::new() };
        let schema = adoption.whole(root);
        while let Some((name, definition)) = adoption.waiting.pop() {
            adoption.components.schemas[&name] = adoption.whole(definition);
        }
        schema
    }
}

struct Adoption<'a> {
    components: &'a mut Components,
    namespace: &'a str,
    root: &'a Value,
    /// The component for each `$ref` of this schema.
    given: HashMap<String, String>,
    waiting: Vec<(String, &'a Value)>,
}

impl<'a> Adoption<'a> {
    /// One that is still not valid says nothing, since it would spoil the whole document.
    fn whole(&mut self, schema: &Value) -> Value {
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
        modernise(keywords);
        match keywords.get("$ref").and_then(Value::as_str).and_then(|reference| self.component(reference)) {
            Some(name) => keywords["$ref"] = format!("#/components/schemas/{name}").into(),
            None => drop(keywords.shift_remove("$ref")),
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
        if let Some(name) = self.given.get(reference) {
            return Some(name.clone());
        }
        let definition = follow(self.root, reference).filter(|_| !is_circular(self.root, reference))?;
        let Components { schemas, names } = &mut *self.components;
        let name = names.entry(essence(self.root, reference)).or_insert_with(|| {
            let own = reference.rsplit_once('/').map_or("Root".into(), |(_, last)| names::identifier(last));
            let numbered = (2..).map(|number| format!("{own}{number}"));
            let mut candidates =
                [own.clone(), format!("{}_{own}", self.namespace)].into_iter().chain(numbered);
            let name = candidates.find(|name| !schemas.contains_key(name)).expect("endless");
            schemas.insert(name.clone(), Value::Null);
            self.waiting.push((name.clone(), definition));
            name
        });
        self.given.insert(reference.to_owned(), name.clone());
        Some(name.clone())
    }
}

/// Whether checking a value against it would come back to it with that same value, and so never end.
fn is_circular(root: &Value, reference: &str) -> bool {
    let mut waiting = Vec::from_iter(follow(root, reference));
    let mut seen = HashSet::new();
    while let Some(schema) = waiting.pop() {
        waiting
            .extend(subschemas(schema).filter(|(keyword, ..)| is_in_place(keyword)).map(|(.., part)| part));
        waiting.extend(
            schema["$ref"].as_str().filter(|next| seen.insert(*next)).and_then(|next| follow(root, next)),
        );
    }
    seen.contains(reference)
}

/// A digest of a definition and of all that it refers to.
fn essence(root: &Value, reference: &str) -> String {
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

/// Writes the keywords of older drafts as 2020-12 has them.
fn modernise(keywords: &mut Map<String, Value>) {
    if keywords.get("items").is_some_and(Value::is_array) {
        let members = keywords.shift_remove("items");
        let rest = keywords.shift_remove("additionalItems");
        keywords.extend(
            members
                .map(|list| ("prefixItems".into(), list))
                .into_iter()
                .chain(rest.map(|rest| ("items".into(), rest))),
        );
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = keywords.get(exclusive).and_then(Value::as_bool) {
            keywords.shift_remove(exclusive);
            let limit = is_exclusive.then(|| keywords.shift_remove(bound)).flatten();
            keywords.extend(limit.map(|limit| (exclusive.into(), limit)));
        }
    }
    if keywords.shift_remove("nullable") == Some(true.into())
        && let Some(kind @ Value::String(_)) = keywords.get_mut("type")
    {
        *kind = json!([kind.take(), "null"]);
    }
}

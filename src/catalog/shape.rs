//! The shape of a tool's results: their types and field names, and nothing of their data.
//!
//! `{"alice": 3}` and `{"width": 3}` look alike. So a key counts as a field's name only on evidence:
//! most of its object's keys use words that fields commonly have, or that the server's catalog does.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Catalog;
use super::words::{stem, terms};

const MAX_DEPTH: usize = 6;
/// For one object, and for a whole shape.
const MAX_FIELDS: usize = 64;
const MAX_NODES: usize = 400;
/// How many of a list's items, or of a map's values, are looked at.
const SAMPLE: usize = 32;

/// A union of all that has been seen. With nothing in it, it is `unknown`.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// JSON Schema's words for them, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scalars: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Shape>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<Object>,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Object {
    /// Each with whether it has always been there.
    fields: IndexMap<String, (Shape, bool)>,
    /// The values under keys that are data.
    rest: Option<Box<Shape>>,
}

static COMMON: LazyLock<HashSet<String>> =
    LazyLock::new(|| include_str!("field_words.txt").split_whitespace().map(stem).collect());

/// Tells a field's name from a key that is data.
pub struct Judge<'a> {
    catalog: &'a Catalog,
    /// The text among the call's arguments, which a server may have made a key of.
    given: &'a HashSet<String>,
}

impl<'a> Judge<'a> {
    pub fn new(catalog: &'a Catalog, given: &'a HashSet<String>) -> Self {
        Self { catalog, given }
    }

    fn could_be_field(&self, key: &str) -> bool {
        let digits = key.chars().filter(char::is_ascii_digit).count();
        let body = key.trim_start_matches(['_', '$', '@']);
        key.len() <= 40
            && digits <= 2
            && body.starts_with(|c: char| c.is_ascii_alphabetic())
            && body.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
            // The names of environment variables, currencies and tickers are data.
            && (body.chars().any(|c| c.is_ascii_lowercase()) || ["ID", "URL"].contains(&body))
            && !self.given.contains(key)
    }

    fn is_familiar(&self, key: &str) -> bool {
        let is_known = |term: String| COMMON.contains(&term) || self.catalog.index().has(&term);
        self.could_be_field(key) && (["from", "to"].contains(&key) || terms(key).any(is_known))
    }

    fn fields<'v>(&self, members: &'v Map<String, Value>) -> Vec<&'v String> {
        let keys = || members.keys().take(MAX_FIELDS);
        let familiar: Vec<_> = keys().filter(|key| self.is_familiar(key)).collect();
        // A map's values are all of one kind, and a record's seldom are.
        let is_mixed = members.values().map(std::mem::discriminant).collect::<HashSet<_>>().len() > 1;
        match familiar.len() {
            n if is_mixed && n * 4 >= keys().len() * 3 => {
                keys().filter(|key| self.could_be_field(key)).collect()
            }
            n if n * 2 > keys().len() || (is_mixed && n * 3 >= keys().len()) => familiar,
            _ => Vec::new(),
        }
    }
}

impl Shape {
    pub fn of(value: &Value, judge: &Judge) -> Self {
        Self::at(value, judge, 0)
    }

    fn at(value: &Value, judge: &Judge, depth: usize) -> Self {
        let scalar = |word: &str| Self { scalars: vec![word.to_owned()], ..Self::default() };
        let inner = |value: &Value| {
            if depth < MAX_DEPTH { Self::at(value, judge, depth + 1) } else { Self::default() }
        };
        let all_of = |values: Vec<&Value>| values.into_iter().map(inner).reduce(Self::merge).map(Box::new);
        match value {
            Value::Null => scalar("null"),
            Value::Bool(_) => scalar("boolean"),
            Value::Number(_) => scalar("number"),
            Value::String(_) => scalar("string"),
            Value::Array(items) => Self {
                items: Some(all_of(items.iter().take(SAMPLE).collect()).unwrap_or_default()),
                ..Self::default()
            },
            Value::Object(members) => {
                let named = judge.fields(members);
                let others = members.iter().filter(|(key, _)| !named.contains(key)).map(|(_, value)| value);
                let rest = all_of(others.take(SAMPLE).collect());
                let fields = named.iter().map(|&key| (key.clone(), (inner(&members[key]), true))).collect();
                Self { object: Some(Object { fields, rest }), ..Self::default() }
            }
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.scalars.extend(other.scalars);
        self.scalars.sort();
        self.scalars.dedup();
        let object = self.object.into_iter().chain(other.object).reduce(Object::merge);
        Self { scalars: self.scalars, items: merged(self.items, other.items), object }
    }

    /// The shape without its deepest levels, as far as it takes to fit the limit.
    pub fn bounded(mut self) -> Self {
        let _ = (0..=MAX_DEPTH).rev().find(|depth| self.cut(*depth) <= MAX_NODES);
        self
    }

    /// Drops what is deeper than this, and counts what is left.
    fn cut(&mut self, depth: usize) -> usize {
        let (fields, rest) =
            self.object.as_mut().map(|object| (&mut object.fields, &mut object.rest)).unzip();
        let inner = fields.into_iter().flatten().map(|(_, (shape, _))| shape);
        let inner = inner.chain(rest.into_iter().flatten().chain(&mut self.items).map(|shape| &mut **shape));
        let count = |shape: &mut Self| match depth.checked_sub(1) {
            Some(depth) => shape.cut(depth),
            None => {
                *shape = Self::default();
                1
            }
        };
        1 + inner.map(count).sum::<usize>()
    }

    pub fn schema(&self) -> Value {
        let mut kinds: Vec<Value> = Vec::new();
        kinds.extend(self.object.iter().map(Object::schema));
        kinds.extend(self.items.iter().map(|items| json!({"type": "array", "items": items.schema()})));
        kinds.extend(self.scalars.iter().rev().map(|word| json!({"type": word})));
        // A field that has only been seen empty may hold anything.
        if self.scalars == ["null"] && kinds.len() == 1 { json!({}) } else { json!({"anyOf": kinds}) }
    }
}

fn merged(a: Option<Box<Shape>>, b: Option<Box<Shape>>) -> Option<Box<Shape>> {
    a.into_iter().chain(b).map(|shape| *shape).reduce(Shape::merge).map(Box::new)
}

impl Object {
    fn is_map(&self) -> bool {
        self.fields.is_empty() && self.rest.is_some()
    }

    fn merge(mut self, other: Self) -> Self {
        let is_map = self.is_map() || other.is_map();
        self.fields.iter_mut().for_each(|(key, (_, always))| *always &= other.fields.contains_key(key));
        for (key, (shape, always)) in other.fields {
            match self.fields.get_mut(&key) {
                Some(own) => *own = (std::mem::take(&mut own.0).merge(shape), own.1 && always),
                None => drop(self.fields.insert(key, (shape, false))),
            }
        }
        self.rest = merged(self.rest, other.rest);
        // Where keys have once been data, those that passed for names were data too.
        let kept = if is_map { 0 } else { self.fields.len().min(MAX_FIELDS) };
        for (shape, _) in self.fields.split_off(kept).into_values() {
            self.rest = merged(self.rest, Some(Box::new(shape)));
        }
        self
    }

    fn schema(&self) -> Value {
        let properties: Map<_, _> =
            self.fields.iter().map(|(key, (shape, _))| (key.clone(), shape.schema())).collect();
        let required: Vec<_> =
            self.fields.iter().filter(|(_, (_, always))| *always).map(|(key, _)| key).collect();
        let rest = self.rest.as_ref().map_or(self.fields.is_empty().into(), |rest| rest.schema());
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": rest})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::declarations::{self, Form};
    use crate::catalog::sample::Sample;

    fn learned(results: Value) -> String {
        let sample = Sample::new("ns", json!([{"name": "t", "description": "Gives a zodiac sign"}]));
        let given = HashSet::from(["my_list".to_owned()]);
        let judge = Judge::new(&sample.catalog, &given);
        let shapes = results.as_array().unwrap().iter().map(|result| Shape::of(result, &judge));
        let observed = [("t".to_owned(), shapes.reduce(Shape::merge).unwrap().bounded().schema())].into();
        let text =
            declarations::write(Form::TypeScript, sample.view(), &[&sample.catalog.tools[0]], &observed);
        text.split_once("/* observed */ ").unwrap().1.rsplit_once(">;").unwrap().0.to_owned()
    }

    #[test]
    fn results_add_up_to_one_type() {
        for (results, meant) in [
            (json!(["a", 1]), "string | number"),
            (json!([{"id": 1, "zodiac": "x"}, {"id": null}]), "{ id: number | null; zodiac?: string }"),
            (
                json!([[], [{"name": "a", "tags": []}, {"name": "b", "tags": ["t"]}]]),
                "{ name: string; tags: string[] }[]",
            ),
            (
                json!([{"id": 1, "name": "", "url": "", "gravatar": null}]),
                "{ id: number; name: string; url: string; gravatar: unknown }",
            ),
        ] {
            assert_eq!(learned(results), meant);
        }
    }

    #[test]
    fn keys_that_are_data_are_not_kept() {
        for results in [
            json!([{"alice": 3, "bob": 5}]),
            json!([{"alice": 3, "total": 3}]),
            json!([{"user@example.com": 1}]),
            json!([{"user_12345": 1, "src/file.rs": 2, "2026-01-01": 3}]),
            json!([{"API_TOKEN": 1, "HOME": 2}]),
            json!([{"my_list": 1}]),
            json!([{"name": 1}, {"alice": 1}, {"name": 2}]),
        ] {
            assert_eq!(learned(results.clone()), "{ [key: string]: number }", "{results}");
        }
    }

    #[test]
    fn a_shape_is_bounded_however_large_the_result() {
        let keys = ["id", "name", "url", "type", "size", "path", "text", "code"];
        let nested = (0..5).fold(json!(1), |inner, _| keys.iter().map(|key| (*key, inner.clone())).collect());
        assert!(learned(json!([nested])).matches(':').count() <= MAX_NODES);
    }
}

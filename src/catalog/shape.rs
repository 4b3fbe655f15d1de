//! Infers the shape of a tool's results: their types and field names, but none of their data.
//!
//! A key can be data too: `{"alice": 3}` looks just like `{"width": 3}`. So keys count as field names only if
//! most keys of the object use words that are common in field names, or that occur in the server's catalog.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Catalog;
use super::words::{stem, terms};

const MAX_DEPTH: usize = 6;
/// The most fields in one object.
const MAX_FIELDS: usize = 64;
/// The most nodes in a whole shape.
const MAX_NODES: usize = 400;
/// How many items of a list, or values of a map, are examined.
const SAMPLE_SIZE: usize = 32;

/// The union of all values seen so far. An empty shape means `unknown`.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// The JSON Schema names of the scalar types, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scalars: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Shape>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<Object>,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Object {
    /// Each field's shape, and whether the field was present in every result.
    fields: IndexMap<String, (Shape, bool)>,
    /// The shape of the values whose keys are data.
    rest: Option<Box<Shape>>,
}

static COMMON_FIELD_WORDS: LazyLock<HashSet<String>> =
    LazyLock::new(|| include_str!("field_words.txt").split_whitespace().map(stem).collect());

/// Decides which keys of an object are field names, and which are data.
pub struct KeyClassifier<'a> {
    catalog: &'a Catalog,
    /// The strings in the call's arguments. A server may use them as keys, and such keys are data.
    argument_strings: &'a HashSet<String>,
}

impl<'a> KeyClassifier<'a> {
    pub fn new(catalog: &'a Catalog, argument_strings: &'a HashSet<String>) -> Self {
        Self { catalog, argument_strings }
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
            && !self.argument_strings.contains(key)
    }

    fn is_familiar(&self, key: &str) -> bool {
        let is_known =
            |term: String| COMMON_FIELD_WORDS.contains(&term) || self.catalog.index().has_term(&term);
        self.could_be_field(key) && (["from", "to"].contains(&key) || terms(key).any(is_known))
    }

    fn fields<'v>(&self, members: &'v Map<String, Value>) -> Vec<&'v String> {
        let keys = || members.keys().take(MAX_FIELDS);
        let familiar: Vec<_> = keys().filter(|key| self.is_familiar(key)).collect();
        // The values of a map all have the same type. The values of a record seldom do.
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
    pub fn of(value: &Value, classifier: &KeyClassifier) -> Self {
        Self::at_depth(value, classifier, 0)
    }

    fn at_depth(value: &Value, classifier: &KeyClassifier, depth: usize) -> Self {
        let scalar = |word: &str| Self { scalars: vec![word.to_owned()], ..Self::default() };
        let inner = |value: &Value| {
            if depth < MAX_DEPTH { Self::at_depth(value, classifier, depth + 1) } else { Self::default() }
        };
        let merge_all = |values: Vec<&Value>| values.into_iter().map(inner).reduce(Self::merge).map(Box::new);
        match value {
            Value::Null => scalar("null"),
            Value::Bool(_) => scalar("boolean"),
            Value::Number(_) => scalar("number"),
            Value::String(_) => scalar("string"),
            Value::Array(items) => Self {
                items: Some(merge_all(items.iter().take(SAMPLE_SIZE).collect()).unwrap_or_default()),
                ..Self::default()
            },
            Value::Object(members) => {
                let named = classifier.fields(members);
                let others = members.iter().filter(|(key, _)| !named.contains(key)).map(|(_, value)| value);
                let rest = merge_all(others.take(SAMPLE_SIZE).collect());
                let fields = named.iter().map(|&key| (key.clone(), (inner(&members[key]), true))).collect();
                Self { object: Some(Object { fields, rest }), ..Self::default() }
            }
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.scalars.extend(other.scalars);
        self.scalars.sort();
        self.scalars.dedup();
        let object = match (self.object, other.object) {
            (Some(a), Some(b)) => Some(a.merge(b)),
            (a, b) => a.or(b),
        };
        Self { scalars: self.scalars, items: merged(self.items, other.items), object }
    }

    /// Removes the deepest levels until the shape has at most `MAX_NODES` nodes.
    pub fn bounded(mut self) -> Self {
        for depth in (0..=MAX_DEPTH).rev() {
            if self.truncate(depth) <= MAX_NODES {
                break;
            }
        }
        self
    }

    /// Removes everything below `depth`, and returns the number of nodes that remain.
    fn truncate(&mut self, depth: usize) -> usize {
        let mut children: Vec<&mut Self> = Vec::new();
        if let Some(object) = &mut self.object {
            children.extend(object.fields.values_mut().map(|(shape, _)| shape));
            children.extend(object.rest.as_deref_mut());
        }
        children.extend(self.items.as_deref_mut());
        let mut nodes = 1;
        for child in children {
            if depth == 0 {
                *child = Self::default();
                nodes += 1;
            } else {
                nodes += child.truncate(depth - 1);
            }
        }
        nodes
    }

    pub fn schema(&self) -> Value {
        let mut kinds: Vec<Value> = Vec::new();
        if let Some(object) = &self.object {
            kinds.push(object.schema());
        }
        if let Some(items) = &self.items {
            kinds.push(json!({"type": "array", "items": items.schema()}));
        }
        kinds.extend(self.scalars.iter().rev().map(|word| json!({"type": word})));
        // A field that has only ever been `null` may have any type.
        if self.scalars == ["null"] && kinds.len() == 1 { json!({}) } else { json!({"anyOf": kinds}) }
    }
}

fn merged(a: Option<Box<Shape>>, b: Option<Box<Shape>>) -> Option<Box<Shape>> {
    match (a, b) {
        (Some(a), Some(b)) => Some(Box::new(a.merge(*b))),
        (a, b) => a.or(b),
    }
}

impl Object {
    fn is_map(&self) -> bool {
        self.fields.is_empty() && self.rest.is_some()
    }

    fn merge(mut self, other: Self) -> Self {
        let is_map = self.is_map() || other.is_map();
        for (key, (_, is_required)) in &mut self.fields {
            *is_required &= other.fields.contains_key(key);
        }
        for (key, (shape, is_required)) in other.fields {
            match self.fields.get_mut(&key) {
                Some((known_shape, was_required)) => {
                    *known_shape = std::mem::take(known_shape).merge(shape);
                    *was_required &= is_required;
                }
                None => {
                    self.fields.insert(key, (shape, false));
                }
            }
        }
        self.rest = merged(self.rest, other.rest);
        // If the keys were data in any result, then the keys that looked like field names were data too.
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
            self.fields.iter().filter(|(_, (_, is_required))| *is_required).map(|(key, _)| key).collect();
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
        let argument_strings = HashSet::from(["my_list".to_owned()]);
        let classifier = KeyClassifier::new(&sample.catalog, &argument_strings);
        let shapes = results.as_array().unwrap().iter().map(|result| Shape::of(result, &classifier));
        let observed = [("t".to_owned(), shapes.reduce(Shape::merge).unwrap().bounded().schema())].into();
        let text =
            declarations::write(Form::TypeScript, sample.view(), &[&sample.catalog.tools[0]], &observed);
        text.split_once("/* observed */ ").unwrap().1.rsplit_once(">;").unwrap().0.to_owned()
    }

    #[test]
    fn results_add_up_to_one_type() {
        for (results, expected) in [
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
            assert_eq!(learned(results), expected);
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

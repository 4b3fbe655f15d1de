//! Schemas that a catalog stores once for all of its tools. Tools refer to them as `#/$defs/NAME`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub const PREFIX: &str = "#/$defs/";

/// The shared schemas by name.
///
/// References are found by searching the text. So these schemas, and the schemas that refer to them, must be
/// JSON without white space, and the names must need no escaping.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shared(pub BTreeMap<String, Box<RawValue>>);

impl Shared {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = (&String, &str)> {
        self.0.iter().map(|(name, schema)| (name, schema.get()))
    }

    /// Returns the shared schemas that `schemas` refer to, directly or indirectly.
    pub(super) fn needed_by<'a>(&'a self, schemas: impl Iterator<Item = &'a RawValue>) -> Map<String, Value> {
        let mut needed = Map::new();
        let mut waiting = schemas.collect::<std::collections::VecDeque<_>>();
        let finder = memchr::memmem::Finder::new("\"$ref\":\"#/$defs/");
        while let Some(text) = waiting.pop_front().map(RawValue::get) {
            for at in finder.find_iter(text.as_bytes()) {
                let name = text[at + finder.needle().len()..].split('"').next().unwrap_or_default();
                if let Some(schema) = self.0.get(name).filter(|_| !needed.contains_key(name)) {
                    needed.insert(name.to_owned(), parse_schema(Some(schema)));
                    waiting.push_back(schema);
                }
            }
        }
        needed
    }

    /// Parses a schema, and adds the shared schemas that it needs as its `$defs`.
    pub(super) fn complete(&self, raw: Option<&RawValue>) -> Value {
        let mut schema = parse_schema(raw);
        if !self.is_empty()
            && let Value::Object(keywords) = &mut schema
        {
            let needed = self.needed_by(raw.into_iter());
            if !needed.is_empty() {
                keywords.insert("$defs".into(), needed.into());
            }
        }
        schema
    }
}

/// Returns `Null` for a schema that is missing or does not parse.
pub(super) fn parse_schema(raw: Option<&RawValue>) -> Value {
    raw.and_then(|raw| crate::json_size::parse(raw.get())).unwrap_or_default()
}

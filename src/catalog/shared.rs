//! Schemas that a catalog holds once for all of its tools, which refer to them as `#/$defs/NAME`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::parse_schema;

pub const PREFIX: &str = "#/$defs/";

/// They, and the schemas that refer to them, are JSON with no white space, and no name needs escaping.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shared(pub BTreeMap<String, Box<RawValue>>);

impl Shared {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = (&String, &str)> {
        self.0.iter().map(|(name, schema)| (name, schema.get()))
    }

    /// Those that these schemas lead to.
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

    /// The schema with all that it refers to.
    pub(super) fn complete(&self, raw: Option<&RawValue>) -> Value {
        let mut schema = parse_schema(raw);
        if let (Value::Object(keywords), false) = (&mut schema, self.is_empty()) {
            let needed = self.needed_by(raw.into_iter());
            keywords.extend((!needed.is_empty()).then(|| ("$defs".into(), needed.into())));
        }
        schema
    }
}

//! Reads a JSON Schema as a TypeScript type. What cannot be expressed is `unknown`.

use std::collections::HashSet;

use serde_json::{Map, Value};

#[derive(Clone, PartialEq)]
pub enum Type<'a> {
    /// `string`, `unknown`, `"on"`, `3`.
    Word(String),
    Array(Box<Type<'a>>),
    /// Its required members first, how many those are, and the type of any further ones.
    Tuple(Vec<Type<'a>>, usize, Option<Box<Type<'a>>>),
    /// Its fields, and the type of any further ones.
    Object(Vec<Field<'a>>, Option<Box<Type<'a>>>),
    Union(Vec<Type<'a>>),
    Intersection(Vec<Type<'a>>),
    /// A `$ref` that leads somewhere in the same schema.
    Reference(&'a str),
}

#[derive(Clone, PartialEq)]
pub struct Field<'a> {
    pub name: &'a str,
    pub required: bool,
    pub schema: &'a Value,
    pub kind: Type<'a>,
}

/// The part of `root` that a `$ref` names.
pub fn follow<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
}

impl<'a> Type<'a> {
    fn word(word: &str) -> Self {
        Self::Word(word.to_owned())
    }

    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own == word)
    }

    pub fn of(root: &'a Value, schema: &'a Value) -> Self {
        let Value::Object(keywords) = schema else {
            return Self::word(if schema == false { "never" } else { "unknown" });
        };
        let each =
            |keyword: &str| keywords.get(keyword).and_then(Value::as_array).filter(|list| !list.is_empty());
        let mut parts = Vec::new();
        let reference = keywords.get("$ref").and_then(Value::as_str).filter(|to| follow(root, to).is_some());
        parts.extend(reference.map(Self::Reference));
        parts.extend(each("allOf").into_iter().flatten().map(|part| Self::of(root, part)));
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(each) {
            parts.push(Self::union(branches.iter().map(|branch| Self::of(root, branch))));
        }
        parts.retain(|part| !part.is("unknown"));
        let own = match (keywords.get("const"), each("enum")) {
            (Some(value), _) => Self::literal(value),
            (_, Some(values)) => Self::union(values.iter().map(Self::literal)),
            _ => Self::by_type(root, keywords),
        };
        // `"type": "object"` beside `oneOf` adds nothing to the branches.
        let is_bare = own.is("unknown") || matches!(&own, Self::Object(fields, _) if fields.is_empty());
        if parts.is_empty() || !is_bare {
            parts.insert(0, own);
        }
        let whole = if parts.len() == 1 { parts.remove(0) } else { Self::Intersection(parts) };
        if schema["nullable"] == true { Self::union([whole, Self::word("null")]) } else { whole }
    }

    fn by_type(root: &'a Value, keywords: &'a Map<String, Value>) -> Self {
        let named = |name: &str| match name {
            "string" | "number" | "boolean" | "null" => Self::word(name),
            "integer" => Self::word("number"),
            "array" => Self::array(root, keywords),
            "object" => Self::object(root, keywords),
            _ => Self::word("unknown"),
        };
        match keywords.get("type") {
            Some(Value::String(name)) => named(name),
            Some(Value::Array(names)) if !names.is_empty() => {
                // A repeated name would read the same subschemas again, at every level.
                let names: indexmap::IndexSet<_> =
                    names.iter().map(|name| name.as_str().unwrap_or_default()).collect();
                Self::union(names.into_iter().map(named))
            }
            _ if keywords.contains_key("properties") => named("object"),
            _ if keywords.contains_key("items") || keywords.contains_key("prefixItems") => named("array"),
            _ => Self::word("unknown"),
        }
    }

    fn literal(value: &Value) -> Self {
        match value {
            Value::Array(_) | Value::Object(_) => Self::word("unknown"),
            Value::String(text) => Self::Word(quote(text)),
            other => Self::Word(other.to_string()),
        }
    }

    fn array(root: &'a Value, keywords: &'a Map<String, Value>) -> Self {
        let (members, rest) = match (keywords.get("prefixItems"), keywords.get("items")) {
            (Some(Value::Array(members)), rest) => (members, rest),
            (_, Some(Value::Array(members))) => (members, keywords.get("additionalItems")),
            (_, item) => return Self::Array(Box::new(Self::of(root, item.unwrap_or(&Value::Null)))),
        };
        let required =
            keywords.get("minItems").and_then(Value::as_u64).map_or(members.len(), |least| least as usize);
        let rest = rest.filter(|rest| **rest != false).map(|rest| Box::new(Self::of(root, rest)));
        Self::Tuple(members.iter().map(|member| Self::of(root, member)).collect(), required, rest)
    }

    fn object(root: &'a Value, keywords: &'a Map<String, Value>) -> Self {
        let required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        let required: HashSet<_> = required.filter_map(Value::as_str).collect();
        let properties = keywords.get("properties").and_then(Value::as_object);
        let fields: Vec<_> = (properties.into_iter().flatten())
            .map(|(name, schema)| Field {
                name,
                required: required.contains(name.as_str()),
                schema,
                kind: Self::of(root, schema),
            })
            .collect();
        let patterns = keywords
            .get("patternProperties")
            .and_then(Value::as_object)
            .filter(|patterns| !patterns.is_empty());
        let rest = match keywords.get("additionalProperties") {
            None | Some(Value::Bool(false))
                if let Some(patterns) = patterns
                    && fields.is_empty() =>
            {
                Some(Self::union(patterns.values().map(|schema| Self::of(root, schema))))
            }
            _ if patterns.is_some() => Some(Self::word("unknown")),
            Some(Value::Bool(false)) => None,
            // An index signature has to cover the named fields too.
            Some(rest) if fields.is_empty() => Some(Self::of(root, rest)),
            Some(_) => Some(Self::word("unknown")),
            None => properties.is_none().then(|| Self::word("unknown")),
        };
        Self::Object(fields, rest.map(Box::new))
    }

    fn union(branches: impl IntoIterator<Item = Self>) -> Self {
        let mut words = HashSet::new();
        let mut flat: Vec<Self> = branches
            .into_iter()
            .flat_map(|branch| if let Self::Union(inner) = branch { inner } else { vec![branch] })
            .filter(|branch| if let Self::Word(word) = branch { words.insert(word.clone()) } else { true })
            .collect();
        match flat.len() {
            _ if words.contains("unknown") => Self::word("unknown"),
            1 => flat.remove(0),
            _ => Self::Union(flat),
        }
    }

    /// Whether an argument of this type can be left out: it is an object with nothing required.
    pub fn is_optional(&self) -> bool {
        self.is("unknown")
            || matches!(self, Self::Object(fields, _) if fields.iter().all(|field| !field.required))
    }

    /// Whether this is the input of a tool that takes nothing.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Object(fields, None) if fields.is_empty())
    }

    /// `written`, which spells this type, made safe to put before `[]` or beside `&`.
    pub fn enclose(&self, written: String) -> String {
        if matches!(self, Self::Union(_) | Self::Intersection(_)) { format!("({written})") } else { written }
    }
}

impl Field<'_> {
    /// The name as a key, with `?` if it can be left out.
    pub fn key(&self) -> String {
        let is_plain = self.name.starts_with(|c: char| !c.is_ascii_digit())
            && self.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '$'));
        let key = if is_plain { self.name.to_owned() } else { quote(self.name) };
        if self.required { key } else { key + "?" }
    }
}

fn quote(text: &str) -> String {
    Value::from(text).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

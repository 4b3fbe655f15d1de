//! Converts a JSON Schema to a TypeScript type. Anything that TypeScript cannot express becomes `unknown`.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::{Map, Value};

/// Keywords that a type cannot express, but that a caller needs to know.
const NOTED_KEYWORDS: [&str; 6] = ["default", "format", "minimum", "maximum", "maxLength", "maxItems"];

#[derive(Clone, PartialEq)]
pub enum Type<'a> {
    /// A primitive type or a literal, such as `string`, `unknown`, `"on"` or `3`.
    Word(String),
    Array(Box<Type<'a>>),
    /// The members, the number of leading members that are required, and the type of any further members.
    Tuple(Vec<Type<'a>>, usize, Option<Box<Type<'a>>>),
    /// The fields, and the type of any additional fields.
    Object(Vec<Field<'a>>, Option<Box<Type<'a>>>),
    Union(Vec<Type<'a>>),
    Intersection(Vec<Type<'a>>),
    /// A `$ref` to another part of the same schema.
    Reference(&'a str),
}

#[derive(Clone, PartialEq)]
pub struct Field<'a> {
    pub name: &'a str,
    pub required: bool,
    pub schema: &'a Value,
    pub kind: Type<'a>,
}

/// Finds the part of `root` that a `$ref` points to.
pub fn follow<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    root.pointer(&pointer)
}

/// Builds the documentation for a schema: its description, followed by tags such as `@default 5`.
pub fn notes(schema: &Value) -> String {
    let mut notes = schema["description"].as_str().unwrap_or_default().trim().to_owned();
    for keyword in NOTED_KEYWORDS {
        let value = &schema[keyword];
        // Schema generators give every integer the limits of a double, which tell the reader nothing.
        let is_huge = value.as_f64().is_some_and(|number| number.abs() > 9e15);
        if !value.is_null() && !is_huge {
            let _ = write!(notes, " @{keyword} {value}");
        }
    }
    notes
}

impl<'a> Type<'a> {
    fn word(word: &str) -> Self {
        Self::Word(word.to_owned())
    }

    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(base) if base == word)
    }

    pub fn of(root: &'a Value, schema: &'a Value) -> Self {
        let Value::Object(keywords) = schema else {
            return Self::word(if schema == false { "never" } else { "unknown" });
        };
        let non_empty_list =
            |keyword: &str| keywords.get(keyword).and_then(Value::as_array).filter(|list| !list.is_empty());
        let mut parts = Vec::new();
        let reference = keywords.get("$ref").and_then(Value::as_str).filter(|to| follow(root, to).is_some());
        parts.extend(reference.map(Self::Reference));
        if let Some(all_of) = non_empty_list("allOf") {
            parts.extend(all_of.iter().map(|part| Self::of(root, part)));
        }
        for branches in ["anyOf", "oneOf"].into_iter().filter_map(non_empty_list) {
            parts.push(Self::union(branches.iter().map(|branch| Self::of(root, branch))));
        }
        parts.retain(|part| !part.is("unknown"));
        let base = match (keywords.get("const"), non_empty_list("enum")) {
            (Some(value), _) => Self::literal(value),
            (_, Some(values)) => Self::union(values.iter().map(Self::literal)),
            _ => Self::by_type(root, keywords),
        };
        // `"type": "object"` beside `oneOf` adds nothing to the branches.
        let is_bare = base.is("unknown") || matches!(&base, Self::Object(fields, _) if fields.is_empty());
        if parts.is_empty() || !is_bare {
            parts.insert(0, base);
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
                // Remove duplicates. Each one would convert the same subschemas again, at every level.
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
        let required = keywords
            .get("minItems")
            .and_then(Value::as_u64)
            .map_or(members.len(), |minimum| minimum as usize);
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

    /// Whether an argument of this type can be omitted, which is so if it has no required field.
    pub fn is_optional(&self) -> bool {
        self.is("unknown")
            || matches!(self, Self::Object(fields, _) if fields.iter().all(|field| !field.required))
    }

    /// Whether this is the input type of a tool that takes no arguments.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Object(fields, None) if fields.is_empty())
    }

    /// Adds parentheses to `text`, the text of this type, if it needs them before `[]` or beside `&`.
    pub fn parenthesize(&self, text: String) -> String {
        if matches!(self, Self::Union(_) | Self::Intersection(_)) { format!("({text})") } else { text }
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

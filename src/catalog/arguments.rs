//! Types `key=value` words by a tool's schema, and checks arguments against it.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::{Map, Value};

use super::Tool;
use super::effort::{REFERENCES, is_affordable};
use super::schema_type::{Type, follow};
use crate::display::clip;
use crate::error::{fold, nearest};

const FAULTS_SHOWN: usize = 5;
/// Bounds the walk through references, which may loop.
const MAX_BRANCHES: usize = 4096;

/// A tool's input schema, ready for use. A schema that does not compile checks nothing.
pub struct Checker {
    schema: Value,
    /// Compiled when it is first affordable.
    validator: OnceLock<Option<Validator>>,
    has_references: bool,
}

/// One way in which arguments do not fit. Values are not quoted: they may be secrets.
#[derive(PartialEq)]
pub struct Fault {
    /// The argument that it is about, as in `edits.0.old`.
    pub subject: String,
    pub kind: FaultKind,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FaultKind {
    Missing,
    Unknown,
    Wrong,
}

impl Tool {
    pub fn checker(&self) -> &Checker {
        self.checker.get_or_init(|| Checker::new(self.input_schema()))
    }
}

impl Checker {
    /// Adds `key=value` words to `args`. A list can be given as JSON, or by repeating its key.
    pub fn add_pairs(&self, args: &mut Map<String, Value>, pairs: &[(String, String)]) {
        let root = &self.schema;
        let inputs = branches(root, vec![Type::of(root, root)]);
        let mut given = Map::new();
        for (key, text) in pairs {
            let kinds = inputs.iter().filter_map(|input| match input {
                Type::Object(fields, rest) => fields
                    .iter()
                    .find(|field| field.name == key)
                    .map(|field| &field.kind)
                    .or(rest.as_deref())
                    .cloned(),
                _ => None,
            });
            match (given.get_mut(key), typed(root, kinds.collect(), text, true)) {
                (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
                (_, value) => drop(given.insert(key.clone(), value)),
            }
        }
        args.extend(given);
    }
    pub fn new(mut schema: Value) -> Self {
        allow_nullable(&mut schema);
        let text = schema.to_string();
        Self {
            has_references: REFERENCES.iter().any(|keyword| text.contains(keyword)),
            validator: OnceLock::new(),
            schema,
        }
    }

    pub fn faults(&self, args: &Value) -> Vec<Fault> {
        self.faults_where(args, |_| true)
    }

    /// The same, without the schema's complaints that `counts` does not accept.
    pub(super) fn faults_where(&self, args: &Value, counts: impl Fn(&ValidationError) -> bool) -> Vec<Fault> {
        let schema = &self.schema;
        let compile = || jsonschema::options().should_validate_formats(false).build(schema).ok();
        let validator = (!self.has_references || is_affordable(schema, args))
            .then(|| self.validator.get_or_init(compile));
        let refusing = validator.into_iter().flatten().filter(|validator| !validator.is_valid(args));
        let mut faults: Vec<_> = refusing
            .flat_map(|validator| validator.iter_errors(args))
            .filter(counts)
            .take(FAULTS_SHOWN)
            .map(|error| Fault::of(&error))
            .collect();
        // Most schemas allow further keys, and most servers ignore them: `dry_run` for `dryRun` would run for real.
        let unused = || parameters(schema).filter(|name| args.get(name).is_none());
        let is_a_slip = |key: &str, name: &str| {
            !faults.is_empty() || strsim::osa_distance(&fold(key), &fold(name)) <= key.len().min(5) / 5
        };
        let slips: Vec<_> = self
            .undeclared(args)
            .take(FAULTS_SHOWN)
            .filter_map(|key| {
                let meant = nearest(key, unused()).into_iter().find(|name| is_a_slip(key, name))?;
                let text = format!("{key:?} is no parameter; did you mean {meant:?}?");
                Some(Fault { subject: key.to_owned(), kind: FaultKind::Unknown, text })
            })
            .collect();
        faults.extend(slips);
        faults
    }

    /// The keys that the schema does not name, unless it asks for keys of the caller's choosing.
    pub fn undeclared<'a>(&'a self, args: &'a Value) -> impl Iterator<Item = &'a str> {
        let schema = &self.schema;
        let has = move |keyword: &str| schema.get(keyword).is_some_and(|value| *value != false);
        let openings = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"];
        let names_them_all = move || !openings.into_iter().any(has) && parameters(schema).next().is_some();
        let keys = args.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        keys.filter(move |key| schema["properties"].get(key).is_none() && names_them_all())
    }
}

impl Fault {
    fn of(error: &ValidationError) -> Self {
        let place = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
        let masked = || error.masked_with("the value").to_string();
        let (kind, key, cause) = match error.kind() {
            ValidationErrorKind::Required { property } => {
                (FaultKind::Missing, property.as_str(), format!("{property} is required"))
            }
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                (FaultKind::Unknown, unexpected.first().map(String::as_str), masked())
            }
            ValidationErrorKind::Enum { options } => {
                (FaultKind::Wrong, None, format!("the value must be one of {options}"))
            }
            _ => (FaultKind::Wrong, None, masked()),
        };
        let subject = format!("{place}.{}", key.unwrap_or_default()).trim_matches('.').to_owned();
        let text = clip(&if place.is_empty() { cause } else { format!("{place}: {cause}") }, 300);
        Self { subject, kind, text }
    }
}

fn parameters(schema: &Value) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}

/// Servers made from OpenAPI 3.0 say `nullable`, which JSON Schema ignores.
fn allow_nullable(schema: &mut Value) {
    if schema["nullable"] == true && schema["type"].is_string() {
        schema["type"] = Value::Array(vec![schema["type"].take(), "null".into()]);
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(allow_nullable),
        Value::Array(items) => items.iter_mut().for_each(allow_nullable),
        _ => {}
    }
}

/// The alternatives that these types come down to, through unions and references.
fn branches<'a>(root: &'a Value, mut waiting: Vec<Type<'a>>) -> Vec<Type<'a>> {
    let mut found = Vec::new();
    for _ in 0..MAX_BRANCHES {
        match waiting.pop() {
            None => break,
            Some(Type::Union(parts) | Type::Intersection(parts)) => waiting.extend(parts),
            Some(Type::Reference(to)) => {
                waiting.extend(follow(root, to).map(|schema| Type::of(root, schema)))
            }
            Some(kind) => found.push(kind),
        }
    }
    found
}

/// `text` as a value of one of `kinds`. Wherever a string is allowed, it stays the string that was typed.
fn typed<'a>(root: &'a Value, kinds: Vec<Type<'a>>, text: &str, may_wrap: bool) -> Value {
    let kinds = branches(root, kinds);
    let as_string = Value::from(text);
    let allows = |word: &str| kinds.iter().any(|kind| kind.is(word));
    let parsed = serde_json::from_str::<Value>(text).ok();
    let fits = |value: &Value| {
        kinds.iter().any(|kind| {
            matches!(
                (kind, value),
                (Type::Array(_) | Type::Tuple(..), Value::Array(_)) | (Type::Object(..), Value::Object(_))
            )
        })
    };
    let items: Vec<_> = kinds
        .iter()
        .filter_map(|kind| if let Type::Array(item) = kind { Some(*item.clone()) } else { None })
        .collect();
    match parsed {
        Some(value) if fits(&value) => value,
        _ if allows("string") || allows(&as_string.to_string()) => as_string,
        Some(Value::Null) if allows("null") => Value::Null,
        Some(value @ Value::Number(_)) if allows("number") => value,
        _ if may_wrap && !items.is_empty() => Value::Array(vec![typed(root, items, text, false)]),
        Some(value) => value,
        None => as_string,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::sample::Sample;

    fn sample() -> Sample {
        let properties = json!({
            "id": {"type": "string"},
            "count": {"$ref": "#/$defs/count"},
            "on": {"type": "boolean"},
            "dryRun": {"type": "boolean", "nullable": true},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "level": {"enum": ["1", "2"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "filter": {"type": "object"},
        });
        let schema =
            json!({"properties": properties, "required": ["id"], "$defs": {"count": {"type": "integer"}}});
        Sample::new("ns", json!([{"name": "t", "inputSchema": schema}]))
    }

    fn faults(args: Value) -> Vec<String> {
        sample().catalog.tools[0].checker().faults(&args).into_iter().map(|fault| fault.text).collect()
    }

    #[test]
    fn a_reference_by_anchor_or_id_is_checked_too() {
        for reference in ["#text", "urn:x:root#/$defs/t", "urn:x:other", "urn:x:other#/$defs/inner"] {
            let other =
                json!({"$id": "urn:x:other", "type": "string", "$defs": {"inner": {"type": "string"}}});
            let checker = Checker::new(json!({
                "$id": "urn:x:root",
                "properties": {"p": {"$ref": reference}},
                "$defs": {"t": {"$anchor": "text", "type": "string"}, "other": other},
            }));
            let counts = [json!({"p": 5}), json!({"p": "5"})].map(|args| checker.faults(&args).len());
            assert_eq!(counts, [1, 0], "{reference}");
        }
    }

    #[test]
    fn words_take_the_type_of_their_parameter() {
        for (words, meant) in [
            ("id=123", r#"{"id":"123"}"#),
            (r#"id={"a":1}"#, r#"{"id":"{\"a\":1}"}"#),
            ("count=7960607143101464577", r#"{"count":7960607143101464577}"#),
            ("on=true note=null level=2", r#"{"on":true,"note":"null","level":"2"}"#),
            ("tags=1 tags=b,c", r#"{"tags":["1","b,c"]}"#),
            (r#"tags=["a"] filter={"x":1}"#, r#"{"tags":["a"],"filter":{"x":1}}"#),
            ("other=1 more=x", r#"{"other":1,"more":"x"}"#),
        ] {
            let pairs: Vec<_> = words
                .split(' ')
                .filter_map(|word| word.split_once('='))
                .map(|(k, v)| (k.into(), v.into()))
                .collect();
            let mut args = Map::new();
            sample().catalog.tools[0].checker().add_pairs(&mut args, &pairs);
            assert_eq!(Value::Object(args).to_string(), meant);
        }
    }

    #[test]
    fn a_slip_for_an_optional_parameter_is_a_fault_and_another_key_is_not() {
        assert_eq!(
            faults(json!({"id": "", "dry_run": true})),
            [r#""dry_run" is no parameter; did you mean "dryRun"?"#]
        );
        assert_eq!(faults(json!({"id": "", "of": 1, "dryRun": null})), [""; 0]);
    }

    #[test]
    fn faults_name_the_parameter_and_not_its_value() {
        let mut faults = faults(json!({"Id": "x", "count": "hunter2"}));
        faults.sort();
        assert_eq!(
            faults,
            [
                r#""Id" is no parameter; did you mean "id"?"#,
                r#""id" is required"#,
                r#"count: the value is not of type "integer""#
            ]
        );
    }
}

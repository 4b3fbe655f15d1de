//! One tool of a catalog.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::Catalog;
use super::arguments::Checker;
use super::marks::Marks;
use super::shared::{Shared, parse_schema};

/// The schemas that were inferred from tools' results, keyed by tool name.
pub type Observed = HashMap<String, Value>;

pub struct Tool {
    /// The name that the server uses, unless an override has changed it. See `real`.
    pub name: String,
    /// The name as an identifier, unique within the catalog.
    pub function: String,
    /// The name to show. It is `function`, unless that has lost letters.
    pub label: String,
    pub marks: Marks,
    pub title: String,
    pub description: String,
    pub(super) input: Option<Box<RawValue>>,
    pub(super) output: Option<Box<RawValue>>,
    /// The remaining members, such as `annotations`, as one object.
    pub(super) others: Option<Box<RawValue>>,
    shared: Arc<Shared>,
    /// The parameter list of the signature, once it has been computed.
    pub(super) parameters: OnceLock<String>,
    checker: OnceLock<Checker>,
    digest: OnceLock<String>,
    pub(super) origin: Option<Box<Origin>>,
}

/// The real tool behind one in a catalog with overrides.
pub(super) struct Origin {
    pub catalog: Arc<Catalog>,
    pub index: usize,
    pub fixed_args: Map<String, Value>,
}

impl Tool {
    /// Returns `None` unless `raw` is an object with a name. The catalog fills in `function` and `label` later.
    pub(super) fn parse(raw: &RawValue, shared: &Arc<Shared>) -> Option<Self> {
        let mut members: IndexMap<String, Box<RawValue>> = serde_json::from_str(raw.get()).ok()?;
        let string = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).ok();
        let title = members.get("title").and_then(|raw| string(raw)).unwrap_or_default().trim().to_owned();
        let mut take = |key: &str| members.shift_remove(key).filter(|raw| raw.get() != "null");
        let name = string(&take("name")?)?;
        let description = take("description").and_then(|raw| string(&raw)).unwrap_or_default();
        let input = take("inputSchema");
        let output = take("outputSchema");
        let annotations = parse_schema(members.get("annotations").map(|raw| &**raw));
        let others = if members.is_empty() { None } else { to_raw_value(&members).ok() };
        Some(Self {
            name,
            function: String::new(),
            label: String::new(),
            marks: Marks::new(&annotations, &title, description.trim()),
            title,
            description: description.trim().to_owned(),
            input,
            output,
            others,
            shared: shared.clone(),
            parameters: OnceLock::new(),
            checker: OnceLock::new(),
            digest: OnceLock::new(),
            origin: None,
        })
    }

    /// A copy with nothing cached, which can therefore be changed.
    pub(super) fn copy(&self) -> Self {
        Self {
            name: self.name.clone(),
            function: String::new(),
            label: String::new(),
            marks: self.marks,
            title: self.title.clone(),
            description: self.description.clone(),
            input: self.input.clone(),
            output: self.output.clone(),
            others: self.others.clone(),
            shared: self.shared.clone(),
            parameters: OnceLock::new(),
            checker: OnceLock::new(),
            digest: OnceLock::new(),
            origin: None,
        }
    }

    /// The tool as its server has it, without overrides. Rules, locks and lists of tools judge this one.
    pub fn real(&self) -> &Self {
        self.origin.as_ref().map_or(self, |origin| &origin.catalog.tools[origin.index])
    }

    /// The arguments that an override adds to every call.
    pub fn fixed_args(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.origin.iter().flat_map(|origin| &origin.fixed_args)
    }

    /// Whether a caller can name the tool with this word.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.function == name || self.label == name
    }

    /// Each word by which a caller can name the tool.
    pub fn names(&self) -> Vec<&str> {
        let mut names = vec![self.name.as_str(), &self.function, &self.label];
        names.dedup();
        names
    }

    pub fn checker(&self) -> &Checker {
        self.checker.get_or_init(|| Checker::new(self.input_schema()))
    }

    /// Whether arguments of this many bytes can be checked without holding up other callers.
    pub fn is_quick_to_check(&self, args_size: usize) -> bool {
        self.checker.get().is_some_and(|checker| checker.is_quick(args_size))
    }

    /// Returns the tool as the server listed it. Each schema includes the shared definitions that it refers
    /// to.
    pub fn as_listed(&self) -> Map<String, Value> {
        let mut listed = Map::new();
        listed.insert("name".into(), self.name.as_str().into());
        if !self.description.is_empty() {
            listed.insert("description".into(), self.description.as_str().into());
        }
        listed.insert("inputSchema".into(), self.input_schema());
        if self.has_output_schema() {
            listed.insert("outputSchema".into(), self.output_schema());
        }
        if let Value::Object(others) = parse_schema(self.others.as_deref()) {
            listed.extend(others);
        }
        listed
    }

    /// For each part that differs, the words to put before the tool's name. A schema has none.
    pub(super) fn changes_since(&self, old: &Self) -> impl Iterator<Item = &'static str> {
        let text = |raw: &Option<Box<RawValue>>| raw.as_deref().map(|raw| raw.get().to_owned());
        let annotations = |tool: &Self| parse_schema(tool.others.as_deref())["annotations"].clone();
        let parts = [
            (text(&self.input) != text(&old.input) || text(&self.output) != text(&old.output), ""),
            (self.description != old.description || self.title != old.title, "the description of "),
            (
                text(&self.others) != text(&old.others) && annotations(self) != annotations(old),
                "the annotations of ",
            ),
        ];
        parts.into_iter().filter_map(|(has_changed, words)| has_changed.then_some(words))
    }

    /// A hash of the tool as the server listed it.
    pub fn digest(&self) -> &str {
        self.digest
            .get_or_init(|| crate::digest::sha256(Value::from(self.as_listed()).to_string().as_bytes()))
    }

    /// Whether the tool can only be called as a task.
    pub fn requires_task(&self) -> bool {
        // Searching the text first saves parsing it on most calls.
        let others = self.others.as_deref().filter(|others| others.get().contains("\"required\""));
        parse_schema(others)["execution"]["taskSupport"] == "required"
    }

    pub fn supports_tasks(&self) -> bool {
        let support = &parse_schema(self.others.as_deref())["execution"]["taskSupport"];
        support == "optional" || support == "required"
    }

    /// Parses the schema on each use, because the parsed form is many times larger than the text. Returns
    /// `Null` if the schema is missing or does not parse.
    pub(super) fn input_schema(&self) -> Value {
        self.shared.complete(self.input.as_deref())
    }

    pub(super) fn output_schema(&self) -> Value {
        self.shared.complete(self.output.as_deref())
    }

    /// Returns the input and output schemas, without the shared definitions that they refer to.
    pub(super) fn schemas(&self, observed: &Observed) -> (Value, Value) {
        let result = if self.is_observed(observed) {
            observed[&self.real().name].clone()
        } else {
            parse_schema(self.output.as_deref())
        };
        (parse_schema(self.input.as_deref()), result)
    }

    pub(super) fn is_observed(&self, observed: &Observed) -> bool {
        !self.has_output_schema() && observed.contains_key(&self.real().name)
    }

    /// The input schema as the server wrote it.
    pub fn input_text(&self) -> &str {
        self.input.as_deref().map_or("null", RawValue::get)
    }

    pub fn has_output_schema(&self) -> bool {
        self.output.is_some()
    }

    /// The description, or the title if there is no description.
    pub fn about(&self) -> &str {
        if self.description.is_empty() { &self.title } else { &self.description }
    }
}

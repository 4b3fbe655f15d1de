//! What servers offer, and the ways to show it in few tokens: names, search, budgets, declarations.
//!
//! Pure: no I/O and no clock. Everything a server sent is kept as it came, and one odd item never
//! costs the server its others.

pub mod arguments;
pub mod budget;
pub mod components;
pub mod declarations;
mod effort;
pub mod form;
#[cfg(test)]
mod fuzz;
pub mod keywords;
pub mod literal;
pub mod names;
pub mod python;
mod schema_type;
pub mod search;
pub mod shape;
pub mod shared;
pub mod signature;
pub mod words;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use self::declarations::Observed;
use self::shared::Shared;

/// What a source reported, item by item, untouched.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    pub title: Option<String>,
    pub instructions: Option<String>,
    pub tools: Vec<Box<RawValue>>,
    pub resources: Vec<Box<RawValue>>,
    pub templates: Vec<Box<RawValue>>,
    pub prompts: Vec<Box<RawValue>>,
    /// Whether the server says that its tools may change while it runs.
    #[serde(default)]
    pub is_changeable: bool,
    /// How long the server says that its lists hold.
    #[serde(default)]
    pub ttl_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Shared::is_empty")]
    pub shared: Shared,
}

/// Those of a listing's items that are objects.
pub fn parsed(items: &[Box<RawValue>]) -> impl Iterator<Item = Map<String, Value>> {
    items.iter().filter_map(|item| serde_json::from_str(item.get()).ok())
}

/// A listing with its tools named, and with what is derived from it kept for the next request.
pub struct Catalog {
    pub title: Option<String>,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
    pub resources: Vec<Box<RawValue>>,
    pub templates: Vec<Box<RawValue>>,
    pub prompts: Vec<Box<RawValue>>,
    pub is_changeable: bool,
    pub ttl_ms: Option<u64>,
    shared: Arc<Shared>,
    index: OnceLock<search::Index>,
}

pub struct Tool {
    /// The server's own name for it.
    pub name: String,
    /// Its name as an identifier, unique within the catalog.
    pub function: String,
    pub title: String,
    pub description: String,
    input: Option<Box<RawValue>>,
    output: Option<Box<RawValue>>,
    /// Its further members, such as `annotations`, as an object.
    others: Option<Box<RawValue>>,
    shared: Arc<Shared>,
    parameters: OnceLock<String>,
    checker: OnceLock<arguments::Checker>,
}

impl Catalog {
    pub fn new(listing: Listing) -> Self {
        let mut seen = HashSet::new();
        let shared = Arc::new(listing.shared);
        let mut tools: Vec<Tool> = listing
            .tools
            .iter()
            .filter_map(|raw| Tool::parse(raw, &shared))
            .filter(|tool| seen.insert(tool.name.clone()))
            .collect();
        let functions = names::assign(&tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>());
        for (tool, function) in tools.iter_mut().zip(functions) {
            tool.function = function;
        }
        let Listing { title, instructions, resources, templates, prompts, is_changeable, ttl_ms, .. } =
            listing;
        Self {
            title,
            instructions,
            tools,
            resources,
            templates,
            prompts,
            is_changeable,
            ttl_ms,
            shared,
            index: OnceLock::new(),
        }
    }

    /// The tool with this function name or original name, whether or not it is offered.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name || tool.function == name)
    }

    /// Which tools are new, gone or different, in words; `None` if there is none.
    pub fn changes_since(&self, before: &Self) -> Option<String> {
        fn schemas(catalog: &Catalog) -> BTreeMap<&str, [Option<&str>; 2]> {
            catalog
                .tools
                .iter()
                .map(|tool| {
                    (
                        tool.name.as_str(),
                        [&tool.input, &tool.output].map(|schema| schema.as_deref().map(RawValue::get)),
                    )
                })
                .collect()
        }
        let has_new_types = !self.shared.texts().eq(before.shared.texts());
        let now = schemas(self);
        let before = schemas(before);
        let differing = now.iter().filter(|(name, schemas)| before.get(*name) != Some(schemas));
        let differing = differing.map(|(name, _)| {
            format!("{} {name}", if before.contains_key(name) { "changed" } else { "added" })
        });
        let changes: Vec<_> = differing
            .chain(
                before.keys().filter(|name| !now.contains_key(*name)).map(|name| format!("removed {name}")),
            )
            .chain(has_new_types.then(|| "changed shared types".into()))
            .collect();
        (!changes.is_empty()).then(|| crate::display::clip(&changes.join(", "), 1000))
    }

    /// Which of `tools`, `prompts` and `resources` differ in any way.
    pub fn lists_changed_since(&self, before: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let differ = |a: &[Box<RawValue>], b: &[Box<RawValue>]| {
            !a.iter().map(|item| item.get()).eq(b.iter().map(|item| item.get()))
        };
        let changes = [
            (
                "tools",
                !self
                    .tools
                    .iter()
                    .map(|tool| &tool.description)
                    .eq(before.tools.iter().map(|tool| &tool.description))
                    || self.changes_since(before).is_some(),
            ),
            ("prompts", differ(&self.prompts, &before.prompts)),
            (
                "resources",
                differ(&self.resources, &before.resources) || differ(&self.templates, &before.templates),
            ),
        ];
        changes.into_iter().filter_map(|(list, has_changed)| has_changed.then_some(list))
    }

    /// What the references of these tools are to be followed in, if the catalog has shared schemas.
    fn shared_root(&self, tools: &[&Tool]) -> Option<Value> {
        let schemas = tools.iter().flat_map(|tool| [&tool.input, &tool.output]).filter_map(Option::as_deref);
        (!self.shared.is_empty()).then(|| Value::from_iter([("$defs", self.shared.needed_by(schemas))]))
    }

    fn index(&self) -> &search::Index {
        self.index.get_or_init(|| search::Index::new(&self.tools))
    }
}

impl Tool {
    fn parse(raw: &RawValue, shared: &Arc<Shared>) -> Option<Self> {
        let mut members: IndexMap<String, Box<RawValue>> = serde_json::from_str(raw.get()).ok()?;
        let string = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).ok();
        let title = members.get("title").and_then(|raw| string(raw)).unwrap_or_default().trim().to_owned();
        let mut take = |key: &str| members.shift_remove(key).filter(|raw| raw.get() != "null");
        Some(Self {
            name: string(&take("name")?)?,
            function: String::new(),
            title,
            description: take("description")
                .and_then(|raw| string(&raw))
                .unwrap_or_default()
                .trim()
                .to_owned(),
            input: take("inputSchema"),
            output: take("outputSchema"),
            others: Some(&members)
                .filter(|members| !members.is_empty())
                .and_then(|members| to_raw_value(members).ok()),
            shared: shared.clone(),
            parameters: OnceLock::new(),
            checker: OnceLock::new(),
        })
    }

    /// As the server listed it. Each schema holds all that it refers to.
    pub fn as_listed(&self) -> Map<String, Value> {
        let own = [
            ("name", Some(self.name.as_str().into())),
            ("description", Some(self.description.as_str().into()).filter(|_| !self.description.is_empty())),
            ("inputSchema", Some(self.input_schema())),
            ("outputSchema", self.output.as_deref().map(|raw| self.shared.complete(Some(raw)))),
        ];
        let others = parse_schema(self.others.as_deref()).as_object().cloned().unwrap_or_default();
        own.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).chain(others).collect()
    }

    /// Whether it can only be called as a task.
    pub fn needs_a_task(&self) -> bool {
        let others = self.others.as_deref().filter(|others| others.get().contains("\"required\""));
        parse_schema(others)["execution"]["taskSupport"] == "required"
    }

    pub fn may_be_a_task(&self) -> bool {
        let support = &parse_schema(self.others.as_deref())["execution"]["taskSupport"];
        support == "optional" || support == "required"
    }

    /// Parsed on demand, since the tree is many times the size of the text. `Null` if unusable.
    fn input_schema(&self) -> Value {
        self.shared.complete(self.input.as_deref())
    }

    /// Of its arguments and its result, without the shared schemas that they refer to.
    fn schemas(&self, observed: &Observed) -> (Value, Value) {
        let result = if self.is_observed(observed) {
            observed[&self.name].clone()
        } else {
            parse_schema(self.output.as_deref())
        };
        (parse_schema(self.input.as_deref()), result)
    }

    fn is_observed(&self, observed: &Observed) -> bool {
        !self.has_output_schema() && observed.contains_key(&self.name)
    }

    /// The input schema as the server wrote it.
    pub fn input_text(&self) -> &str {
        self.input.as_deref().map_or("null", RawValue::get)
    }

    pub fn has_output_schema(&self) -> bool {
        self.output.is_some()
    }

    pub fn about(&self) -> &str {
        if self.description.is_empty() { &self.title } else { &self.description }
    }
}

fn parse_schema(raw: Option<&RawValue>) -> Value {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// A catalog as one caller sees it: under a namespace, and without the tools that are excluded.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub namespace: &'a str,
    pub server: &'a str,
    pub description: &'a str,
    /// The user's own notes on using it.
    pub prelude: &'a str,
    /// The searchable words of the namespace and its description.
    pub topic: &'a search::Topic,
    pub catalog: &'a Catalog,
    pub filter: &'a (dyn Filter + Sync),
}

pub trait Filter {
    fn offers(&self, tool: &Tool) -> bool;
}

impl<'a> View<'a> {
    /// What the user and the server have to say about the whole namespace.
    fn introduction(self) -> String {
        let instructions = self.catalog.instructions.as_deref().unwrap_or_default();
        let description = if instructions.contains(self.description) { "" } else { self.description };
        format!("{}\n{description}\n{instructions}", self.prelude)
    }

    pub fn tools(self) -> impl Iterator<Item = &'a Tool> {
        self.catalog.tools.iter().filter(move |tool| self.filter.offers(tool))
    }
}

#[cfg(test)]
pub mod sample {
    use super::*;

    pub struct Sample {
        namespace: &'static str,
        topic: search::Topic,
        pub catalog: Catalog,
    }

    impl Sample {
        pub fn new(namespace: &'static str, tools: Value) -> Self {
            let tools = serde_json::from_str(&tools.to_string()).unwrap();
            let catalog = Catalog::new(Listing { tools, ..Listing::default() });
            Self { namespace, topic: search::Topic::new(namespace, ""), catalog }
        }

        pub fn view(&self) -> View<'_> {
            let Self { namespace, topic, catalog } = self;
            View { namespace, server: namespace, description: "", prelude: "", topic, catalog, filter: self }
        }
    }

    impl Filter for Sample {
        fn offers(&self, tool: &Tool) -> bool {
            tool.name != "hidden"
        }
    }
}

//! The tools that servers offer, and the ways to show them in few tokens: names, search, budgets and
//! declarations.
//!
//! This module is pure: it does no I/O and reads no clock. Everything that a server sent is kept unchanged.
//! A malformed item is skipped, and the server's other items still work.

pub mod arguments;
pub mod budget;
pub mod components;
pub mod declarations;
pub mod form;
#[cfg(test)]
mod fuzz;
pub mod integers;
pub mod keywords;
pub mod lint;
mod listing;
pub mod literal;
pub mod marks;
pub mod meaning;
pub mod names;
mod overrides;
pub mod python;
mod schema_type;
pub mod search;
mod search_index;
pub mod shape;
pub mod shared;
pub mod signature;
mod tool;
mod validation_cost;
pub mod words;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use serde_json::value::RawValue;

pub use self::listing::{Listing, parsed};
pub use self::overrides::Override;
use self::search_index::{Index, Topic};
use self::shared::Shared;
pub use self::tool::Tool;

/// A listing whose tools are parsed and have function names. It caches derived data, such as the search
/// index.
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
    index: OnceLock<Index>,
    passage_keys: OnceLock<Vec<meaning::Key>>,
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
        assign_names(&mut tools);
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
            passage_keys: OnceLock::new(),
        }
    }

    /// Finds a tool by any of its names, even if a filter excludes it.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.answers_to(name))
    }

    /// Describes which tools were added, removed or changed. Returns `None` if nothing changed.
    pub fn changes_since(&self, before: &Self) -> Option<String> {
        fn by_name(catalog: &Catalog) -> BTreeMap<&str, &Tool> {
            catalog.tools.iter().map(|tool| (tool.name.as_str(), tool)).collect()
        }
        let has_new_types = !self.shared.texts().eq(before.shared.texts());
        let has_new_instructions = self.instructions != before.instructions;
        let now = by_name(self);
        let before = by_name(before);
        let mut changes = Vec::new();
        for (name, tool) in &now {
            match before.get(name) {
                None => changes.push(format!("added {name}")),
                Some(old) => {
                    changes.extend(tool.changes_since(old).map(|part| format!("changed {part}{name}")))
                }
            }
        }
        for name in before.keys().filter(|name| !now.contains_key(*name)) {
            changes.push(format!("removed {name}"));
        }
        if has_new_types {
            changes.push("changed shared types".into());
        }
        if has_new_instructions {
            changes.push("changed its instructions".into());
        }
        (!changes.is_empty()).then(|| crate::display::clip(&changes.join(", "), 1000))
    }

    /// Names the lists that changed: any of `tools`, `prompts` and `resources`.
    pub fn lists_changed_since(&self, before: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let differ = |a: &[Box<RawValue>], b: &[Box<RawValue>]| {
            !a.iter().map(|item| item.get()).eq(b.iter().map(|item| item.get()))
        };
        fn details(catalog: &Catalog) -> impl Iterator<Item = (&String, Option<&str>)> {
            catalog.tools.iter().map(|tool| (&tool.description, tool.others.as_deref().map(RawValue::get)))
        }
        let tools = details(self).ne(details(before)) || self.changes_since(before).is_some();
        let prompts = differ(&self.prompts, &before.prompts);
        let resources =
            differ(&self.resources, &before.resources) || differ(&self.templates, &before.templates);
        let changes = [("tools", tools), ("prompts", prompts), ("resources", resources)];
        changes.into_iter().filter_map(|(list, has_changed)| has_changed.then_some(list))
    }

    /// Builds the document in which these tools' `$ref`s resolve. Returns `None` if the catalog has no shared
    /// schemas.
    fn shared_root(&self, tools: &[&Tool]) -> Option<Value> {
        let schemas = tools.iter().flat_map(|tool| [&tool.input, &tool.output]).filter_map(Option::as_deref);
        (!self.shared.is_empty()).then(|| Value::from_iter([("$defs", self.shared.needed_by(schemas))]))
    }

    /// Whether the search index has been built, so that a search is quick.
    pub fn is_indexed(&self) -> bool {
        self.index.get().is_some()
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(&self.tools))
    }
}

fn assign_names(tools: &mut [Tool]) {
    let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
    let functions = names::assign(&names);
    let labels = names::labels(&names, &functions);
    for ((tool, function), label) in tools.iter_mut().zip(functions).zip(labels) {
        tool.function = function;
        tool.label = label;
    }
}

/// A catalog as one caller sees it: under a namespace, and without the tools that are excluded.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub namespace: &'a str,
    /// The namespace as it is shown.
    pub label: &'a str,
    pub server: &'a str,
    pub description: &'a str,
    /// The server's own, unless they differ from its lock.
    pub instructions: Option<&'a str>,
    /// The user's own notes on how to use the server.
    pub prelude: &'a str,
    /// The searchable words of the namespace and its description.
    pub topic: &'a Topic,
    pub catalog: &'a Catalog,
    pub filter: &'a (dyn Filter + Sync),
}

pub trait Filter {
    fn offers(&self, tool: &Tool) -> bool;
}

impl<'a> View<'a> {
    /// Joins the user's notes, the description and the server's instructions.
    fn introduction(self) -> String {
        let instructions = self.instructions.unwrap_or_default();
        let description = if instructions.contains(self.description) { "" } else { self.description };
        format!("{}\n{description}\n{instructions}", self.prelude)
    }

    /// Its label, unless that is the same as its namespace.
    pub fn distinct_label(self) -> Option<String> {
        (self.label != self.namespace).then(|| self.label.to_owned())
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
        topic: Topic,
        pub catalog: Catalog,
    }

    impl Sample {
        pub fn new(namespace: &'static str, tools: Value) -> Self {
            let tools = serde_json::from_str(&tools.to_string()).unwrap();
            let catalog = Catalog::new(Listing { tools, ..Listing::default() });
            Self { namespace, topic: Topic::new(namespace, ""), catalog }
        }

        pub fn view(&self) -> View<'_> {
            let Self { namespace, topic, catalog } = self;
            View {
                namespace,
                label: namespace,
                server: namespace,
                description: "",
                instructions: catalog.instructions.as_deref(),
                prelude: "",
                topic,
                catalog,
                filter: self,
            }
        }
    }

    impl Filter for Sample {
        fn offers(&self, tool: &Tool) -> bool {
            tool.name != "hidden"
        }
    }
}

//! What the caller's servers offer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::catalog::declarations::Form;
use crate::catalog::meaning::Passage;
use crate::catalog::parsed;
use crate::config::choices::{Scope, Sharing};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ls {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Namespace {
    pub namespace: String,
    /// The namespace as it is shown, if that differs. It works wherever the namespace does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub server: String,
    pub tools: usize,
    pub resources: usize,
    pub description: String,
    /// How many instances are running.
    pub live: usize,
    pub sharing: Sharing,
    pub scope: Scope,
    pub error: Option<String>,
    /// Whether the error is only that the server has not finished starting.
    pub starting: bool,
    /// Whether the error is that the server needs a login. It is left out if false.
    #[serde(default, rename = "needsLogin", skip_serializing_if = "std::ops::Not::not")]
    pub needs_login: bool,
    /// Whether the counts came from the cache, without asking the server.
    pub cached: bool,
    /// After `refresh` or `restart`: which tools have changed, if any have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// After `restart`: the calls that it has ended.
    #[serde(default, rename = "endedCalls", skip_serializing_if = "Vec::is_empty")]
    pub ended_calls: Vec<super::CallInFlight>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Search {
    pub query: String,
    pub limit: Option<usize>,
    /// Ends the list where relevance falls away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub brief: bool,
}

/// Returns once the search model has read every tool. Fails if the model is missing or does not run.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PrepareSearch {}

/// Gives each passage's similarity to the query. Gives none if there is no search model to use.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Compare {
    pub query: String,
    pub passages: Vec<Passage>,
}

impl Compare {
    pub const MAX_PASSAGES: usize = 1000;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub namespace: String,
    pub server: String,
    /// The server's own name for the tool.
    pub tool: String,
    /// `NS.FN`.
    pub function: String,
    pub description: String,
    pub score: f64,
    pub signature: String,
    /// Any of `deprecated`, `read-only` and `destructive`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
}

/// Lists one server's tools, in its own order. Their scores are 0.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTools {
    pub namespace: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Types {
    /// Each name is `NS` or `NS.TOOL`. An empty list means every namespace.
    #[serde(default)]
    pub names: Vec<String>,
    #[serde(default)]
    pub form: Form,
}

/// Gives tools exactly as their servers listed them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RawTools {
    /// Each name is `NS` or `NS.TOOL`. An empty list means every namespace.
    #[serde(default)]
    pub names: Vec<String>,
}

/// Starts a server afresh, and looks for what MCP hosts will stumble on.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    pub namespace: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ProbeFinding {
    pub check: String,
    pub message: String,
    /// A finding without a fix is no fault.
    pub fix: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Declarations {
    pub namespace: String,
    /// The namespace as it is shown, if that differs. It works wherever the namespace does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub types: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CatalogParams")]
pub struct Overview {
    pub budget: Option<usize>,
    #[serde(default)]
    pub bias: String,
    #[serde(default)]
    pub namespaces: Vec<String>,
}

/// Gets tools, resources and prompts as the servers listed them. With no namespaces, it covers all servers.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offers {
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// The lists to include. By default, all are included.
    pub lists: Option<Vec<List>>,
    /// Starts no server, and leaves out those whose catalogs are not cached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum List {
    Tools,
    Prompts,
    /// Resources and resource templates.
    Resources,
}

impl Offers {
    pub fn tools(namespaces: Vec<String>) -> Self {
        Self { namespaces, lists: Some(vec![List::Tools]), cached: false }
    }
}

/// One server's tools, resources and prompts that this caller may use, as the server listed them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub namespace: String,
    /// The namespace as it is shown, if that differs. It works wherever the namespace does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Its name in the config.
    #[serde(default)]
    pub server: String,
    pub instructions: Option<String>,
    pub tools: Items,
    pub resources: Items,
    pub templates: Items,
    pub prompts: Items,
}

/// A list of JSON objects. They are kept as text, since parsed they would take many times the memory.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Items(#[schemars(with = "Vec<Map<String, Value>>")] Vec<Box<RawValue>>);

impl Items {
    pub fn iter(&self) -> impl Iterator<Item = Map<String, Value>> {
        parsed(&self.0)
    }
}

impl FromIterator<Map<String, Value>> for Items {
    fn from_iter<I: IntoIterator<Item = Map<String, Value>>>(items: I) -> Self {
        Self(items.into_iter().filter_map(|item| to_raw_value(&item).ok()).collect())
    }
}

/// Sends one notice when it starts listening, and one whenever a server's list changes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    #[serde(default)]
    pub namespaces: Vec<String>,
}

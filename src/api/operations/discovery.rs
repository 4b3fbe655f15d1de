//! What the caller's servers offer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::catalog::declarations::Form;
use crate::config::choices::{Scope, Sharing};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ls {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Namespace {
    pub namespace: String,
    pub server: String,
    pub tools: usize,
    pub resources: usize,
    pub description: String,
    /// How many instances are running.
    pub live: usize,
    pub sharing: Sharing,
    pub scope: Scope,
    pub error: Option<String>,
    /// Whether the counts came from the cache, with no server asked.
    pub cached: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Search {
    pub query: String,
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub namespace: String,
    pub server: String,
    /// The server's own name for it.
    pub tool: String,
    /// `NS.FN`.
    pub function: String,
    pub description: String,
    pub score: f64,
    pub signature: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Types {
    /// Each `NS` or `NS.TOOL`; none means every namespace.
    #[serde(default)]
    pub names: Vec<String>,
    #[serde(default)]
    pub form: Form,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Declarations {
    pub namespace: String,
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

/// No namespace means all.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offers {
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Those to fill in; by default all.
    pub lists: Option<Vec<List>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum List {
    Tools,
    Prompts,
    /// With the templates.
    Resources,
}

impl Offers {
    pub fn tools(namespaces: Vec<String>) -> Self {
        Self { namespaces, lists: Some(vec![List::Tools]) }
    }
}

/// What a server offers this caller, as it listed it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub namespace: String,
    pub instructions: Option<String>,
    pub tools: Vec<Map<String, Value>>,
    pub resources: Vec<Map<String, Value>>,
    pub templates: Vec<Map<String, Value>>,
    pub prompts: Vec<Map<String, Value>>,
}

/// Sends a notice once it listens, and whenever one of those lists changes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    #[serde(default)]
    pub namespaces: Vec<String>,
}

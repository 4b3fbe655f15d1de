//! What a source reports when it is asked for its tools, resources and prompts.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::shared::Shared;

/// The tools, resources and prompts that a source reported, each as its original JSON.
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
    /// How long the lists stay valid, according to the server.
    #[serde(default)]
    pub ttl_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Shared::is_empty")]
    pub shared: Shared,
}

/// Parses a listing's items, and skips any that is not an object.
pub fn parsed(items: &[Box<RawValue>]) -> impl Iterator<Item = Map<String, Value>> {
    items.iter().filter_map(|item| crate::json_size::parse(item.get()))
}

//! Using a server's tools, resources and prompts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::config::Span;

/// Its reply is the server's own `tools/call` result, untouched.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// `NS.TOOL`, or a tool that only one server has.
    pub tool: String,
    pub args: Option<Box<RawValue>>,
    /// `key=value` arguments. Each gets the type that the schema gives it, and overrides that key of `args`.
    #[serde(default)]
    pub pairs: Vec<(String, String)>,
    pub timeout: Option<Span>,
    #[serde(default)]
    pub no_validate: bool,
    /// Whether this is the command's only call. If so, the caller is warned when a server's state will not be
    /// kept.
    #[serde(default, rename = "alone")]
    pub is_only_call: bool,
    /// Asks the server to run the call as a task, and returns `{task}` at once.
    #[serde(default)]
    pub task: bool,
    /// For the request's `_meta`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListResources {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadResource {
    /// Not needed for a URI that exactly one server lists.
    pub namespace: Option<String>,
    pub uri: String,
}

/// Watches a resource until the connection closes or the server ends. It sends one notice when the watch
/// begins, and one for each change.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WatchResource {
    pub namespace: String,
    pub uri: String,
    /// Whether this renews an earlier watch in the background. If so, it waits for the session's instance
    /// instead of starting one.
    #[serde(default)]
    pub renewal: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListPrompts {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetPrompt {
    /// `NS.NAME`.
    pub prompt: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

/// MCP's `completion/complete`, with its params and its result.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Complete {
    pub namespace: String,
    pub params: Map<String, Value>,
}

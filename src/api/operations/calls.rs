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
    /// `key=value` words, to be typed by the schema and laid over `args`.
    #[serde(default)]
    pub pairs: Vec<(String, String)>,
    pub timeout: Option<Span>,
    #[serde(default)]
    pub no_validate: bool,
    /// Says that the command makes no other call, and so is to be warned of state that will not be kept.
    #[serde(default)]
    pub alone: bool,
    /// Asks for `{task}` at once, if the server makes one of the call.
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

/// Sends a notice once it listens and at each change, until its connection closes or its server ends.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WatchResource {
    pub namespace: String,
    pub uri: String,
    /// Says that no one is waiting for the reply. It then starts no instance that a session owns, and waits for one.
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

//! What a coding agent's plugin asks and reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Gets the plugin's settings that the caller has set, as `mcpx settings` shows them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HarnessSettings {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    pub key: String,
    pub value: Value,
}

/// Logs a call of one of the harness's own tools.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordTool {
    pub harness: String,
    pub tool: String,
    pub call_id: Option<String>,
    pub is_ok: bool,
    pub duration_ms: f64,
}

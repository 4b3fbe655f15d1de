//! What has happened: events, the log and the counts of calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Sends each event as a notice, until the daemon stops.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Events {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub time: String,
    pub event: EventKind,
    pub namespace: String,
    pub server: String,
    pub key: String,
    pub pid: Option<u32>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Happening")]
pub enum EventKind {
    Start,
    Stop,
    /// An instance crashed, or failed to start.
    Crash,
    Schema,
    /// A kind that only a newer daemon knows.
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadLog {
    /// A server's name or namespace.
    pub server: Option<String>,
    pub lines: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    /// A server's name. Counts are kept by name, across projects.
    pub server: Option<String>,
    #[serde(default)]
    pub reset: bool,
    /// With a filter, the calls are counted from the record.
    #[serde(default)]
    pub filter: super::CallFilter,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolStats {
    pub server: String,
    pub tool: String,
    pub calls: i64,
    pub errors: i64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p95_ms: f64,
    pub max_ms: f64,
    /// An estimate for all of its results together.
    #[serde(default)]
    pub result_tokens: i64,
}

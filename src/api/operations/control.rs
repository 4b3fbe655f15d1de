//! Inspecting and stopping the daemon and its instances.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Span;
use crate::config::choices::{Scope, Sharing};
use crate::process::Restrictions;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Daemon {
    pub pid: u32,
    pub version: String,
    pub uptime_ms: u64,
    /// Whether a service manager passed the daemon its socket.
    pub activated: bool,
    /// The URL at which it serves TCP. `listenError` says why it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listen_error: Option<String>,
    /// The same for iroh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iroh_url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iroh_error: Option<String>,
    pub instances: Vec<Instance>,
    /// The requests that have not ended yet, oldest first.
    #[serde(default)]
    pub calls: Vec<super::CallInFlight>,
    /// The niceness and the resource limits that the daemon has, and passes on to every server.
    #[serde(default)]
    pub restrictions: Restrictions,
}

/// The state of an instance that does not answer. It may be busy with a call, or it may have hung.
pub const UNRESPONSIVE: &str = "unresponsive";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    /// No other instance of this daemon has had it.
    #[serde(default)]
    pub id: u64,
    pub namespace: String,
    pub server: String,
    /// The config file that defines it.
    pub file: PathBuf,
    /// Where its process runs.
    pub directory: Option<PathBuf>,
    pub scope: Scope,
    /// Its scope key: `global`, `dir:PATH`, `session:ID`, `pid:N`, `call:N`, or `spare`.
    pub key: String,
    /// The session that last used it.
    pub owner: Option<String>,
    /// `starting`, `ready`, `unresponsive` or `ending`.
    pub state: String,
    pub pid: Option<u32>,
    pub protocol: Option<String>,
    pub age_ms: u64,
    pub idle_ms: u64,
    pub calls: u64,
    /// The mean time of the calls that have ended.
    pub mean_ms: Option<serde_json::Number>,
    /// The memory of its process and that process's descendants. The command line fills this in.
    pub memory_bytes: Option<u64>,
    /// What its sandbox allows, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Explain {
    pub namespace: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: String,
    pub server: String,
    pub file: PathBuf,
    /// Where it runs for this caller.
    pub directory: Option<PathBuf>,
    /// What its sandbox allows and what enforces that, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    pub scope: Scope,
    pub sharing: Sharing,
    pub min: usize,
    pub max: usize,
    pub idle_timeout: Span,
    pub catalog_age_ms: Option<u64>,
    pub error: Option<String>,
    pub instances: Vec<Variant>,
    /// Its requests that have not ended yet.
    #[serde(default)]
    pub calls: Vec<super::CallInFlight>,
}

/// An instance, compared with the one that the caller would get.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Variant {
    #[serde(flatten)]
    pub instance: Instance,
    pub yours: bool,
    /// The names of the parts in which its definition differs from the caller's.
    pub differs_in: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refresh {
    pub namespace: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    pub namespace: Option<String>,
}

/// Answered once every server has ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stop {}

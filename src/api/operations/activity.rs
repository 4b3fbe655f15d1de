//! What callers are doing, and the record of what they did.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::catalog::names;
use crate::config::Patterns;
use crate::error::{Error, Kind, Result};

/// One request to a server, after it has ended. These are stored, so a member may be added but not changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    /// When it ended, in RFC 3339 format and UTC.
    pub time: String,
    /// `tool`, `resource`, `prompt`, `completion`, `watch`, `task` or `list`; or `script` for a script's text.
    pub request: String,
    pub server: Option<String>,
    /// The tool or the prompt.
    pub tool: Option<String>,
    pub outcome: Outcome,
    /// Whether it was sent to the server.
    pub sent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Kind>,
    /// What a person decided, if one was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(flatten)]
    pub origin: CallOrigin,
    pub duration_ms: Number,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_tokens: Option<u64>,
    /// Only with `audit.arguments`. Arguments that were cut are a string, and so is a script's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

/// Who made a request, and how.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallOrigin {
    pub session: String,
    pub directory: String,
    /// The mcpx command, such as `call` or `serve`; or `/mcp`, `/v1/tools` or `api`.
    pub route: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// The id that all requests of one command or script share.
    pub invocation: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok,
    // The tool ran, and reported a failure.
    ToolError,
    // mcpx did not send the request.
    Refused,
    Timeout,
    Cancelled,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool-error",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }

    pub fn is_error(self) -> bool {
        !matches!(self, Self::Ok | Self::Cancelled)
    }
}

/// A duration in milliseconds. It is a `Number`, since serde cannot read an `f64` in a notice or a flattened struct.
pub fn milliseconds(duration: Duration) -> Number {
    Number::from_f64(duration.as_micros() as f64 / 1e3).expect("a duration is finite")
}

/// `SERVER.TOOL`, or the server and the kind of request.
pub fn subject(server: Option<&str>, tool: Option<&str>, request: &str) -> String {
    match (server, tool) {
        (Some(server), Some(tool)) if request == "tool" => format!("{server}.{tool}"),
        (Some(server), Some(name)) => format!("{server} {request} {name}"),
        (Some(server), None) => format!("{server} {request}"),
        (None, _) => tool.unwrap_or(request).to_owned(),
    }
}

/// Picks records. A member that is left out picks all.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallFilter {
    /// A name or a glob, as `TOOL` or `SERVER.TOOL`.
    pub tool: Option<String>,
    pub session: Option<String>,
    /// A time in RFC 3339 format and UTC.
    pub since: Option<String>,
    pub outcome: Option<Outcome>,
}

impl CallFilter {
    /// The test for this filter, and for this server if one is given.
    pub fn matcher(self, server: Option<String>) -> Result<impl Fn(&CallRecord) -> bool> {
        let tools = self.tool.map(|glob| Patterns::new(vec![glob])).transpose().map_err(Error::usage)?;
        let is_tool = |tools: &Patterns, record: &CallRecord| {
            let both_spellings = |name: &String| [name.clone(), names::identifier(name)];
            let servers: Vec<_> = record.server.iter().flat_map(both_spellings).collect();
            let mut names = record.tool.iter().flat_map(both_spellings);
            names.any(|name| tools.matches(&name) || tools.matches_within(&servers, &name))
        };
        Ok(move |record: &CallRecord| {
            (server.is_none() || server == record.server)
                && self.session.as_ref().is_none_or(|session| *session == record.origin.session)
                && self.since.as_ref().is_none_or(|since| record.time >= *since)
                && self.outcome.is_none_or(|outcome| outcome == record.outcome)
                && tools.as_ref().is_none_or(|tools| is_tool(tools, record))
        })
    }
}

/// Gives the newest records that match, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadCalls {
    /// A server's name.
    pub server: Option<String>,
    #[serde(default)]
    pub filter: CallFilter,
    pub lines: Option<usize>,
}

/// Adds a script's text to the record, if `audit.arguments` is on.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RecordScript {
    pub text: String,
}

/// Sends a notice whenever an instance, a call or an approval changes, until the daemon stops.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FollowActivity {}

/// A request that has not ended yet.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallInFlight {
    pub id: u64,
    /// What it is, such as `SERVER.TOOL`.
    pub call: String,
    #[serde(flatten)]
    pub origin: CallOrigin,
    /// The id of its instance, once it has one.
    pub instance: Option<u64>,
    /// What it waits for. Without this, the server is working on it.
    pub waits_for: Option<String>,
    pub age_ms: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CancelCall {
    pub id: u64,
}

/// Ends one instance, whoever it belongs to. Its reply is the calls that this has ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StopInstance {
    pub id: u64,
    /// Whether to start it again.
    #[serde(default)]
    pub restart: bool,
}

/// Ends a server's instances. A caller that is in a session leaves those of other sessions running.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StopServer {
    pub namespace: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoppedServer {
    pub stopped: bool,
    pub instances: usize,
    /// How many instances of other sessions still run.
    pub kept: usize,
    pub ended_calls: Vec<CallInFlight>,
}

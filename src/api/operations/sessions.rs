//! Naming, keeping and ending sessions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Instance;
use crate::config::Span;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListSessions {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: String,
    pub anonymous: bool,
    pub idle_timeout: Option<Span>,
    pub instances: Vec<Instance>,
}

/// Gives a session a name. Here, and in `session/keepalive` and `session/stop`, no `session` means the
/// caller's own.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NameSession {
    pub name: String,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeepAlive {
    pub idle_timeout: Span,
    pub session: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct StopSession {
    pub session: Option<String>,
    /// Also stop the sessions that gave this one as their parent.
    #[serde(default)]
    pub subagents: bool,
}

/// Ties the caller's session to this connection: when the connection closes, the session is stopped. A notice
/// confirms this. The request returns, without stopping anything, once the session has no instance.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HoldSession {}

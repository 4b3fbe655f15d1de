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

/// In these three, no `session` means the caller's own.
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

/// Stops the caller's session when the connection closes, of which a notice says that it will.
/// It is answered, and stops nothing, as soon as the session has no instance.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HoldSession {}

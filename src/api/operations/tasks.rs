//! Tasks: calls that a server keeps working on after it has replied.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Span;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTasks {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: String,
    pub call: String,
    /// The status that the server reports, or `unknown`.
    pub status: String,
    pub message: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetTask {
    pub id: String,
}

/// Waits for the result of the task's call.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskResult {
    pub id: String,
    pub timeout: Option<Span>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CancelTask {
    pub id: String,
}

//! A request on its way through the pipeline: as it was made, as it is sent, and its reply.

use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::api::ToolResult;
use crate::api::operations::{Call, Complete, GetPrompt, ReadResource, WatchResource};
use crate::blocking;
use crate::config::Span;
use crate::ops::tasks::KeptTask;
use crate::pool::Lease;
use crate::source::{Arguments, Request, TaskVerb};

/// A request as the caller made it. Its names are not resolved yet, and its arguments are not checked.
pub enum ServerRequest {
    Tool(Arc<Call>),
    Resource(ReadResource),
    Prompt(Arc<GetPrompt>),
    Completion(Complete),
    Watch(WatchResource),
    /// Gets the status or the result of a task, or cancels it.
    Task {
        task: Arc<KeptTask>,
        verb: TaskVerb,
        timeout: Option<Span>,
    },
    /// Lists the server again. Any of its instances will do, unless `needs_own_instance` is set.
    List {
        namespace: String,
        needs_own_instance: bool,
    },
}

impl ServerRequest {
    /// Its kind, as the log names it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tool(_) => "tool",
            Self::Resource(_) => "resource",
            Self::Prompt(_) => "prompt",
            Self::Completion(_) => "completion",
            Self::Watch(_) => "watch",
            Self::Task { .. } => "task",
            Self::List { .. } => "list",
        }
    }

    /// Its method in MCP.
    pub fn method(&self) -> &'static str {
        match self {
            Self::Tool(_) => "tools/call",
            Self::Resource(_) => "resources/read",
            Self::Prompt(_) => "prompts/get",
            Self::Completion(_) => "completion/complete",
            Self::Watch(_) => "resources/subscribe",
            Self::Task { verb: TaskVerb::Get, .. } => "tasks/get",
            Self::Task { verb: TaskVerb::Result, .. } => "tasks/result",
            Self::Task { verb: TaskVerb::Cancel, .. } => "tasks/cancel",
            Self::List { .. } => "tools/list",
        }
    }

    /// The members that the caller wants in its `_meta`.
    pub fn meta(&self) -> Option<&Map<String, Value>> {
        if let Self::Tool(call) = self { Some(&call.meta) } else { None }
    }
}

/// A request that has passed the `check` stage. This is what will really be sent.
pub enum Outgoing {
    Send(Request),
    List,
}

impl Outgoing {
    /// For a tool call, the server's own name for the tool, and the arguments.
    pub fn tool_call(&self) -> Option<(&str, &Arguments)> {
        match self {
            Self::Send(Request::Tool { name, args, .. }) => Some((name, args)),
            _ => None,
        }
    }
}

pub struct Reply {
    /// The server's result, as raw JSON. For a listing it is null, and the lease has the new catalog.
    pub result: Box<RawValue>,
    /// Whether the result says that the tool has failed.
    pub is_failure: bool,
    pub tokens: u64,
    /// The lease on the instance that answered, which may be a plugin's.
    pub lease: Arc<Lease>,
}

impl Reply {
    pub async fn new(result: Box<RawValue>, lease: Arc<Lease>) -> Self {
        let size = result.get().len();
        let inspect = move || (ToolResult::is_failure(&result), ToolResult::tokens(&result), result);
        let (is_failure, tokens, result) = blocking::run_if_large(size, inspect).await;
        Self { result, is_failure, tokens, lease }
    }
}

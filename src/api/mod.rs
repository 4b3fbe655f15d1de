//! The daemon's HTTP API: the caller, the operations, their replies, and a client.
//!
//! An operation is `POST /v1/NAME` with `{"caller": …, "params": …}`. Its reply is JSON lines: any
//! notices, then exactly one result or error. Within `/v1`, fields are only ever added.

mod caller;
mod client;
mod json_repair;
pub mod lines;
pub mod openapi;
pub mod operations;
pub mod plugin;
pub mod presence;
pub mod questions;
mod redundancy;
mod remote;
pub mod script;
pub mod socket;
pub mod tape;
mod tool_result;
pub mod tool_routes;
pub mod transport;
pub mod tunnel;
pub mod watchdog;

use bytes::Bytes;
use http_body_util::BodyExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use caller::{
    CLAUDE_SESSION, CODEX_ROOT, CODEX_THREAD, Caller, PARENT_SESSION, READ_ONLY, is_session_variable,
};
pub use client::Client;
pub use json_repair::repair_json;
pub use tool_result::{ToolResult, Unwrapped, block_text, text_of};
pub use transport::{Connection, Transport};

use crate::error::{Error, Result};

pub const PREFIX: &str = "/v1/";
/// The prefix of the command line's `User-Agent`. The version follows it.
pub const AGENT: &str = "mcpx/";

/// The prefix of the id of a session that lasts for one command. The invocation's id follows it.
pub const ANONYMOUS: &str = "anonymous-";

/// The largest message to or from a server.
pub const MESSAGE_LIMIT: usize = 64 << 20;
/// The largest request to the daemon: a message and its caller.
pub const REQUEST_LIMIT: usize = MESSAGE_LIMIT + (4 << 20);

pub fn too_large(what: &str) -> Error {
    Error::failed(format!("{what} is larger than the limit of {} MiB", MESSAGE_LIMIT >> 20))
        .hint("pass it in parts, or through a file")
}

/// The body of a response.
pub type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, std::convert::Infallible>;

/// Reads the body of a request. Fails if it is larger than `REQUEST_LIMIT`.
pub async fn read_body(mut body: hyper::body::Incoming) -> Result<Bytes> {
    let declared_size = hyper::body::Body::size_hint(&body).lower();
    if declared_size > REQUEST_LIMIT as u64 {
        return Err(too_large("the request"));
    }
    let mut bytes = Vec::with_capacity(declared_size as usize);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|cause| Error::usage(format!("cannot read the request: {cause}")))?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        if bytes.len() > REQUEST_LIMIT {
            return Err(too_large("the request"));
        }
        if bytes.len() > crate::blocking::SMALL_INPUT {
            tokio::task::yield_now().await;
        }
    }
    Ok(bytes.into())
}

/// The parameters of one operation.
pub trait Operation: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned;
}

#[derive(Serialize, Deserialize)]
pub struct Request<C, P> {
    pub caller: Option<C>,
    pub params: Option<P>,
}

/// One line of a reply.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line<R> {
    Notice(Notice),
    Result(R),
    Error(Error),
}

/// A message that the daemon sends before the result of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Notice {
    Warning {
        message: String,
        /// Whether the warning says that mcpx declined a server's question on the caller's behalf.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        declined: bool,
    },
    Progress {
        progress: serde_json::Number,
        total: Option<serde_json::Number>,
        message: Option<String>,
    },
    /// The call waits for a person's approval, for at most `timeout`. The message says what they must do.
    Approval {
        message: String,
        timeout: crate::config::Span,
    },
    /// That wait is over, and the call goes on.
    Approved,
    /// A stream has started. The client gets every event from now on.
    Listening,
    Event(operations::Event),
    /// The server runs the call as a task. Only a gateway whose host can follow that task gets this.
    Task,
    /// A task's status message.
    Status {
        message: String,
    },
    /// The params of a server's `notifications/message`.
    Log {
        params: serde_json::Value,
    },
    /// A resource that is watched has changed.
    Updated {
        uri: String,
    },
    /// A server's list of `tools`, `prompts` or `resources` has changed.
    Changed {
        list: String,
    },
    Script {
        output: script::Output,
    },
    /// Something that `status` or `approval/list` shows has changed. These requests have ended meanwhile.
    Activity {
        ended: Vec<operations::CallRecord>,
    },
    /// A message to or from a server, for a caller that asked for a trace.
    Trace {
        server: String,
        sent: bool,
        text: String,
    },
    /// A line for the tape of a caller that records.
    Tape {
        line: String,
    },
    /// A kind that only a newer daemon knows.
    #[serde(other)]
    Other,
}

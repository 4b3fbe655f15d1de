//! The daemon's HTTP API: who asks, what can be asked, what comes back, and a client for it.
//!
//! An operation is `POST /v1/NAME` with `{"caller": …, "params": …}`. Its reply is JSON lines: any
//! notices, then exactly one result or error. Within `/v1`, fields are only ever added.

mod client;
mod json_repair;
mod lines;
pub mod openapi;
pub mod operations;
pub mod presence;
pub mod questions;
mod remote;
pub mod script;
pub mod socket;
mod tool_result;
pub mod tool_routes;
pub mod transport;
pub mod watchdog;

use std::path::PathBuf;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use client::Client;
pub use json_repair::repair_json;
pub use remote::Remote;
pub use tool_result::{ToolResult, Unwrapped, text_of};
pub use transport::{Connection, Transport};

use self::questions::Answerer;
use crate::config::Env;
use crate::config::choices::{LogLevel, Scope};
use crate::error::{Error, Result};

pub const PREFIX: &str = "/v1/";
/// Starts the `User-Agent` of the command line; its version follows.
pub const AGENT: &str = "mcpx/";

/// Starts the id of a session that lasts for one invocation; the invocation's id follows.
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

/// The body of a request, up to the limit.
pub async fn read_body(body: hyper::body::Incoming) -> Result<Bytes> {
    if hyper::body::Body::size_hint(&body).lower() > REQUEST_LIMIT as u64 {
        return Err(too_large("the request"));
    }
    match Limited::new(body, REQUEST_LIMIT).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(cause) if cause.is::<LengthLimitError>() => Err(too_large("the request")),
        Err(cause) => Err(Error::usage(format!("cannot read the request: {cause}"))),
    }
}

/// Whether a variable says whose command this is.
pub fn is_session_variable(name: &str) -> bool {
    [CLAUDE_SESSION, CODEX_THREAD, CODEX_ROOT, OPENCODE_SESSION].contains(&name)
        || ["MCPX_SESSION", "MCPX_PARENT_SESSION", "MCPX_CALL_ID"].iter().any(|start| name.starts_with(start))
}

pub const CLAUDE_SESSION: &str = "CLAUDE_CODE_SESSION_ID";
pub const CODEX_THREAD: &str = "CODEX_THREAD_ID";
/// The thread that the user started, of which the others are subagents.
pub const CODEX_ROOT: &str = "CODEX_SESSION_ID";
/// Only opencode v2 sets it.
const OPENCODE_SESSION: &str = "OPENCODE_SESSION_ID";
pub const PARENT_SESSION: &str = "MCPX_PARENT_SESSION_ID";

/// Whoever a request is for. The daemon's own directory and variables play no part in the answer.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    /// Over TCP, this and the next four are the daemon's own.
    #[serde(default)]
    pub cwd: PathBuf,
    #[serde(default)]
    pub env: Env,
    /// The process that ran mcpx.
    pub pid: Option<u32>,
    /// A config file to use alone.
    pub config: Option<PathBuf>,
    /// A config entry to use as the only server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<serde_json::Value>,
    /// The same for all requests of one command or script. Without it, each connection is one.
    pub invocation: Option<String>,
    pub session: Option<String>,
    /// A scope to use in place of each server's own.
    pub scope: Option<Scope>,
    #[serde(default)]
    pub profiles: Vec<String>,
    #[serde(default)]
    pub answerer: Answerer,
    /// The least level of servers' log messages to send as notices.
    pub log_level: Option<LogLevel>,
}

impl Caller {
    pub fn this_process() -> Result<Self> {
        let cwd = std::env::current_dir().map_err(|cause| {
            Error::failed(format!("cannot find the current directory: {cause}")).hint("cd to one that exists")
        })?;
        let moment = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        Ok(Self {
            cwd,
            env: Env::current(),
            pid: Some(std::os::unix::process::parent_id()),
            config: None,
            invocation: Some(format!("{}-{moment:05x}", std::process::id())),
            session: None,
            scope: None,
            profiles: Vec::new(),
            server: None,
            answerer: Answerer::Nobody,
            log_level: None,
        })
    }

    /// What another machine's daemon is told: nothing of this one's files or variables.
    pub fn for_remote(&self) -> Self {
        let session = self.session();
        let profiles = self.chosen_profiles();
        Self {
            cwd: PathBuf::new(),
            env: Env::default(),
            pid: None,
            config: None,
            server: None,
            session,
            profiles,
            ..self.clone()
        }
    }

    /// The session that the caller, or its harness, says it is in.
    pub fn session(&self) -> Option<String> {
        let variable = |name| self.env.non_empty(name);
        let flag = self.session.as_deref().filter(|id| !id.is_empty());
        let own = flag.or(variable("MCPX_SESSION")).or(variable("MCPX_SESSION_ID")).map(str::to_owned);
        own.or_else(|| self.joined([CLAUDE_SESSION, CODEX_THREAD]))
            .or_else(|| variable(OPENCODE_SESSION).map(str::to_owned))
    }

    /// The session that this one is a subagent of. A session that the user has chosen is none of Codex's.
    pub fn parent_session(&self) -> Option<String> {
        let is_codexs = || {
            self.env.non_empty(CODEX_ROOT).is_some()
                && self.session() == self.joined([CLAUDE_SESSION, CODEX_THREAD])
        };
        let told = self.env.non_empty(PARENT_SESSION).map(str::to_owned);
        told.or_else(|| self.joined([CLAUDE_SESSION, CODEX_ROOT]).filter(|_| is_codexs()))
    }

    /// Where one harness has started the other, either id alone would be shared with its siblings.
    pub fn joined(&self, variables: [&str; 2]) -> Option<String> {
        let ids: Vec<_> = variables.into_iter().filter_map(|name| self.env.non_empty(name)).collect();
        (!ids.is_empty()).then(|| ids.join("+"))
    }

    /// What to do about a sandbox that forbids the socket.
    pub fn sandbox_fix(&self) -> String {
        let harnesses = [(CODEX_THREAD, "codex"), (CLAUDE_SESSION, "claude")];
        match harnesses.into_iter().find(|(variable, _)| self.env.non_empty(variable).is_some()) {
            Some((_, name)) => format!(
                "use the mcpx_* tools, which the user adds with `mcpx harness install {name} --mcp`; \
                 or they can let mcpx reach its socket, with --unsandboxed"
            ),
            None => "let mcpx reach its socket, outside any sandbox".into(),
        }
    }

    pub fn chosen_profiles(&self) -> Vec<String> {
        let from_variable = self.env.non_empty("MCPX_PROFILE").filter(|_| self.profiles.is_empty());
        from_variable.map_or_else(
            || self.profiles.clone(),
            |names| names.split(',').map(|name| name.trim().to_owned()).collect(),
        )
    }

    pub fn explicit_config(&self) -> Option<PathBuf> {
        let named = self.config.clone().or_else(|| self.env.non_empty("MCPX_CONFIG").map(PathBuf::from));
        named.map(|path| self.cwd.join(path))
    }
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

/// Something that happens on the way to a result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Notice {
    Warning {
        message: String,
    },
    Progress {
        progress: serde_json::Number,
        total: Option<serde_json::Number>,
        message: Option<String>,
    },
    /// Opens a stream of events: from here on, none is missed.
    Listening,
    Event(operations::Event),
    /// What a task says of itself.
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
    /// `tools`, `prompts` or `resources`.
    Changed {
        list: String,
    },
    Script {
        output: script::Output,
    },
    /// A kind that only a newer daemon knows.
    #[serde(other)]
    Other,
}

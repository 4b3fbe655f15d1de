//! The daemon's HTTP API: who asks, what can be asked, what comes back, and a client for it.
//!
//! An operation is `POST /v1/NAME` with `{"caller": …, "params": …}`. Its reply is JSON lines: any
//! notices, then exactly one result or error. Within `/v1`, fields are only ever added.

mod client;
pub mod operations;
pub mod socket;
mod tool_result;

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use client::{Client, Connection};
pub use tool_result::{ToolResult, Unwrapped, text_of};

use crate::config::Env;
use crate::error::{Error, Result};

pub const PREFIX: &str = "/v1/";
/// Starts the `User-Agent` of the command line; its version follows.
pub const AGENT: &str = "mcpx/";

/// The largest message to or from a server.
pub const MESSAGE_LIMIT: usize = 64 << 20;
/// The largest request to the daemon: a message and its caller.
pub const REQUEST_LIMIT: usize = MESSAGE_LIMIT + (4 << 20);

pub fn too_large(what: &str) -> Error {
    Error::failed(format!("{what} is larger than the limit of {} MiB", MESSAGE_LIMIT >> 20))
        .hint("pass it in parts, or through a file")
}

/// Whoever a request is for. The daemon's own directory and variables play no part in the answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    pub cwd: PathBuf,
    #[serde(default)]
    pub env: Env,
    pub pid: Option<u32>,
    /// A config file to use alone.
    pub config: Option<PathBuf>,
}

impl Caller {
    pub fn this_process(config: Option<PathBuf>) -> Result<Self> {
        let cwd = std::env::current_dir().map_err(|cause| {
            Error::failed(format!("cannot find the current directory: {cause}")).hint("cd to one that exists")
        })?;
        Ok(Self { cwd, env: Env::current(), pid: Some(std::process::id()), config })
    }

    /// The session that the caller's harness says it is in.
    pub fn session(&self) -> Option<&str> {
        ["MCPX_SESSION", "MCPX_SESSION_ID", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"]
            .iter()
            .find_map(|name| self.env.non_empty(name))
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// A kind that only a newer daemon knows.
    #[serde(other)]
    Other,
}

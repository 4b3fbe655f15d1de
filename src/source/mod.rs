//! The ways that a server's tools are reached: MCP, OpenAPI, command-line programs, plugins, WebAssembly, and a
//! tape of earlier calls.
//!
//! Each kind of source is a folder with two types. Its `Endpoint` is made from a config entry, and
//! starts instances. Its `Source` is one running instance. `kinds.rs` maps each entry to its kind.
//!
//! A source never sends a request twice if the server may have acted on it. It returns each result
//! as the raw JSON of an MCP result.

mod arguments;
mod child;
mod command_line;
mod context;
mod definition;
mod endpoint;
mod kinds;
mod mcp;
pub mod openapi;
pub mod pinning;
mod plugin;
mod program;
mod reply;
mod tape;
mod tracer;
mod wasm;
mod watched_files;

use std::future::{pending, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::arguments::Arguments;
pub use self::command_line::CommandLine;
pub use self::context::{Context, Requester, ToolCaller};
pub use self::definition::{
    Definition, Expansion, PoolOptions, TemplateValues, base_environment, is_inheritable, redact,
    session_word,
};
pub use self::endpoint::{Endpoint, RealSources, SourceFactory, StartFuture, StartOptions};
pub use self::kinds::endpoint_for;
pub use self::tracer::{Tracer, traced_start};
pub use self::watched_files::WatchedFiles;
use crate::api::plugin::{Hook, HookCall};
use crate::catalog::Listing;
use crate::error::Result;

/// How long a task is kept if its server gives no shorter time.
pub const MAX_TASK_LIFE: Duration = Duration::from_secs(4 * 60 * 60);

/// One running instance of a server.
pub trait Source: Send + Sync {
    /// Lists the server's tools, resources and prompts.
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>>;

    /// Sends one request. Run all waiting through `context.with_deadline`, which ends it on a timeout or
    /// a cancellation. `reply.rs` builds results for a source that does not speak MCP.
    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>>;

    /// Asks the server for a sign of life, and returns when it answers anything. This has no time limit:
    /// the pool decides when a server has hung.
    fn probe(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }

    /// Returns when the server's tools, resources or prompts may have changed.
    fn catalog_changed(&self) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }

    /// Returns when the source can take no more calls. The pool awaits this for the instance's whole
    /// life, so background work can run in it.
    fn ended(&self) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }

    /// Stops the source, and returns when its processes and connections are gone. Calls in flight fail.
    fn stop(&self) -> BoxFuture<'_, ()>;

    fn info(&self) -> SourceInfo {
        SourceInfo::default()
    }
}

/// What a caller can ask of a source.
#[derive(Clone)]
pub enum Request {
    Tool {
        name: String,
        args: Arguments,
        mode: CallMode,
    },
    Resource {
        uri: String,
    },
    Prompt {
        name: String,
        args: Arguments,
    },
    /// With the params of MCP's `completion/complete`.
    Complete(Map<String, Value>),
    /// Reports the resource's changes as notices, until it is cancelled.
    Watch {
        uri: String,
    },
    Task {
        verb: TaskVerb,
        id: String,
    },
    /// Only a plugin takes this.
    Hook {
        hook: Hook,
        call: HookCall,
    },
}

/// Whether a tool call runs as one of MCP's tasks, which can outlast their request.
#[derive(Clone, Copy, PartialEq)]
pub enum CallMode {
    /// An ordinary call. If the server turns it into a task, wait for the task's result.
    Plain,
    /// Ask the server for a task, and wait for its result.
    AsTask,
    /// Ask the server for a task, and return `{task}` at once. In revision 2025-11-25, that needs a
    /// tool which declares support for tasks.
    Detached { is_declared: bool },
}

#[derive(Clone, Copy)]
pub enum TaskVerb {
    Get,
    Result,
    Cancel,
}

/// What `mcpx status` shows of a source.
#[derive(Default)]
pub struct SourceInfo {
    pub pid: Option<u32>,
    pub protocol: Option<String>,
    /// A note for the next instance of this definition, such as which handshake worked.
    pub handshake_hint: Option<String>,
    /// The first text on its stdout that was not a message.
    pub stray_output: Option<String>,
    /// The hooks that a plugin exports.
    pub hooks: Vec<Hook>,
}

//! The ways that a server's tools are reached, behind one trait.
//!
//! A source never sends a request twice if it may have been acted on, and returns results as the
//! raw JSON of an MCP result. A new kind is a folder here and an arm in `start`.

mod context;
mod mcp;
pub mod openapi;
mod program;
mod reply;

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::context::{Audience, Context};
use crate::auth::Vault;
use crate::catalog::Listing;
use crate::config::Env;
use crate::error::Result;
use crate::resolve::{Definition, Endpoint};

/// How long a task is kept if its server gives no shorter time.
pub const MAX_TASK: Duration = Duration::from_secs(4 * 60 * 60);

pub trait Source: Send + Sync {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>>;

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>>;

    /// Checks, after a time of disuse, that it would still take a call.
    fn is_responsive(&self) -> BoxFuture<'_, bool> {
        Box::pin(ready(true))
    }

    /// Waits until what it offers may be different.
    fn catalog_changed(&self) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }

    /// Does its upkeep, until it can take no more calls.
    fn ended(&self) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }

    /// Returns once nothing of it is left. Calls in flight fail.
    fn stop(&self) -> BoxFuture<'_, ()>;

    fn facts(&self) -> Facts;
}

#[derive(Clone)]
pub enum Request {
    Tool {
        name: String,
        args: Value,
        mode: CallMode,
    },
    Resource {
        uri: String,
    },
    Prompt {
        name: String,
        args: Map<String, Value>,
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
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallMode {
    /// A task is waited for, if the server makes one.
    Plain,
    /// A task is asked for, and waited for.
    AsTask,
    /// A task is asked for, and given as `{task}`. In 2025-11-25 the tool has to have declared that it can be one.
    Detached { is_declared: bool },
}

#[derive(Clone, Copy)]
pub enum TaskVerb {
    Get,
    Result,
    Cancel,
}

#[derive(Default)]
pub struct Facts {
    pub pid: Option<u32>,
    pub protocol: Option<String>,
    /// Handed back when the same definition next starts.
    pub memo: Option<String>,
}

/// All that it takes to start one instance.
pub struct Launch<'a> {
    pub definition: &'a Arc<Definition>,
    /// The definition's, with its templates filled in.
    pub endpoint: &'a Endpoint,
    /// The starting caller's base environment.
    pub base: &'a Env,
    pub memo: Option<&'a str>,
    pub vault: &'a Vault,
}

pub async fn start(launch: &Launch<'_>, context: &Context) -> Result<Arc<dyn Source>> {
    Ok(match launch.endpoint {
        Endpoint::Stdio { command, args, env, dir, adapter: Some(adapter) } => Arc::new(program::Program {
            definition: launch.definition.clone(),
            adapter: adapter.clone(),
            command: command.clone(),
            args: args.clone(),
            env: env.clone(),
            dir: dir.clone(),
            stopped: Default::default(),
        }),
        Endpoint::Stdio { command, args, env, dir, adapter: None } => {
            let mut variables = launch.base.clone();
            variables.extend(env.iter());
            let program = mcp::Program { definition: launch.definition, command, args, env: variables, dir };
            Arc::new(mcp::Mcp::over_stdio(&program, launch.memo, context).await?)
        }
        Endpoint::Api(service) => Arc::new(openapi::OpenApi::new(service, launch)),
        Endpoint::Http(web) => Arc::new(context.bound(mcp::Mcp::over_http(web, launch)).await??),
    })
}

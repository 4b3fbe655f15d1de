//! The ways that a server's tools are reached, behind one trait.
//!
//! A source never sends a request twice if it may have been acted on, and returns results as the
//! raw JSON of an MCP result. A new kind is a folder here and an arm in `start`.

mod mcp;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::api::Notice;
use crate::catalog::Listing;
use crate::config::{Env, Span};
use crate::error::{Error, Kind, Result};
use crate::resolve::{Definition, Endpoint};

pub trait Source: Send + Sync {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>>;

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>>;

    /// Checks, after a time of disuse, that it would still take a call.
    fn is_responsive(&self) -> BoxFuture<'_, bool>;

    /// Waits until what it offers may be different.
    fn catalog_changed(&self) -> BoxFuture<'_, ()>;

    /// Waits until it can take no more calls.
    fn ended(&self) -> BoxFuture<'_, ()>;

    /// Returns once nothing of it is left. Calls in flight fail.
    fn stop(&self) -> BoxFuture<'_, ()>;

    fn facts(&self) -> Facts;
}

#[derive(Clone)]
pub enum Request {
    Tool { name: String, args: Value },
    Resource { uri: String },
    Prompt { name: String, args: Map<String, Value> },
}

#[derive(Default)]
pub struct Facts {
    pub pid: Option<u32>,
    pub protocol: Option<String>,
    /// Handed back when the same definition next starts.
    pub memo: Option<String>,
}

/// What goes with one piece of work: cancellation and a time limit on the way down, notices on the way up.
#[derive(Clone)]
pub struct Context {
    pub cancel: CancellationToken,
    pub notices: Option<mpsc::Sender<Notice>>,
    limit: Span,
    deadline: tokio::time::Instant,
}

impl Context {
    pub fn new(limit: Span, cancel: CancellationToken, notices: Option<mpsc::Sender<Notice>>) -> Self {
        Self { cancel, notices, limit, deadline: tokio::time::Instant::now() + limit.limit() }
    }

    /// Runs `work` until it is done, cancelled or out of time.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Error::failed("cancelled")),
            done = tokio::time::timeout_at(self.deadline, work) => {
                done.map_err(|_| Error::new(Kind::Timeout, format!("no answer within {}", self.limit)))
            }
        }
    }
}

/// All that it takes to start one instance.
pub struct Launch<'a> {
    pub definition: &'a Arc<Definition>,
    /// The definition's, with its templates filled in.
    pub endpoint: &'a Endpoint,
    /// The starting caller's base environment.
    pub base: &'a Env,
    pub memo: Option<&'a str>,
}

pub async fn start(launch: &Launch<'_>, context: &Context) -> Result<Arc<dyn Source>> {
    Ok(match launch.endpoint {
        Endpoint::Stdio { command, args, env, dir } => {
            let mut variables = launch.base.clone();
            variables.extend(env.iter());
            let program = mcp::Program { definition: launch.definition, command, args, env: variables, dir };
            Arc::new(mcp::Mcp::over_stdio(&program, launch.memo, context).await?)
        }
        Endpoint::Http { url, headers } => {
            Arc::new(mcp::Mcp::over_http(url, headers, launch, context).await?)
        }
    })
}

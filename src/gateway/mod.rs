//! mcpx as an MCP server. The MCP clients that connect to it are called *hosts*. Like the command line,
//! the gateway reaches the daemon through `api`.
//!
//! By default it offers a few tools of its own, which reach every server (`tools.rs`). In passthrough
//! mode it offers the servers' own tools, prompts and resources instead (`passthrough.rs`).
//!
//! A message goes from `stdio.rs` or `http/` to `host.rs`, and a request then to `request.rs` and `dispatch.rs`.
//!
//! Invariants:
//! - A host gets only what its revision of MCP and its capabilities allow (`revision.rs`).
//! - Members that mcpx does not know pass through unchanged. That is why params and results are plain
//!   JSON here, and not rmcp's types.

mod dispatch;
mod host;
pub mod http;
mod names;
mod negotiation;
mod param_headers;
mod passthrough;
mod questions;
mod request;
mod result_limit;
mod revision;
mod rpc;
pub mod stdio;
mod subscriptions;
mod tasks;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::api::operations::List;
use crate::api::{Caller, Notice, Transport};

pub struct Gateway {
    /// In passthrough mode, the namespaces to offer. An empty list means all of them.
    passthrough: Option<Vec<String>>,
    /// Whether a server may start a task for a host that has no tasks. The gateway then waits for it.
    waits_for_tasks: bool,
    /// The template for each request's caller, which gets the request's session and the host's capabilities.
    caller: Caller,
    transport: Transport,
    /// The latest directory for each list. A call looks up its name here, to avoid listing again.
    directories: Mutex<HashMap<List, Arc<names::Directory>>>,
    /// Each request that reaches the daemon holds a permit, since it needs a connection of its own.
    permits: Semaphore,
    /// Gets the notices that are for whoever runs the gateway: its trace and its tape.
    on_capture: fn(Notice),
}

impl Gateway {
    /// With `max_requests` in progress, further ones wait.
    pub fn new(
        passthrough: Option<Vec<String>>,
        waits_for_tasks: bool,
        caller: Caller,
        transport: Transport,
        max_requests: usize,
        on_capture: fn(Notice),
    ) -> Arc<Self> {
        let permits = Semaphore::new(max_requests);
        Arc::new(Self {
            passthrough,
            waits_for_tasks,
            caller,
            transport,
            directories: Mutex::default(),
            permits,
            on_capture,
        })
    }

    /// The namespaces that are passed through. An empty list means all of them.
    fn namespaces(&self) -> Vec<String> {
        self.passthrough.clone().unwrap_or_default()
    }
}

//! mcpx as an MCP server, for hosts of every revision. It is a client of `api`, like the command line.
//!
//! A host gets only what its revision and its capabilities allow, and what mcpx does not know passes
//! through untouched. So messages are plain JSON here: rmcp's types would drop it.

mod dispatch;
mod exchange;
mod host;
pub mod http;
mod names;
mod passthrough;
mod questions;
mod revision;
mod rpc;
pub mod stdio;
mod subscriptions;
mod terms;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::api::operations::List;
use crate::api::{Caller, Transport};

pub struct Gateway {
    /// The namespaces whose own tools are offered, where none means all. Without this, a few tools reach them all.
    passthrough: Option<Vec<String>>,
    /// Each request's caller is this one, with the request's session and its host.
    caller: Caller,
    transport: Transport,
    /// Each list as it was last given, for finding a name in it.
    listed: Mutex<HashMap<List, Arc<names::Directory>>>,
}

impl Gateway {
    pub fn new(passthrough: Option<Vec<String>>, caller: Caller, transport: Transport) -> Arc<Self> {
        Arc::new(Self { passthrough, caller, transport, listed: Mutex::default() })
    }

    /// Those that are passed through, where none means all.
    fn namespaces(&self) -> Vec<String> {
        self.passthrough.clone().unwrap_or_default()
    }
}

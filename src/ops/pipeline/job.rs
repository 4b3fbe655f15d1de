//! What every stage knows about a request, once its server has been found.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::request::ServerRequest;
use crate::config::Span;
use crate::ops::RequestContext;
use crate::resolve::{Server, Servers};
use crate::source::{Context, TaskVerb};

pub struct PipelineJob<'a> {
    /// The daemon's state, the caller, and the channels to the caller.
    pub request_context: &'a RequestContext,
    pub request: &'a ServerRequest,
    /// All of the caller's servers, and the caller's settings.
    pub servers: &'a Arc<Servers>,
    pub server: &'a Server,
    /// The tool or prompt as the caller named it, without its namespace. Empty for other requests.
    pub name: &'a str,
    pub timeout: Span,
    /// The request's deadline and its cancellation. Run anything slow through its `with_deadline`.
    pub source_context: Context,
    /// Whether plugins stand between this job and the caller.
    pub is_inside_hooks: bool,
}

impl<'a> PipelineJob<'a> {
    pub fn new(
        ctx: &'a RequestContext,
        request: &'a ServerRequest,
        servers: &'a Arc<Servers>,
        server: &'a Server,
        name: &'a str,
        meta: Map<String, Value>,
    ) -> Self {
        let timeout = match request {
            ServerRequest::Tool(call) => call.timeout,
            ServerRequest::Task { task, timeout, .. } => timeout.or(Some(task.timeout)),
            ServerRequest::List { needs_own_instance: false, .. } => Some(server.pool_options.start_timeout),
            _ => None,
        };
        let timeout = timeout.unwrap_or(server.pool_options.call_timeout);
        // A watch lasts until it is cancelled, and zero means no limit.
        let limit = if let ServerRequest::Watch(_) = request { Duration::ZERO.into() } else { timeout };
        let requester = match request {
            ServerRequest::List { .. }
            | ServerRequest::Task { verb: TaskVerb::Get | TaskVerb::Cancel, .. } => None,
            _ => Some(ctx.requester(servers, server, meta)),
        };
        let context = Context::new(limit, ctx.cancel.clone(), requester).with_tracer(ctx.tracer(server));
        Self {
            request_context: ctx,
            request,
            servers,
            server,
            name,
            timeout,
            source_context: context,
            is_inside_hooks: false,
        }
    }

    /// Runs a step that may wait for another thread. A session's requests to one server do so one at a time,
    /// and therefore reach the server in the order in which they arrived.
    pub async fn in_order<T>(&self, step: impl Future<Output = T>) -> T {
        let ctx = self.request_context;
        let _turn = ctx.core.turns.take((self.server.name.clone(), ctx.session_id.clone())).await;
        step.await
    }

    /// `NS.NAME`, for messages.
    pub fn qualified_name(&self, name: &str) -> String {
        format!("{}.{name}", self.server.namespace)
    }
}

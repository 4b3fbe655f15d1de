//! The one record of a request: a line in the log and, for a tool call that was sent, a count in `mcpx stats`.
//!
//! It holds no arguments, resource URIs or results, since those may be secrets.

use std::time::Instant;

use super::request::{Outgoing, Reply, ServerRequest};
use crate::api::operations::ReadResource;
use crate::display::{clip, one_line};
use crate::error::{Error, Kind, Result};
use crate::ops::RequestContext;
use crate::resolve::Server;

/// A name that matches nothing is logged as the caller typed it, up to this length.
const MAX_NAME_LENGTH: usize = 200;

/// It is written when it is dropped, so a request that is abandoned halfway has a record too.
pub struct Record<'a> {
    ctx: &'a RequestContext,
    kind: &'static str,
    server: Option<String>,
    tool: Option<String>,
    /// When the request was sent or, until then, when it arrived.
    since: Instant,
    was_sent: bool,
    failed_to_start: bool,
    outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ok,
    /// The tool ran, and reported a failure.
    ToolError,
    /// mcpx did not send the request.
    Refused,
    Timeout,
    Cancelled,
    Failed,
}

impl Outcome {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool-error",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }
}

fn loggable(name: &str) -> String {
    clip(&one_line(name), MAX_NAME_LENGTH)
}

impl<'a> Record<'a> {
    pub fn new(ctx: &'a RequestContext, request: &ServerRequest) -> Self {
        let (server, tool) = match request {
            ServerRequest::Tool(call) => match call.tool.split_once('.') {
                Some((namespace, tool)) => (Some(namespace), Some(tool)),
                None => (None, Some(&*call.tool)),
            },
            ServerRequest::Prompt(get) => (get.prompt.split('.').next(), None),
            ServerRequest::Resource(ReadResource { namespace, .. }) => (namespace.as_deref(), None),
            ServerRequest::Completion(complete) => (Some(&*complete.namespace), None),
            ServerRequest::Watch(watch) => (Some(&*watch.namespace), None),
            ServerRequest::Task { .. } | ServerRequest::List { .. } => (None, None),
        };
        Self {
            ctx,
            kind: request.kind(),
            server: server.map(loggable),
            tool: tool.map(loggable),
            since: Instant::now(),
            was_sent: false,
            failed_to_start: false,
            outcome: Outcome::Cancelled,
        }
    }

    /// Replaces the names that the caller typed with the real server's.
    pub fn resolved(&mut self, server: &Server, name: &str) {
        self.server = Some(server.name.clone());
        if self.tool.is_some() {
            self.tool = Some(loggable(name));
        }
    }

    /// Replaces the tool's name with the server's own name for it.
    pub fn checked(&mut self, outgoing: &Outgoing) {
        self.tool = outgoing.tool_call().map(|(name, _)| name.to_owned());
    }

    /// A server that cannot start has failed. Other errors of the pool, such as `Busy`, are refusals.
    pub fn could_not_lease(&mut self, error: &Error) {
        self.failed_to_start = matches!(
            error.kind,
            Kind::Failed | Kind::MissingProgram | Kind::MissingVariable | Kind::LoginNeeded
        );
    }

    pub fn sending(&mut self) {
        self.was_sent = true;
        self.since = Instant::now();
    }

    pub fn finish(mut self, outcome: &Result<Reply>) {
        self.outcome = match outcome {
            Ok(reply) if reply.is_failure => Outcome::ToolError,
            Ok(_) => Outcome::Ok,
            Err(error) if error.is_cancelled || self.ctx.cancel.is_cancelled() => Outcome::Cancelled,
            Err(error) if error.kind == Kind::Timeout => Outcome::Timeout,
            Err(_) if self.was_sent || self.failed_to_start => Outcome::Failed,
            Err(_) => Outcome::Refused,
        };
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let elapsed = self.since.elapsed();
        let duration_ms = elapsed.as_micros() as f64 / 1e3;
        let server = self.server.as_deref();
        let tool = self.tool.as_deref();
        let request = self.kind;
        let subject = match (server, tool) {
            (Some(server), Some(tool)) => format!("{server}.{tool}"),
            (Some(server), None) => format!("{server} {request}"),
            (None, _) => tool.unwrap_or(request).to_owned(),
        };
        let outcome = self.outcome.name();
        tracing::info!(
            server,
            request,
            tool,
            session = self.ctx.session(),
            call_id = self.ctx.caller.env.non_empty("MCPX_CALL_ID"),
            duration_ms,
            outcome,
            "{subject} {outcome} in {duration_ms} ms"
        );
        if self.was_sent
            && let (Some(server), Some(tool)) = (server, tool)
        {
            let has_failed = !matches!(self.outcome, Outcome::Ok | Outcome::Cancelled);
            self.ctx.core.stats.record(server, tool, elapsed, has_failed);
        }
    }
}

//! The source for MCP servers, over stdio, streamable HTTP or HTTP+SSE.
//!
//! A server speaks either a revision of MCP that starts a session with `initialize`, or the *stateless*
//! revision, in which each request carries all that the server needs. `handshake.rs` finds out which.
//!
//! A tool call starts in `tools.rs`. `request.rs` gives it to rmcp, which assigns the id and sends it
//! through the transport (`stdio.rs`, `http_client.rs` or `sse.rs`). `decoder.rs` reads the reply.
//! Over HTTP, `events.rs` reads event streams, and `refusal.rs` says what an error status means.
//!
//! Invariants:
//! - After the handshake, every request goes through `Mcp::send_request`, on every transport.
//! - A result stays raw JSON, so members that mcpx and rmcp do not know reach the caller.
//! - A notification reaches the caller before the result that the server sent after it.

mod decoder;
mod encoder;
mod endpoint;
mod errors;
mod event_parser;
mod events;
mod framing;
#[cfg(test)]
mod fuzz;
mod handler;
mod handshake;
mod headers;
mod http;
mod http_client;
mod http_request;
mod in_flight;
mod listing;
mod offer;
mod refusal;
mod request;
mod server_info;
mod sse;
mod stdin_queue;
mod stdio;
mod subscriptions;
mod tasks;
mod tools;
mod wire;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, FutureExt};
use rmcp::ClientHandler;
use rmcp::service::{Peer, RoleClient, serve_directly_with_ct};
use rmcp::transport::Transport;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::decoder::Decoder;
pub use self::endpoint::{HttpEndpoint, StdioEndpoint};
use self::handler::Handler;
use self::handshake::{Handshake, HandshakeError, Strategy};
use self::request::{Params, to_raw};
use self::server_info::ServerInfo;
use self::stdio::StdioTransport;
use super::child::{Child, Program};
use super::{Context, Definition, Request, Source, SourceInfo};
use crate::catalog::Listing;
use crate::error::{Error, Kind, Result};

/// How long a probe waits for the answer to its `ping`, before it also asks for the tools.
const PING_TIMEOUT: Duration = Duration::from_millis(500);

/// A connection to one running MCP server.
pub struct Mcp {
    /// rmcp's handle for sending requests.
    peer: Peer<RoleClient>,
    decoder: Arc<Decoder>,
    handler: Handler,
    server: ServerInfo,
    /// The server's process, if it is a stdio server.
    child: Option<Child>,
    /// Cancel this to end the connection. `decoder.closed` is cancelled when it has ended.
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Mcp {
    pub async fn over_stdio(
        program: &Program<'_>,
        handshake_hint: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let mut strategy = Strategy::choose(program.definition, handshake_hint);
        let handler = Handler::new(program.definition, context.tracer.clone());
        loop {
            let decoder = Arc::new(Decoder::new(&handler));
            let (child, streams) = Child::spawn(program)?;
            let mut transport = StdioTransport::new(streams, decoder.clone(), child.noise_logger());
            let handshake = Handshake { decoder: &decoder, client_config: handler.get_info() };
            let error = match context
                .with_deadline(handshake.on_one_connection(&mut transport, strategy))
                .await
            {
                Ok(Ok(server)) => return Ok(Self::start(transport, decoder, handler, server, Some(child))),
                // If the first request is not `initialize`, some servers exit, and some refuse all that
                // follows. Start those again.
                Ok(Err(HandshakeError::Closed | HandshakeError::Refused(_)))
                    if strategy == Strategy::DiscoverFirst =>
                {
                    None
                }
                Ok(Err(HandshakeError::Closed)) => Some(child.exit_error("before it answered").await),
                Ok(Err(error)) => Some(child.with_stderr(error.into())),
                Err(error) if error.kind == Kind::Timeout && !matches!(strategy, Strategy::Pinned(_)) => {
                    Some(child.with_stderr(error).hint(silent_server_hint(program.definition)))
                }
                Err(error) => Some(child.with_stderr(error)),
            };
            drop(transport);
            child.stop().await;
            if let Some(error) = error {
                return Err(error);
            }
            strategy = Strategy::InitializeFirst;
        }
    }

    /// Gives the transport to rmcp, once the handshake has succeeded.
    fn start(
        transport: impl Transport<RoleClient> + 'static,
        decoder: Arc<Decoder>,
        handler: Handler,
        server: ServerInfo,
        child: Option<Child>,
    ) -> Self {
        let stop = CancellationToken::new();
        let service =
            serve_directly_with_ct(handler.clone(), transport, Some(server.for_rmcp()), stop.child_token());
        let peer = service.peer().clone();
        let closed = decoder.closed.clone();
        tokio::spawn(async move {
            let _ = service.waiting().await;
            closed.cancel();
        });
        Self { peer, decoder, handler, server, child, _stop_on_drop: stop.clone().drop_guard(), stop }
    }

    /// Sends `completion/complete`. Some servers answer it without declaring the capability. For the
    /// others that do not declare it, an error means that there are no completions.
    async fn complete(&self, params: Value, context: &Context) -> Result<Box<RawValue>> {
        match self.request_for_caller("completion/complete", params, context).await {
            Err(_) if !self.server.has_capability("completions") => {
                Ok(to_raw(&json!({"completion": {"values": []}})))
            }
            outcome => outcome,
        }
    }
}

/// A server that hangs at a request which it does not know looks the same as a slow one.
fn silent_server_hint(definition: &Definition) -> String {
    format!(
        "if it needs longer, raise mcpx.startTimeout for it in {}; if it is old, set mcpx.protocol to 2024-11-05",
        definition.file.display()
    )
}

impl Source for Mcp {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        Box::pin(listing::fetch(self, context).inspect(|_| self.handler.wire.end_of_start()))
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        Box::pin(async move {
            match request {
                Request::Tool { name, args, mode } => {
                    let sent_at = Instant::now();
                    let outcome = self.call_tool(name, args, mode, context).await;
                    let Some(child) = &self.child else { return outcome };
                    child.point_to_traceback(sent_at, &outcome, context);
                    child.explain_failure(outcome)
                }
                Request::Resource { uri } => {
                    self.request_for_caller("resources/read", json!({"uri": uri}), context).await
                }
                Request::Prompt { name, args } => {
                    self.request_for_caller("prompts/get", Params::with_arguments(name, args), context).await
                }
                Request::Complete(params) => self.complete(params.into(), context).await,
                Request::Task { verb, id } => self.task_request(verb, &id, context).await,
                Request::Watch { uri } => {
                    self.watch_resource(uri, context).await?;
                    Ok(RawValue::NULL.to_owned())
                }
                Request::Hook { .. } => Err(Error::failed("it is not a plugin")),
            }
        })
    }

    fn probe(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            // A time limit of zero means no limit.
            let context = Context::new(Duration::ZERO.into(), self.stop.clone(), None);
            // The stateless revision has no `ping`, and some other servers ignore it. All can list their tools.
            let has_ping = !self.server.is_stateless();
            let list_tools = async {
                if has_ping {
                    tokio::time::sleep(PING_TIMEOUT).await;
                }
                self.send_request("tools/list", json!({}), &context).await
            };
            let any_response = async {
                self.decoder.responded.notified().await;
                // If that was the probe's own response, let it arrive, so that its request is not cancelled.
                tokio::time::sleep(Duration::from_millis(1)).await;
            };
            tokio::select! {
                biased;
                _ = self.send_request("ping", json!({}), &context), if has_ping => {}
                _ = list_tools => {}
                () = any_response => {}
            }
        })
    }

    fn catalog_changed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.handler.list_changed.notified())
    }

    fn ended(&self) -> BoxFuture<'_, ()> {
        self.decoder.closed.run_until_cancelled(self.watch_lists()).map(drop).boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.stop.cancel();
            if let Some(child) = &self.child {
                child.stop().await;
            } else {
                let _ = tokio::time::timeout(http::CLOSE_TIMEOUT, self.decoder.closed.cancelled()).await;
            }
        })
    }

    fn info(&self) -> SourceInfo {
        SourceInfo {
            pid: self.child.as_ref().map(Child::pid),
            protocol: Some(self.server.version.to_string()),
            handshake_hint: self.server.handshake_hint(),
            stray_output: self.child.as_ref().and_then(Child::stray_output),
            hooks: Vec::new(),
        }
    }
}

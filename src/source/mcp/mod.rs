//! MCP servers, over stdio, streamable HTTP or HTTP+SSE, in either protocol era.
//!
//! rmcp runs the session: ids, cancellation, requests from the server, HTTP sessions and resumption.
//! Its typed layer drops what it does not know, so results bypass it through the `seam`. On stdio,
//! requests do too, by the `shortcut`.

mod child;
mod flights;
mod framing;
#[cfg(test)]
mod fuzz;
mod handler;
mod handshake;
mod http;
mod http_client;
mod listing;
mod request;
mod seam;
mod shortcut;
mod sse;
mod stdio;
mod subscriptions;
mod tasks;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use rmcp::ClientHandler;
use rmcp::service::{Peer, RoleClient, serve_directly_with_ct};
use rmcp::transport::Transport;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::child::Child;
pub use self::child::Program;
use self::handler::Handler;
use self::handshake::{Failure, Greeting, Opening};
use self::request::Fault;
use self::seam::Seam;
use self::shortcut::Shortcut;
use super::{Context, Facts, Request, Source};
use crate::catalog::Listing;
use crate::config::Span;
use crate::error::{Kind, Result};

const PING_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Mcp {
    peer: Peer<RoleClient>,
    seam: Arc<Seam>,
    handler: Handler,
    greeting: Greeting,
    child: Option<Child>,
    shortcut: Option<Shortcut>,
    answers_pings: OnceLock<bool>,
    /// Whether the last call was given up on, so that the server may still be busy with it.
    may_be_busy: AtomicBool,
    /// Asks the session to end; the seam closes once it has.
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Mcp {
    pub async fn over_stdio(program: &Program<'_>, memo: Option<&str>, context: &Context) -> Result<Self> {
        let mut opening = Opening::new(program.definition, memo);
        let handler = Handler::new(program.definition);
        loop {
            let seam = Arc::new(Seam::new(&handler));
            let (child, mut wire) = Child::spawn(program, &seam)?;
            let outcome =
                context.bound(handshake::on_one_wire(&mut wire, &seam, &handler.get_info(), opening)).await;
            let error = match outcome {
                Ok(Ok(greeting)) => {
                    let shortcut =
                        wire.outgoing().map(|lines| Shortcut::new(lines, &greeting, handler.get_info()));
                    return Ok(Self {
                        child: Some(child),
                        shortcut,
                        ..Self::serve(wire, seam, handler, greeting)
                    });
                }
                // Some servers exit at any first request but `initialize`.
                Ok(Err(Failure::Closed)) if opening == Opening::Probe => None,
                Ok(Err(Failure::Closed)) => Some(child.exit_error("before it answered").await),
                Ok(Err(failure)) => Some(child.with_stderr(failure.into())),
                Err(error) => Some(child.with_stderr(error)),
            };
            drop(wire);
            child.end().await;
            match error {
                Some(error) => return Err(error),
                None => opening = Opening::Initialize,
            }
        }
    }

    fn serve(
        wire: impl Transport<RoleClient> + 'static,
        seam: Arc<Seam>,
        handler: Handler,
        greeting: Greeting,
    ) -> Self {
        let stop = CancellationToken::new();
        let session =
            serve_directly_with_ct(handler.clone(), wire, Some(greeting.peer_info()), stop.child_token());
        let peer = session.peer().clone();
        let closed = seam.closed.clone();
        tokio::spawn(session.waiting().map(move |_| closed.cancel()));
        Self {
            peer,
            seam,
            handler,
            greeting,
            child: None,
            shortcut: None,
            answers_pings: OnceLock::new(),
            may_be_busy: AtomicBool::new(false),
            _stop_on_drop: stop.clone().drop_guard(),
            stop,
        }
    }
}

impl Source for Mcp {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        Box::pin(listing::fetch(self, context))
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        Box::pin(async move {
            let outcome = match request {
                Request::Tool { name, args, mode } => self.call_tool(name, args, mode, context).await,
                Request::Resource { uri } => {
                    self.request_for_caller("resources/read", json!({"uri": uri}), context).await
                }
                Request::Prompt { name, args } => {
                    self.request_for_caller("prompts/get", json!({"name": name, "arguments": args}), context)
                        .await
                }
                Request::Complete(params) => {
                    match self.request_for_caller("completion/complete", params.into(), context).await {
                        Err(_) if !self.greeting.offers("completions") => {
                            Ok(to_raw_value(&json!({"completion": {"values": []}})).expect("made of JSON"))
                        }
                        outcome => outcome,
                    }
                }
                Request::Task { verb, id } => return self.task(verb, &id, context).await,
                Request::Watch { uri } => {
                    return self.watch(uri, context).await.map(|()| RawValue::NULL.to_owned());
                }
            };
            let gave_up = outcome
                .as_ref()
                .is_err_and(|error| error.kind == Kind::Timeout || context.cancel.is_cancelled());
            self.may_be_busy.store(gave_up, Ordering::Relaxed);
            outcome
        })
    }

    fn is_responsive(&self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            let is_pointless =
                self.answers_pings.get() == Some(&false) || self.may_be_busy.load(Ordering::Relaxed);
            if self.greeting.is_stateless() || is_pointless {
                return true;
            }
            let context = Context::new(Span::from(PING_TIMEOUT), self.stop.clone(), None);
            let answer = self.request("ping", json!({}), &context).await;
            let is_silent = matches!(answer, Err(Fault::Other(error)) if error.kind == Kind::Timeout);
            // Some servers never answer a ping. Only silence from one that used to means anything.
            let used_to_answer = *self.answers_pings.get_or_init(|| !is_silent);
            !(self.seam.closed.is_cancelled() || (is_silent && used_to_answer))
        })
    }

    fn catalog_changed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.handler.list_changed.notified())
    }

    fn ended(&self) -> BoxFuture<'_, ()> {
        self.seam.closed.run_until_cancelled(self.listen_for_lists()).map(drop).boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.stop.cancel();
            match &self.child {
                Some(child) => child.end().await,
                None => drop(tokio::time::timeout(http::FAREWELL, self.seam.closed.cancelled()).await),
            }
        })
    }

    fn facts(&self) -> Facts {
        Facts {
            pid: self.child.as_ref().map(Child::pid),
            protocol: Some(self.greeting.version.to_string()),
            memo: self.greeting.memo(),
        }
    }
}

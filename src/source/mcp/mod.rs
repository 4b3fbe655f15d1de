//! MCP servers, over stdio or streamable HTTP, in either protocol era.
//!
//! rmcp runs the session: ids, cancellation, requests from the server, HTTP sessions and resumption.
//! Its typed layer drops what it does not know, so results bypass it through the `seam`.

mod child;
mod framing;
mod handler;
mod handshake;
mod http;
mod http_client;
mod listing;
mod seam;
mod stdio;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use rmcp::ClientHandler;
use rmcp::model::{ClientRequest, CustomRequest, ErrorCode};
use rmcp::service::{Peer, PeerRequestOptions, RoleClient, ServiceError, serve_directly_with_ct};
use rmcp::transport::Transport;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::child::Child;
pub use self::child::Program;
use self::handler::Handler;
use self::handshake::{Failure, Greeting};
use self::seam::Seam;
use super::{Context, Facts, Launch, Request, Source};
use crate::catalog::Listing;
use crate::config::Span;
use crate::error::{Error, Kind, Result};

const PING_PATIENCE: Duration = Duration::from_secs(3);
/// How often a stateless server may ask for more before it answers.
const MOST_ROUNDS: usize = 8;

pub struct Mcp {
    peer: Peer<RoleClient>,
    seam: Arc<Seam>,
    handler: Handler,
    greeting: Greeting,
    child: Option<Child>,
    answers_pings: OnceLock<bool>,
    /// Whether the last call was given up on, so that the server may still be busy with it.
    may_be_busy: AtomicBool,
    /// Asks the session to end; the seam closes once it has.
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

/// Why a request has no result.
enum Fault {
    /// The server has no such method.
    Unsupported(Error),
    Other(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (Fault::Unsupported(error) | Fault::Other(error)) = fault;
        error
    }
}

impl Mcp {
    pub async fn over_stdio(program: &Program<'_>, memo: Option<&str>, context: &Context) -> Result<Self> {
        let (mut probe, handler) = (handshake::should_probe(memo), Handler::new(program.definition));
        loop {
            let seam = Arc::new(Seam::default());
            let (child, mut wire) = Child::spawn(program, &seam)?;
            let outcome =
                context.bound(handshake::on_one_wire(&mut wire, &seam, &handler.get_info(), probe)).await;
            let error = match outcome {
                Ok(Ok(greeting)) => return Ok(Self::serve(wire, seam, handler, greeting, Some(child))),
                // Some servers exit at any first request but `initialize`.
                Ok(Err(Failure::Closed)) if probe => None,
                Ok(Err(Failure::Closed)) => Some(child.obituary("before it answered").await),
                Ok(Err(failure)) => Some(child.with_stderr(failure.into())),
                Err(error) => Some(child.with_stderr(error)),
            };
            drop(wire);
            child.end().await;
            match error {
                Some(error) => return Err(error),
                None => probe = false,
            }
        }
    }

    pub async fn over_http(
        url: &str,
        headers: &[(String, String)],
        launch: &Launch<'_>,
        context: &Context,
    ) -> Result<Self> {
        let (seam, handler) = (Arc::new(Seam::default()), Handler::new(launch.definition));
        let (open, probe) =
            (http::opener(url, headers, launch.base, &seam)?, handshake::should_probe(launch.memo));
        let (wire, greeting) =
            context.bound(handshake::on_fresh_wires(open, &seam, &handler.get_info(), probe)).await??;
        Ok(Self::serve(wire, seam, handler, greeting, None))
    }

    fn serve(
        wire: impl Transport<RoleClient> + 'static,
        seam: Arc<Seam>,
        handler: Handler,
        greeting: Greeting,
        child: Option<Child>,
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
            child,
            answers_pings: OnceLock::new(),
            may_be_busy: AtomicBool::new(false),
            _stop_on_drop: stop.clone().drop_guard(),
            stop,
        }
    }

    /// Makes a request, and in the stateless era answers what the server asks on the way.
    async fn converse(&self, method: &str, mut params: Value, context: &Context) -> Result<Box<RawValue>> {
        if !self.greeting.is_stateless() {
            return Ok(self.request(method, params, context).await?);
        }
        if let Some(level) = self.handler.log_level() {
            params["_meta"] = json!({"io.modelcontextprotocol/logLevel": level});
        }
        for _ in 0..MOST_ROUNDS {
            let result = self.request(method, params.clone(), context).await?;
            if !seam::asks_for_input(&result) {
                return Ok(result);
            }
            let asked: Value = serde_json::from_str(result.get()).unwrap_or_default();
            let questions = || asked["inputRequests"].as_object().into_iter().flatten();
            if questions().any(|(_, question)| question["method"] != "roots/list") {
                return Err(Error::failed(
                    "it asks a question before it can finish, and mcpx cannot answer questions",
                ));
            }
            params["inputResponses"] = Value::Object(
                questions().map(|(key, _)| (key.clone(), json!(self.handler.roots()))).collect(),
            );
            if let Some(state) = asked.get("requestState") {
                params["requestState"] = state.clone();
            }
        }
        Err(Error::failed(format!("it asked for more input {MOST_ROUNDS} times, and never answered")))
    }

    async fn request(&self, method: &str, params: Value, context: &Context) -> Result<Box<RawValue>, Fault> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let sending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = match context.bound(sending).await.map_err(Fault::Other)? {
            Ok(handle) => handle,
            Err(error) => return Err(self.fault(error).await),
        };
        let _progress = self.handler.follow(&handle.progress_token, context);
        let slot = self.seam.claim(&handle.id);
        match context.bound(&mut handle.rx).await {
            Ok(Ok(Ok(_))) => {
                slot.take().ok_or_else(|| Fault::Other(Error::failed("its reply has no result")))
            }
            Ok(Ok(Err(error))) => Err(self.fault(error).await),
            Ok(Err(_)) => Err(self.fault(ServiceError::TransportClosed).await),
            Err(error) => {
                tokio::spawn(handle.cancel(Some(error.message.clone())));
                Err(Fault::Other(error))
            }
        }
    }

    async fn fault(&self, error: ServiceError) -> Fault {
        Fault::Other(match (error, &self.child) {
            (ServiceError::McpError(error), _) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                return Fault::Unsupported(seam::rejection(error));
            }
            (ServiceError::McpError(error), _) => seam::rejection(error),
            (ServiceError::TransportSend(error), _) => http_client::describe(&*error.error),
            (_, Some(child)) => child
                .obituary("during the call")
                .await
                .or_hint("the call may have run; the next one starts the server again"),
            (ServiceError::TransportClosed, _) => Error::failed("the connection closed before it answered"),
            (error, _) => Error::failed(error.to_string()),
        })
    }
}

impl Source for Mcp {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        Box::pin(listing::fetch(self, context))
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        let (method, params) = match request {
            Request::Tool { name, args } => {
                ("tools/call", Value::from_iter([("name", name.into()), ("arguments", args)]))
            }
            Request::Resource { uri } => ("resources/read", json!({"uri": uri})),
            Request::Prompt { name, args } => ("prompts/get", json!({"name": name, "arguments": args})),
        };
        Box::pin(async move {
            let outcome = self.converse(method, params, context).await;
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
            let context = Context::new(Span::from(PING_PATIENCE), self.stop.clone(), None);
            let answer = self.request("ping", json!({}), &context).await;
            let is_silent = matches!(answer, Err(Fault::Other(error)) if error.kind == Kind::Timeout);
            // Some servers never answer a ping. Only silence from one that used to means anything.
            let used_to_answer = *self.answers_pings.get_or_init(|| !is_silent);
            !(self.seam.closed.is_cancelled() || (is_silent && used_to_answer))
        })
    }

    fn catalog_changed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.handler.list_changed())
    }

    fn ended(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.seam.closed.cancelled())
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.stop.cancel();
            match &self.child {
                Some(child) => child.end().await,
                None => drop(tokio::time::timeout(http::FAREWELL, self.ended()).await),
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

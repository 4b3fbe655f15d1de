//! Maps an HTTP request to its operation.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::peer::Peer;
use super::{Daemon, auto_exit, reply, tool_routes};
use crate::api::operations::*;
use crate::api::tool_routes::Form;
use crate::api::{self, AGENT, Body, Operation, PREFIX};
use crate::error::{Error, Kind, Result};
use crate::gateway::http::is_mcp_path;
use crate::lock::lock;
use crate::ops::{RequestContext, Run};

/// How many notices can be queued for a caller that reads slowly.
const NOTICE_BACKLOG: usize = 32;

/// `is_only_client` says that this is the connection's first request, and that no other connection is open.
pub async fn answer(
    daemon: Daemon,
    request: Request<Incoming>,
    is_only_client: bool,
    peer: Arc<Peer>,
) -> Response<Body> {
    if let Some(rejection) = peer.guard.as_ref().and_then(|guard| guard.rejection(request.headers())) {
        return rejection;
    }
    match request.uri().path() {
        path if is_mcp_path(path) => {
            let gateway = daemon.gateway(request.uri().query().unwrap_or_default());
            daemon.mcp.answer(request, &gateway).await
        }
        path if let Some((form, segments)) = Form::of(path) => {
            Box::pin(tool_routes::answer(&daemon, request, form, &segments, peer.guard.is_none())).await
        }
        "/v1/openapi.json" | "/openapi.json" => {
            crate::gateway::http::json(StatusCode::OK, &api::openapi::document())
        }
        _ => match route(&daemon, request, is_only_client && peer.guard.is_none(), &peer).await {
            Ok(running) => running.respond().await,
            Err(error) => reply::refusal(error),
        },
    }
}

/// The version of the mcpx command that sent a request, if one did.
pub fn client_version(headers: &HeaderMap) -> Option<&str> {
    headers.get(USER_AGENT)?.to_str().ok()?.strip_prefix(AGENT)
}

async fn route(
    daemon: &Daemon,
    request: Request<Incoming>,
    is_only_client: bool,
    peer: &Peer,
) -> Result<reply::Running> {
    let (head, body) = request.into_parts();
    let body = api::read_body(body).await?;
    let name = head.uri.path().strip_prefix(PREFIX).unwrap_or_default();
    // Stop for an upgrade only if the client will start the next daemon and send its request again. Only
    // mcpx's own client does that, and not for these operations.
    let version = client_version(&head.headers);
    let is_read_only = [
        Status::NAME,
        Stats::NAME,
        Explain::NAME,
        ListSessions::NAME,
        ListQuestions::NAME,
        ListTasks::NAME,
        Logins::NAME,
        Stop::NAME,
    ]
    .contains(&name);
    if let Some(version) = version.filter(|_| is_only_client && !is_read_only) {
        auto_exit::stop_if_upgraded(daemon, version).await;
    }
    if daemon.core.stopping.is_cancelled() && name != Stop::NAME {
        return Err(reply::stopping());
    }
    macro_rules! start_named_operation {
        ($($name:literal: $params:ty => $reply:ty,)*) => {
            match name {
                $($name => return start::<$params>(daemon, body, peer),)*
                _ => {}
            }
        };
    }
    if head.method == Method::POST || name == Status::NAME {
        with_all_operations!(start_named_operation);
    }
    let version = env!("CARGO_PKG_VERSION");
    Err(Error::new(
        Kind::NotFound,
        format!("the daemon, version {version}, has no route {} {}", head.method, head.uri.path()),
    )
    .hint("if mcpx was upgraded, run `mcpx stop`"))
}

/// Runs the operation as a task of its own. If the caller goes away, the task lives on and can cancel the
/// request at the server.
fn start<O: Run>(daemon: &Daemon, body: Bytes, peer: &Peer) -> Result<reply::Running> {
    let malformed = |cause| Error::usage(format!("malformed request: {cause}"));
    let request: api::Request<&RawValue, O> =
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(malformed)?;
    let params = request.params.map_or_else(|| serde_json::from_str("{}"), Ok).map_err(malformed)?;
    let (caller, invocation) = peer.identify(&daemon.core, request.caller).map_err(malformed)?;
    let cancel = CancellationToken::new();
    let (notify, notices) = mpsc::channel(NOTICE_BACKLOG);
    let (finish, outcome) = oneshot::channel();
    let running = reply::Running { notices, outcome, _cancel_on_drop: cancel.clone().drop_guard() };
    // A stopping daemon waits for the requests in flight. These two wait for the daemon to stop, so they do
    // not count.
    let in_flight = (![Stop::NAME, Events::NAME].contains(&O::NAME)).then(|| daemon.requests.token());
    let core = daemon.core.clone();
    let last_request = daemon.last_request.clone();
    let received_at = Instant::now();
    tokio::spawn(async move {
        let ctx = RequestContext::new(&core, caller, received_at, invocation, cancel, notify);
        let _ = finish.send(reply::LastLine::new(O::run(params, &ctx).await));
        *lock(&last_request) = tokio::time::Instant::now();
        drop(in_flight);
    });
    Ok(running)
}

//! Maps an HTTP request to its operation.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::admission::{self, Guest};
use super::peer::Peer;
use super::tool_routes::ToolRoute;
use super::{Daemon, auto_exit, reply, request_body};
use crate::api::operations::*;
use crate::api::tool_routes::Form;
use crate::api::{self, AGENT, Body, Operation, PREFIX};
use crate::blocking;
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
    let guest = match admission::admit(&daemon.core, &peer, request.headers()).await {
        Ok(guest) => guest,
        Err(rejection) => return *rejection,
    };
    let guest = guest.as_ref();
    let default_caller = || Guest::limit(guest, daemon.core.resolver.default_caller());
    let response = match request.uri().path() {
        path if is_mcp_path(path) => {
            let gateway = daemon.gateway(request.uri().query().unwrap_or_default(), default_caller());
            let endpoint = daemon.mcp.clone();
            Box::pin(daemon.client_thread.run(async move { endpoint.answer(request, &gateway).await })).await
        }
        path if let Some((form, segments)) = Form::of(path) => {
            let route = ToolRoute {
                form,
                segments,
                is_local: peer.is_local(),
                default_caller: default_caller(),
                transport: daemon.transport_for_client_thread(),
            };
            Box::pin(daemon.client_thread.run(route.answer(request))).await
        }
        "/v1/openapi.json" | "/openapi.json" => {
            Ok(blocking::run(|| crate::gateway::http::json(StatusCode::OK, &api::openapi::document())).await)
        }
        _ => match route(&daemon, request, is_only_client && peer.is_local(), &peer, guest).await {
            Ok(running) => Ok(running.respond().await),
            Err(error) => Err(error),
        },
    };
    response.unwrap_or_else(reply::refusal)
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
    guest: Option<&Guest>,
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
        ReadCalls::NAME,
        StopServer::NAME,
        Explain::NAME,
        ListSessions::NAME,
        ListQuestions::NAME,
        ListApprovals::NAME,
        ListTasks::NAME,
        Logins::NAME,
        CheckPolicy::NAME,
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
                $($name => return Box::pin(start::<$params>(daemon, body, peer, guest)).await,)*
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
async fn start<O: Run>(
    daemon: &Daemon,
    body: Bytes,
    peer: &Peer,
    guest: Option<&Guest>,
) -> Result<reply::Running> {
    // A stopping daemon waits for the requests in flight. These wait for the daemon to stop, so they do
    // not count.
    let in_flight = (![Stop::NAME, Events::NAME, FollowActivity::NAME].contains(&O::NAME))
        .then(|| daemon.requests.token());
    let (caller, params) =
        blocking::run_if_large(body.len(), move || request_body::parse::<O>(&body)).await?;
    let (mut caller, invocation) =
        peer.identify(&daemon.core, caller.as_deref()).map_err(request_body::malformed)?;
    if guest.is_some() {
        caller = Arc::new(Guest::limit(guest, Arc::unwrap_or_clone(caller)));
    }
    admission::check_operation(&caller, O::NAME)?;
    let cancel = CancellationToken::new();
    let (notify, notices) = mpsc::channel(NOTICE_BACKLOG);
    let (finish, outcome) = oneshot::channel();
    let running = reply::Running { notices, outcome, _cancel_on_drop: cancel.clone().drop_guard() };
    let core = daemon.core.clone();
    let last_request = daemon.last_request.clone();
    let received_at = Instant::now();
    let peer_pid = peer.pid;
    tokio::spawn(async move {
        let ctx = RequestContext::new(&core, caller, received_at, invocation, cancel, notify).await;
        let ctx = ctx.map(|ctx| ctx.with_peer_pid(peer_pid));
        let outcome = match &ctx {
            Ok(ctx) => O::run(params, ctx).await,
            Err(error) => Err(error.clone()),
        };
        let _ = finish.send(reply::LastLine::new(outcome).await);
        *lock(&last_request) = tokio::time::Instant::now();
        drop(in_flight);
    });
    Ok(running)
}

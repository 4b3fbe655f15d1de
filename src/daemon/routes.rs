//! Maps a request to its operation.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::line::Line;
use super::{Daemon, reply, retirement, tools};
use crate::api::operations::*;
use crate::api::tool_routes::Form;
use crate::api::{self, AGENT, Body, Operation, PREFIX};
use crate::error::{Error, Kind, Result};
use crate::gateway::http::is_its_path;
use crate::lock::lock;
use crate::ops::{RequestContext, Run};

/// Notices that may wait for a caller to read them.
const NOTICE_BACKLOG: usize = 32;

/// `is_alone` says that this is the first request of the only command connected.
pub async fn answer(
    daemon: Daemon,
    request: Request<Incoming>,
    is_alone: bool,
    line: Arc<Line>,
) -> Response<Body> {
    if let Some(objection) = line.guard.as_ref().and_then(|guard| guard.objection(request.headers())) {
        return objection;
    }
    match request.uri().path() {
        path if is_its_path(path) => {
            let gateway = daemon.gateway(request.uri().query().unwrap_or_default());
            daemon.mcp.answer(request, &gateway).await
        }
        path if let Some((form, segments)) = Form::of(path) => {
            Box::pin(tools::answer(&daemon, request, form, &segments, line.guard.is_none())).await
        }
        "/v1/openapi.json" | "/openapi.json" => {
            crate::gateway::http::json(StatusCode::OK, &api::openapi::document())
        }
        _ => match route(&daemon, request, is_alone && line.guard.is_none(), &line).await {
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
    is_alone: bool,
    line: &Line,
) -> Result<reply::Running> {
    let (head, body) = request.into_parts();
    let body = api::read_body(body).await?;
    let name = head.uri.path().strip_prefix(PREFIX).unwrap_or_default();
    // Only our own client is sure to send its request again, and for these it would start no successor.
    let version = client_version(&head.headers);
    let only_looks = [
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
    if let Some(version) = version.filter(|_| is_alone && !only_looks) {
        retirement::give_way_if_upgraded(daemon, version).await;
    }
    if daemon.core.stopping.is_cancelled() && name != Stop::NAME {
        return Err(reply::stopping());
    }
    macro_rules! first_of {
        ($($operation:ty),*) => {$(
            if name == <$operation>::NAME && (head.method == Method::POST || name == Status::NAME) {
                return start::<$operation>(daemon, body, line);
            }
        )*};
    }
    first_of!(Call, Ls, Search, Types, Overview, ScriptGlobals, Functions, Diagnose);
    first_of!(ListResources, ReadResource, ListPrompts, GetPrompt, Status, Stats, Refresh, Restart, Stop);
    first_of!(Explain, Events, ListSessions, NameSession, KeepAlive, StopSession);
    first_of!(HoldSession, HarnessSettings, RecordTool, ReadLog, ResultLimit);
    first_of!(
        Complete, WatchResource, Offers, Changes, ListQuestions, Answer, Resume, Exec, SaveArtifact,
        ReadArtifact
    );
    first_of!(ListTasks, GetTask, TaskResult, CancelTask, Logins, BeginLogin, FinishLogin, Logout);
    let version = env!("CARGO_PKG_VERSION");
    Err(Error::new(
        Kind::NotFound,
        format!("the daemon, version {version}, has no route {} {}", head.method, head.uri.path()),
    )
    .hint("if mcpx was upgraded, run `mcpx stop`"))
}

/// Runs the operation as a task, so that it can tell its server when the caller goes away.
fn start<O: Run>(daemon: &Daemon, body: Bytes, line: &Line) -> Result<reply::Running> {
    let malformed = |cause| Error::usage(format!("malformed request: {cause}"));
    let request: api::Request<&RawValue, O> =
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(malformed)?;
    let params = request.params.map_or_else(|| serde_json::from_str("{}"), Ok).map_err(malformed)?;
    let (caller, invocation) = line.identify(&daemon.core, request.caller).map_err(malformed)?;
    let cancel = CancellationToken::new();
    let (notify, notices) = mpsc::channel(NOTICE_BACKLOG);
    let (finish, outcome) = oneshot::channel();
    let running = reply::Running { notices, outcome, _cancel_on_drop: cancel.clone().drop_guard() };
    // Stopping waits for the requests in flight, and these two wait for it.
    let in_flight = (![Stop::NAME, Events::NAME].contains(&O::NAME)).then(|| daemon.requests.token());
    let core = daemon.core.clone();
    let last_request = daemon.last_request.clone();
    let asked = Instant::now();
    tokio::spawn(async move {
        let ctx = RequestContext::new(&core, caller, asked, invocation, cancel, notify);
        let _ = finish.send(reply::Last::new(O::run(params, &ctx).await));
        *lock(&last_request) = tokio::time::Instant::now();
        drop(in_flight);
    });
    Ok(running)
}

//! Maps a request to its operation.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::reply::{self, Body};
use super::{Daemon, retirement};
use crate::api::operations::*;
use crate::api::{self, AGENT, Caller, Operation, PREFIX, REQUEST_LIMIT};
use crate::error::{Error, Kind, Result};
use crate::ops::{Invocation, Run, Visit};

/// Notices that may wait for a caller to read them.
const NOTICE_BACKLOG: usize = 32;

/// The invocation that a connection is of, which lasts at least as long as the connection.
pub type Attendee = Mutex<Option<Arc<Invocation>>>;

/// `is_alone` says that this is the first request of the only command connected.
pub async fn answer(
    daemon: Daemon,
    request: Request<Incoming>,
    is_alone: bool,
    attendee: Arc<Attendee>,
) -> Response<Body> {
    match route(&daemon, request, is_alone, &attendee).await {
        Ok(running) => running.respond().await,
        Err(error) => reply::refusal(error),
    }
}

async fn route(
    daemon: &Daemon,
    request: Request<Incoming>,
    is_alone: bool,
    attendee: &Attendee,
) -> Result<reply::Running> {
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > REQUEST_LIMIT as u64 {
        return Err(api::too_large("the request"));
    }
    let body = Limited::new(body, REQUEST_LIMIT).collect().await.map_err(|cause| {
        match cause.is::<LengthLimitError>() {
            true => api::too_large("the request"),
            false => Error::usage(format!("cannot read the request: {cause}")),
        }
    })?;
    let name = head.uri.path().strip_prefix(PREFIX).unwrap_or_default();
    // Only our own client is sure to send its request again, and for these it would start no successor.
    let version = head.headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()?.strip_prefix(AGENT));
    let only_looks =
        [Status::NAME, Stats::NAME, Explain::NAME, ListSessions::NAME, Stop::NAME].contains(&name);
    if let Some(version) = version.filter(|_| is_alone && !only_looks) {
        retirement::give_way_if_upgraded(daemon, version).await;
    }
    if daemon.core.stopping.is_cancelled() && name != Stop::NAME {
        return Err(Error::new(Kind::Stopping, "the daemon is stopping"));
    }
    macro_rules! first_of {
        ($($operation:ty),*) => {$(
            if name == <$operation>::NAME && (head.method == Method::POST || name == Status::NAME) {
                return start::<$operation>(daemon, body.to_bytes(), attendee);
            }
        )*};
    }
    first_of!(Call, Ls, Search, Types, Overview, ScriptGlobals, Functions, Diagnose);
    first_of!(ListResources, ReadResource, ListPrompts, GetPrompt, Status, Stats, Refresh, Restart, Stop);
    first_of!(Explain, Events, ListSessions, NameSession, KeepAlive, StopSession);
    let version = env!("CARGO_PKG_VERSION");
    Err(Error::new(
        Kind::NotFound,
        format!("the daemon, version {version}, has no route {} {}", head.method, head.uri.path()),
    )
    .hint("if mcpx was upgraded, run `mcpx stop`"))
}

/// Runs the operation as a task, so that it can tell its server when the caller goes away.
fn start<O: Run>(daemon: &Daemon, body: Bytes, attendee: &Attendee) -> Result<reply::Running> {
    let malformed = |cause| Error::usage(format!("malformed request: {cause}"));
    let request: api::Request<Caller, O> =
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(malformed)?;
    let params = request.params.map_or_else(|| serde_json::from_str("{}"), Ok).map_err(malformed)?;
    let (cancel, (notify, notices), (finish, outcome)) =
        (CancellationToken::new(), mpsc::channel(NOTICE_BACKLOG), oneshot::channel());
    let id = request.caller.as_ref().and_then(|caller| caller.invocation.as_deref());
    let mut attendee = attendee.lock().expect("not poisoned");
    attendee.take_if(|last| id.is_some_and(|id| id != last.id));
    let invocation = attendee.get_or_insert_with(|| daemon.core.invocation(id)).clone();
    let visit = Visit::new(&daemon.core, request.caller, invocation, cancel.clone(), notify);
    // Stopping waits for the requests in flight, and these two wait for it.
    let in_flight = (![Stop::NAME, Events::NAME].contains(&O::NAME)).then(|| daemon.requests.token());
    let last_request = daemon.last_request.clone();
    tokio::spawn(async move {
        let _ = finish.send(reply::Last::new(O::run(params, &visit).await));
        *last_request.lock().expect("not poisoned") = tokio::time::Instant::now();
        drop(in_flight);
    });
    Ok(reply::Running { notices, outcome, _cancel_on_drop: cancel.drop_guard() })
}

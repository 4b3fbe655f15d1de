//! Serves MCP on a listener of its own, outside the daemon.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio_util::sync::CancellationToken;

use super::listener::{HttpListener, TIMEOUT};
use super::{Endpoint, is_its_path, refusal};
use crate::gateway::Gateway;

/// Returns on `stop`, once every session has ended.
pub async fn serve(http_listener: HttpListener, gateway: Arc<Gateway>, stop: impl Future) {
    let endpoint = Endpoint::new(CancellationToken::new());
    let guard = http_listener.guard.clone();
    let serving = endpoint.clone();
    let answer = move |request: Request<_>| {
        let guard = guard.clone();
        let endpoint = serving.clone();
        let gateway = gateway.clone();
        async move {
            Ok::<_, Infallible>(match guard.objection(request.headers()) {
                Some(objection) => objection,
                None if is_its_path(request.uri().path()) => endpoint.answer(request, &gateway).await,
                None => refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp"),
            })
        }
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(TIMEOUT * 30);
    let serve = move |stream| http.serve_connection(TokioIo::new(stream), service_fn(answer.clone()));
    tokio::select! {
        never = http_listener.accept_each(serve) => match never {},
        _ = stop => endpoint.close().await,
    }
}

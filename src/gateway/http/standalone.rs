//! Serves MCP over HTTP in the `mcpx serve` process. The daemon has its own listener for `/mcp`.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio_util::sync::CancellationToken;

use super::listener::{HttpListener, TIMEOUT, unauthorized};
use super::{Endpoint, error_response, is_mcp_path};
use crate::auth::token::Holder;
use crate::gateway::Gateway;

/// Serves until `stop` completes, and then ends every session.
pub async fn serve(http_listener: HttpListener, gateway: Arc<Gateway>, stop: impl Future) {
    let endpoint = Endpoint::new(CancellationToken::new());
    let guard = http_listener.guard.clone();
    let shared_endpoint = endpoint.clone();
    let handle_request = move |request: Request<_>| {
        let guard = guard.clone();
        let endpoint = shared_endpoint.clone();
        let gateway = gateway.clone();
        async move {
            Ok::<_, Infallible>(match guard.admit(request.headers()) {
                Err(rejection) => *rejection,
                // Every host here gets the same access, so a token with less cannot be let in.
                Ok(Holder::Named(_)) => unauthorized(),
                Ok(Holder::Owner) if is_mcp_path(request.uri().path()) => {
                    endpoint.answer(request, &gateway).await
                }
                Ok(Holder::Owner) => error_response(StatusCode::NOT_FOUND, "MCP is served at /mcp"),
            })
        }
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(TIMEOUT * 30);
    let serve = move |stream| http.serve_connection(TokioIo::new(stream), service_fn(handle_request.clone()));
    tokio::select! {
        never = http_listener.accept_each(serve) => match never {},
        _ = stop => endpoint.close().await,
    }
}

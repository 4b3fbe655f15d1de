//! Serves HTTP on one connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Context;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::peer::{Channel, Peer};
use super::{Daemon, admission, reply, routes};
use crate::api::Connection;
use crate::gateway::http::listener;

/// When the daemon stops, a client that has just connected gets this long to send its request and be told to
/// retry.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn serve(daemon: Daemon, stream: impl Connection + 'static, peer: Arc<Peer>) {
    let has_asked = CancellationToken::new();
    let is_tcp = matches!(peer.channel, Channel::Tcp(_));
    let has_other_client = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_other_client.store(routes::client_version(request.headers()).is_none(), Ordering::Relaxed);
        // Another open connection may be a script between two calls, which depends on its servers' state.
        let is_only_client = !has_asked.is_cancelled() && daemon.connections.len() == 1;
        has_asked.cancel();
        routes::answer(daemon.clone(), request, is_only_client, peer.clone()).map(Ok::<_, Infallible>).boxed()
    });
    let mut connection =
        http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(stream), service);
    // On Linux, closing gives a reset to a client whose request was never read, so it may send it again.
    // Shutting the socket down first would give it an end of file instead.
    let drive = |connection: &mut http1::Connection<_, _>, context: &mut Context| {
        if is_tcp { connection.poll_unpin(context) } else { connection.poll_without_shutdown(context) }
    };
    let time_to_close = async {
        // A TCP client that connects and sends nothing must not hold a descriptor for ever.
        if is_tcp && tokio::time::timeout(listener::TIMEOUT, has_asked.cancelled()).await.is_err() {
            return false;
        }
        daemon.core.stopping.cancelled().await;
        let _ = tokio::time::timeout(FIRST_REQUEST_TIMEOUT, has_asked.cancelled()).await;
        true
    };
    let may_have_a_request = tokio::select! {
        biased;
        _ = poll_fn(|context| drive(&mut connection, context)) => false,
        // Closing the connection cancels its request.
        () = async { Box::pin(admission::revoked(&daemon.core, &peer)).await }, if !peer.is_local() => false,
        may_have_a_request = time_to_close => may_have_a_request,
    };
    if !may_have_a_request {
        return;
    }
    std::pin::Pin::new(&mut connection).graceful_shutdown();
    let has_answered_all = poll_fn(|context| drive(&mut connection, context)).await.is_ok();
    // macOS gives no reset. A request may be on its way that will never be read, so answer it in advance.
    if has_answered_all && !is_tcp && !has_other_client.load(Ordering::Relaxed) {
        let mut stream = connection.into_parts().io.into_inner();
        let _ = stream.write_all(&reply::unread_request()).await;
    }
}

//! Serves HTTP on one connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;

use super::line::Line;
use super::{Daemon, routes};
use crate::api::Connection;
use crate::gateway::http::door::{self, Guard};

/// When the daemon stops, someone who has just connected gets this long to ask, and be sent on.
const FIRST_REQUEST: Duration = Duration::from_millis(500);

pub async fn serve(daemon: Daemon, stream: impl Connection + 'static, guard: Option<Arc<Guard>>) {
    let has_asked = CancellationToken::new();
    let (is_tcp, line) = (guard.is_some(), Line::new(guard));
    let service = service_fn(|request| {
        // A script keeps its connection between calls, and its servers' state matters to it.
        let is_alone = !has_asked.is_cancelled() && daemon.connections.len() == 1;
        has_asked.cancel();
        routes::answer(daemon.clone(), request, is_alone, line.clone()).map(Ok::<_, Infallible>).boxed()
    });
    let mut connection =
        http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(stream), service);
    // A client knows that its request was never read only by the reset that closing gives it.
    // Shutting the socket down first would give it an end of file instead.
    let drive = |connection: &mut http1::Connection<_, _>, context: &mut Context| match is_tcp {
        true => connection.poll_unpin(context),
        false => connection.poll_without_shutdown(context),
    };
    let time_to_close = async {
        // A stranger that connects and says nothing must not hold a descriptor for ever.
        if is_tcp && tokio::time::timeout(door::PATIENCE, has_asked.cancelled()).await.is_err() {
            return false;
        }
        daemon.core.stopping.cancelled().await;
        let _ = tokio::time::timeout(FIRST_REQUEST, has_asked.cancelled()).await;
        true
    };
    tokio::select! {
        biased;
        _ = poll_fn(|context| drive(&mut connection, context)) => {}
        may_have_a_request = time_to_close => {
            if may_have_a_request {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                let _ = poll_fn(|context| drive(&mut connection, context)).await;
            }
        }
    }
}

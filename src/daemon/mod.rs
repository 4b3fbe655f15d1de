//! The daemon: takes its socket, serves `ops` on it, and stops in good order.
//!
//! A request is either run to its answer, or turned away unstarted so that the client may send it
//! to the next daemon. Everything runs on one thread: the work is waiting on pipes.

mod bus;
mod connection;
mod listener;
mod reply;
mod retirement;
mod routes;
mod webhook;

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

pub use self::listener::Listener;
use self::retirement::Successor;
use crate::api::{Caller, Connection, presence};
use crate::catalog::text::{clip, count};
use crate::config::paths::Places;
use crate::error::{Error, Result};
use crate::ops::Core;
use crate::service::activation;

/// How long calls in flight get to finish when the daemon stops.
const DRAIN: Duration = Duration::from_secs(10);
/// How long their answers then get to be read.
const FLUSH: Duration = Duration::from_secs(30);

/// How long the webhook then gets to take the last events.
const LAST_EVENTS: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Daemon {
    core: Arc<Core>,
    connections: TaskTracker,
    requests: TaskTracker,
    last_request: Arc<Mutex<Instant>>,
    /// `None` inside a command's own process, where nothing succeeds it.
    successor: Option<Arc<Successor>>,
}

impl Daemon {
    /// `itself` is this process, as a caller.
    pub fn new(itself: Caller, state: &Path, listener: Option<&Listener>) -> Self {
        Self {
            core: Core::new(itself, state, listener.is_some_and(Listener::is_managed), listener.is_none()),
            connections: TaskTracker::new(),
            requests: TaskTracker::new(),
            last_request: Arc::new(Mutex::new(Instant::now())),
            successor: listener.map(|listener| Arc::new(Successor::new(listener.is_managed()))),
        }
    }

    /// A connection that never leaves this process.
    pub fn connect_in_process(&self) -> Box<dyn Connection> {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        self.connections.spawn(connection::serve(self.clone(), theirs));
        Box::new(ours)
    }

    /// Ends the servers, and saves what is unsaved.
    pub async fn wind_up(&self) {
        self.core.pool.close().await;
        self.core.stats().save();
    }

    /// Keeps the service manager's status line current, for ever.
    async fn report_status(&self) -> Infallible {
        let mut changes = self.core.pool.changes();
        loop {
            let names: Vec<_> =
                self.core.status().instances.into_iter().map(|instance| instance.namespace).collect();
            let running = format!("{} running: {}", count(names.len(), "server"), names.join(", "));
            activation::notify_status(&clip(running.trim_end_matches(": "), 200));
            let _ = changes.changed().await;
        }
    }
}

pub async fn run(listener: Listener, itself: Caller, places: &Places) -> Result<()> {
    let failed = |cause| Error::file("serve", &places.socket, cause);
    crate::process::make_room_for_children();
    let daemon = Daemon::new(itself, &places.state, Some(&listener));
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate()).map_err(failed)?, signal(SignalKind::interrupt()).map_err(failed)?);
    let path = listener.path().unwrap_or_else(|| places.socket.clone());
    let announcement = presence::announce(&path).map_err(failed)?;
    let serve = |stream| drop(daemon.connections.spawn(connection::serve(daemon.clone(), stream)));
    let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
    tracing::info!(version, pid, "mcpx {version} is ready, as pid {pid}");
    activation::notify_ready();
    tokio::spawn(bus::serve(daemon.core.clone()));
    let webhook = tokio::spawn(webhook::forward(daemon.core.clone(), daemon.core.pool.events()));
    let reason = tokio::select! {
        biased;
        () = daemon.core.stopping.cancelled() => "asked",
        Err(cause) = listener.accept_each(serve) => return Err(failed(cause)),
        never = daemon.report_status() => match never {},
        () = retirement::idle(&daemon) => "idle",
        _ = terminate.recv() => "SIGTERM",
        _ = interrupt.recv() => "SIGINT",
    };
    tracing::info!(reason, "mcpx is stopping: {reason}");
    activation::notify_stopping();
    daemon.core.stopping.cancel();
    listener.close(serve);
    daemon.requests.close();
    let _ = timeout(DRAIN, daemon.requests.wait()).await;
    daemon.wind_up().await;
    drop(announcement);
    tracing::info!("mcpx stopped");
    daemon.core.stopped.cancel();
    daemon.connections.close();
    let _ = timeout(FLUSH, daemon.connections.wait()).await;
    let _ = timeout(LAST_EVENTS, webhook).await;
    Ok(())
}

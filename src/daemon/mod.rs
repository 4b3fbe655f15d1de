//! The daemon: it takes its socket, serves the operations of `ops/` on it, and shuts down cleanly.
//!
//! A request is either run to its end, or refused before it starts, so that the client can safely send it to
//! the next daemon. The main thread only moves messages, and keeps the pool. All other work goes through
//! `blocking.rs`, or to `client_thread.rs`.

mod admission;
mod auto_exit;
mod bus;
mod client_thread;
mod connection;
mod iroh;
mod listener;
mod notifications;
mod peer;
mod reply;
mod request_body;
mod routes;
mod tool_routes;
mod webhook;

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use self::auto_exit::Successor;
use self::client_thread::ClientThread;
pub use self::listener::Listener;
use self::peer::{Channel, Peer};
use crate::api::{Caller, Connection, Transport, presence};
use crate::config::paths::DaemonPaths;
use crate::config::settings;
use crate::display::{clip, count};
use crate::error::{Error, Result};
use crate::gateway::Gateway;
use crate::gateway::http::Endpoint;
use crate::gateway::http::listener::HttpListener;
use crate::ops::Core;
use crate::service::activation;
use crate::source::RealSources;

/// How long calls in flight get to finish when the daemon stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long clients then get to read their answers.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the webhook then gets to take the last events.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Daemon {
    core: Arc<Core>,
    connections: TaskTracker,
    requests: TaskTracker,
    last_request: Arc<Mutex<Instant>>,
    /// `None` when the daemon's code runs inside a command's own process.
    successor: Option<Arc<Successor>>,
    mcp: Arc<Endpoint>,
    client_thread: Arc<ClientThread>,
}

impl Daemon {
    /// `itself` holds this process's directory and variables.
    pub fn new(itself: Caller, state: &Path, listener: Option<&Listener>) -> Self {
        let socket = listener.map(|listener| listener.path().unwrap_or_default());
        let core = Core::new(
            itself,
            state,
            Box::new(RealSources),
            listener.is_some_and(Listener::is_managed),
            socket,
        );
        Self {
            mcp: Endpoint::new(core.stopping.clone()),
            client_thread: Arc::default(),
            core,
            connections: TaskTracker::new(),
            requests: TaskTracker::new(),
            last_request: Arc::new(Mutex::new(Instant::now())),
            successor: listener.map(|listener| Arc::new(Successor::new(listener.is_supervised()))),
        }
    }

    /// A connection that never leaves this process.
    pub fn connect_in_process(&self) -> Box<dyn Connection> {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        self.connections.spawn(connection::serve(self.clone(), theirs, Peer::new(Channel::Local, None)));
        Box::new(ours)
    }

    pub fn transport(&self) -> Transport {
        let daemon = self.clone();
        Transport::InProcess(Arc::new(move || Ok(daemon.connect_in_process())))
    }

    /// Like `transport`, for a client on another thread. Its connections are served on this thread.
    fn transport_for_client_thread(&self) -> Transport {
        let daemon = self.clone();
        let runtime = tokio::runtime::Handle::current();
        Transport::InProcess(Arc::new(move || {
            let _entered = runtime.enter();
            Ok(daemon.connect_in_process())
        }))
    }

    /// For `/mcp`, whose query may have `passthrough` or `passthrough=NS,NS`.
    fn gateway(&self, query: &str, caller: Caller) -> Arc<Gateway> {
        let received_at = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "passthrough");
        let namespaces = received_at
            .map(|(_, names)| names.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect());
        Gateway::new(
            namespaces,
            true,
            Caller { route: Some("/mcp".into()), ..caller },
            self.transport_for_client_thread(),
            Semaphore::MAX_PERMITS,
            drop,
        )
    }

    /// A daemon that cannot listen on TCP still serves its socket, and says why in its status.
    async fn listen_on_tcp(&self, places: &DaemonPaths) -> Option<HttpListener> {
        let set = &self.core.resolver.daemon_settings().await.ok()?.settings;
        let http_listener = HttpListener::open(
            &set.get(&settings::LISTEN)?,
            set,
            &self.core.resolver.default_caller().cwd,
            Some(&places.state),
        )
        .await;
        match self
            .core
            .url
            .get_or_init(|| http_listener.as_ref().map(HttpListener::url).map_err(Error::clone))
        {
            Ok(url) => tracing::info!("listening on {url}"),
            Err(error) => tracing::error!("daemon.listen: {}", error.message),
        }
        http_listener.ok()
    }

    async fn serve_tcp(&self, http_listener: Option<HttpListener>) -> Infallible {
        let Some(http_listener) = http_listener else { return std::future::pending().await };
        let daemon = self.clone();
        let guard = http_listener.guard.clone();
        http_listener
            .accept_each(move |stream| {
                daemon.connections.track_future(connection::serve(
                    daemon.clone(),
                    stream,
                    Peer::new(Channel::Tcp(guard.clone()), None),
                ))
            })
            .await
    }

    /// Ends the servers, and saves the call counts.
    pub async fn shut_down(&self) {
        self.core.shut_down().await;
    }

    /// Keeps the status line of `systemctl status` current. It never returns.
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

pub async fn run(listener: Listener, itself: Caller, places: &DaemonPaths) -> Result<()> {
    let failed = |cause| Error::file("serve", &places.socket, cause);
    crate::panics::log_all();
    crate::process::raise_open_file_limit();
    crate::process::release_large_blocks();
    let daemon = Daemon::new(itself, &places.state, Some(&listener));
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
    let path = listener.path().unwrap_or_else(|| places.socket.clone());
    let mut announcement = presence::announce(&path).map_err(failed)?;
    let serve = |stream: UnixStream| {
        let pid = stream.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok());
        daemon.connections.spawn(connection::serve(daemon.clone(), stream, Peer::new(Channel::Local, pid)));
    };
    daemon.core.pool.load().await;
    let http_listener = daemon.listen_on_tcp(places).await;
    let is_on_network = iroh::start(&daemon, places).await || http_listener.is_some();
    let version = env!("CARGO_PKG_VERSION");
    let pid = std::process::id();
    tracing::info!(version, pid, "mcpx {version} is ready, as pid {pid}");
    activation::notify_ready();
    tokio::spawn(bus::serve(daemon.core.clone(), daemon.requests.clone()));
    let webhook = tokio::spawn(webhook::forward(daemon.core.clone(), daemon.core.pool.events()));
    let reason = tokio::select! {
        biased;
        () = daemon.core.stopping.cancelled() => "asked",
        Err(cause) = listener.accept_each(serve) => return Err(failed(cause)),
        never = daemon.serve_tcp(http_listener) => match never {},
        never = daemon.report_status() => match never {},
        () = auto_exit::idle(&daemon), if !is_on_network => "idle",
        Ok(()) = announcement.removed() => "its files were removed",
        _ = terminate.recv() => "SIGTERM",
        _ = interrupt.recv() => "SIGINT",
    };
    tracing::info!(reason, "mcpx is stopping: {reason}");
    activation::notify_stopping();
    daemon.core.stopping.cancel();
    listener.close(serve);
    daemon.requests.close();
    let _ = timeout(DRAIN_TIMEOUT, daemon.requests.wait()).await;
    daemon.shut_down().await;
    drop(announcement);
    tracing::info!("mcpx stopped");
    daemon.core.stopped.cancel();
    daemon.connections.close();
    let _ = timeout(FLUSH_TIMEOUT, daemon.connections.wait()).await;
    let _ = timeout(WEBHOOK_TIMEOUT, webhook).await;
    Ok(())
}

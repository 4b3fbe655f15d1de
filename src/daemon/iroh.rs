//! Serves the daemon over iroh. `mcpx-iroh serve` takes the connections, and passes each stream on to a socket.
//!
//! Its first line there is the identity that the peer has proved. The daemon answers with a tunnel's greeting.

use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::peer::{Channel, Peer};
use super::{Daemon, admission, connection};
use crate::api::socket;
use crate::api::tunnel::greeting;
use crate::api::tunnel::iroh::{self, Role};
use crate::config::paths::DaemonPaths;
use crate::config::settings::{self, Layer};
use crate::display::one_line;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::process::{Group, Pipes};

const RESTART_DELAY: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: u64 = 1000;

struct Listener {
    socket: UnixListener,
    pipes: Pipes,
    group: Group,
}

/// Returns whether any peer is listed. If iroh fails, the daemon goes on, says why in its status, and tries again.
pub async fn start(daemon: &Daemon, places: &DaemonPaths) -> bool {
    let Ok(own) = daemon.core.resolver.daemon_settings().await else { return false };
    if own.settings.get(&settings::IROH_PEERS).is_none_or(|peers| peers.is_empty()) {
        return false;
    }
    let mut listener = listen(daemon, places, &own.settings).await;
    let stopping = daemon.core.stopped.clone();
    let daemon = daemon.clone();
    let places = places.clone();
    tokio::spawn(stopping.run_until_cancelled_owned(async move {
        loop {
            if let Some(listener) = listener {
                report(&daemon, Err(listener.serve(&daemon).await));
            }
            tokio::time::sleep(RESTART_DELAY).await;
            listener = listen(&daemon, &places, &own.settings).await;
        }
    }));
    true
}

async fn listen(daemon: &Daemon, places: &DaemonPaths, values: &Layer) -> Option<Listener> {
    let outcome = Listener::open(&places.socket.with_extension("iroh"), &places.state, values).await;
    report(daemon, outcome.as_ref().map(|(_, url)| url.clone()).map_err(Error::clone));
    outcome.ok().map(|(listener, _)| listener)
}

fn report(daemon: &Daemon, url: Result<String>) {
    let mut known = lock(&daemon.core.iroh_url);
    match &url {
        _ if known.as_ref() == Some(&url) => {}
        Ok(url) => tracing::info!("listening on {url}"),
        Err(error) => tracing::error!("daemon.irohPeers: {}", error.message),
    }
    *known = Some(url);
}

impl Listener {
    /// Also returns the daemon's address, which the child prints once it is ready.
    async fn open(path: &Path, state: &Path, values: &Layer) -> Result<(Self, String)> {
        let bind = values.get(&settings::IROH_LISTEN).unwrap_or_default();
        let relays = values.effective(&settings::IROH_RELAYS);
        let program =
            iroh::program(state, Role::Daemon)?.arg("serve").arg(path).arg(bind).args(relays.written());
        let _ = std::fs::remove_file(path);
        let socket = UnixListener::bind(path).map_err(|cause| Error::file("listen on", path, cause))?;
        let (group, pipes) =
            Group::spawn(&program).map_err(|cause| Error::file("run", &program.program, cause))?;
        let mut listener = Self { socket, pipes, group };
        let url = BufReader::new(&mut listener.pipes.stdout).lines().next_line().await;
        match url {
            Ok(Some(url)) => Ok((listener, url)),
            _ => Err(listener.exit_error().await),
        }
    }

    /// Returns only if the child exits.
    async fn serve(self, daemon: &Daemon) -> Error {
        loop {
            tokio::select! {
                _ = self.group.exited() => return self.exit_error().await,
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => drop(daemon.connections.spawn(serve_stream(daemon.clone(), stream))),
                    // The process has probably run out of file descriptors. Wait for some to be closed.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
            }
        }
    }

    async fn exit_error(self) -> Error {
        let mut output = Vec::new();
        let _ = self.pipes.stderr.take(MAX_ERROR_BYTES).read_to_end(&mut output).await;
        Error::failed(format!("mcpx-iroh has exited: {}", one_line(&String::from_utf8_lossy(&output))))
    }
}

async fn serve_stream(daemon: Daemon, stream: UnixStream) -> Option<()> {
    let mut stream = BufReader::new(socket::verified(stream).ok()?);
    let id = (&mut stream).lines().next_line().await.ok()??;
    let access = admission::access_of_peer(&daemon.core, &id).await;
    stream.write_all(greeting(access.as_ref().map(drop)).as_bytes()).await.ok()?;
    access.ok()?;
    connection::serve(daemon, stream, Peer::new(Channel::Iroh(id), None)).await;
    Some(())
}

//! The ways in which a client can reach a daemon.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{presence, socket};
use crate::error::{Error, Kind, Result};

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

/// Opens a connection without waiting. It fails with `Busy` if the daemon cannot accept one yet.
pub(super) type Connect = Arc<dyn Fn() -> Result<Box<dyn Connection>> + Send + Sync>;

pub type ReplyBody = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// Sends requests to a daemon over TCP. This is a trait so that `mcpx` does not link the TLS stack.
pub trait RemoteDaemon: Send + Sync {
    fn post(&self, operation: &'static str, body: Bytes) -> BoxFuture<'_, Result<ReplyBody>>;
}

/// Opens connections to a daemon on another machine. This is a trait so that `mcpx` links none of that code.
pub trait Tunnel: Send + Sync {
    fn open(&self, may_start: bool) -> BoxFuture<'_, Result<Box<dyn Connection>>>;

    /// How many connections one client may have at once.
    fn max_connections(&self) -> usize;
}

#[derive(Clone)]
pub enum Transport {
    /// Reaches a daemon in this process.
    InProcess(Connect),
    /// Reaches a daemon on a unix socket.
    Socket {
        path: Arc<Path>,
        connect_or_start: Connect,
        connect_if_running: Connect,
    },
    Remote(Arc<dyn RemoteDaemon>),
    /// Reaches a daemon over ssh or iroh.
    Tunnel {
        tunnel: Arc<dyn Tunnel>,
        may_start: bool,
    },
}

impl Transport {
    /// Reaches the daemon on this socket, but only if it is already running.
    pub fn to_running(path: &Path) -> Self {
        let socket = path.to_owned();
        Self::socket(path.into(), Arc::new(move || connect_if_running(&socket)))
    }

    /// Reaches whatever listens on this socket, even if no daemon has announced itself there.
    pub(super) fn to_listener(path: &Arc<Path>) -> Self {
        let socket = path.clone();
        Self::socket(path.clone(), Arc::new(move || connect(&socket)))
    }

    /// Returns a transport to the same daemon that never starts it.
    pub fn if_running(&self) -> Self {
        match self.clone() {
            Self::Socket { path, connect_if_running, .. } => Self::socket(path, connect_if_running),
            Self::Tunnel { tunnel, .. } => Self::Tunnel { tunnel, may_start: false },
            other => other,
        }
    }

    fn socket(path: Arc<Path>, connect: Connect) -> Self {
        Self::Socket { path, connect_or_start: connect.clone(), connect_if_running: connect }
    }
}

/// Checks for a daemon before it connects, because a connection makes a service manager start one.
pub fn connect_if_running(path: &Path) -> Result<Box<dyn Connection>> {
    if presence::is_running(path) { connect(path) } else { Err(no_daemon_error()) }
}

fn connect(path: &Path) -> Result<Box<dyn Connection>> {
    let stream = socket::connect(path)?.ok_or_else(no_daemon_error)?;
    socket::connection(stream, path)
}

pub fn no_daemon_error() -> Error {
    Error::new(Kind::NotFound, "no daemon is running")
}

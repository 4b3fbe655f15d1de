//! How a daemon is reached.

use std::path::Path;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Remote, presence, socket};
use crate::error::{Error, Kind, Result};

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

/// It never waits: where the daemon cannot take a connection yet, it fails as `Busy`.
pub(super) type Connect = Arc<dyn Fn() -> Result<Box<dyn Connection>> + Send + Sync>;

#[derive(Clone)]
pub enum Transport {
    /// To a daemon in this process.
    Inner(Connect),
    /// `reach` may start the daemon. `find` fails instead.
    Socket {
        path: Arc<Path>,
        reach: Connect,
        find: Connect,
    },
    Remote(Arc<Remote>),
}

impl Transport {
    /// To the daemon at this socket, only if it is running.
    pub fn to_running(path: &Path) -> Self {
        let path = Arc::<Path>::from(path);
        let socket = path.clone();
        let find: Connect = Arc::new(move || find(&socket));
        Self::Socket { path, reach: find.clone(), find }
    }

    /// To whatever listens on this socket, be it a daemon or not.
    pub(super) fn to_listener(path: &Arc<Path>) -> Self {
        let socket = path.clone();
        let find: Connect = Arc::new(move || connect(&socket));
        Self::Socket { path: path.clone(), reach: find.clone(), find }
    }

    /// To the same daemon, without ever starting it.
    pub fn if_running(&self) -> Self {
        match self.clone() {
            Self::Socket { path, find, .. } => Self::Socket { path, reach: find.clone(), find },
            other => other,
        }
    }
}

/// A connection to the daemon at this socket, only if it is running.
pub fn find(path: &Path) -> Result<Box<dyn Connection>> {
    if presence::is_running(path) { connect(path) } else { Err(absent()) }
}

fn connect(path: &Path) -> Result<Box<dyn Connection>> {
    socket::connection(socket::connect(path)?.ok_or_else(absent)?, path)
}

pub(super) fn absent() -> Error {
    Error::new(Kind::NotFound, "no daemon is running")
}

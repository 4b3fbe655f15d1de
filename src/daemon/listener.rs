//! The socket that the daemon listens on, whoever bound it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::UnixStream;

use crate::api::socket::{self, Claim};
use crate::config::paths::Places;
use crate::error::{Error, Result};
use crate::service::activation;

/// The wait after a failure to accept, such as for want of descriptors.
const BACK_OFF: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: UnixListener,
    /// The inode of the socket's file, where that file is ours to remove.
    own_file: Option<u64>,
}

impl Listener {
    /// From the first command if `detached`; else from a service manager; else bound here, if need be to `replace` another.
    pub fn take(places: &Places, detached: bool, replace: bool) -> Result<Self> {
        let failed = |cause| Error::failed(format!("cannot take over the socket: {cause}"));
        let socket = if detached {
            activation::from_first_command().map_err(failed)?
        } else if let Some(socket) = activation::from_service_manager().map_err(failed)? {
            return Ok(Self { socket, own_file: None });
        } else if let Claim::Won(socket) = socket::claim(places, replace)? {
            socket
        } else {
            return Err(Error::failed(format!("a daemon already listens on {}", places.socket.display()))
                .hint("`mcpx stop` ends it, and --replace takes its place"));
        };
        Ok(Self { socket, own_file: Some(fs::metadata(&places.socket).map_err(failed)?.ino()) })
    }

    pub fn is_managed(&self) -> bool {
        self.own_file.is_none()
    }

    pub(super) fn path(&self) -> Option<PathBuf> {
        Some(self.socket.local_addr().ok()?.as_pathname()?.to_owned())
    }

    pub(super) async fn accept_each(&self, serve: impl Fn(UnixStream)) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(self.socket.try_clone()?)?;
        loop {
            match listener.accept().await.and_then(|(stream, _)| socket::verified(stream)) {
                Ok(stream) => serve(stream),
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(BACK_OFF).await;
                }
            }
        }
    }

    /// A service manager keeps whoever is waiting for the next daemon. Without one they are
    /// answered here, once no more can come.
    pub(super) fn close(self, serve: impl Fn(UnixStream)) {
        if let (Some(inode), Some(path)) = (self.own_file, self.path()) {
            if fs::metadata(&path).is_ok_and(|file| file.ino() == inode) {
                let _ = fs::remove_file(path);
            }
            self.socket.incoming().map_while(Result::ok).flat_map(socket::adopt).for_each(serve);
        }
    }
}

//! The unix socket that the daemon listens on.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::UnixStream;

use crate::api::socket::{self, Claim};
use crate::config::paths::DaemonPaths;
use crate::error::{Error, Result};
use crate::service::{self, Manager, activation};

/// The wait after a failure to accept, as when the process has run out of descriptors.
const BACK_OFF: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: UnixListener,
    /// The inode of the socket's file. `None` if a service manager owns that file.
    own_file: Option<u64>,
    is_homebrew_service: bool,
}

impl Listener {
    /// Gets the socket. With `detached`, the command that started the daemon passed it. Otherwise a service
    /// manager may have passed it. Failing both, it is bound here, and with `replace` even if another daemon
    /// has it.
    pub fn take(places: &DaemonPaths, manager: &dyn Manager, detached: bool, replace: bool) -> Result<Self> {
        let failed = |cause| Error::failed(format!("cannot take over the socket: {cause}"));
        let by_force = || replace && !service::owns_socket(manager, places);
        let socket = if detached {
            activation::from_first_command().map_err(failed)?
        } else if let Some(socket) = activation::from_service_manager().map_err(failed)? {
            return Ok(Self { socket, own_file: None, is_homebrew_service: false });
        } else if let Claim::Won(socket) = socket::claim(places, by_force())? {
            socket
        } else {
            return Err(Error::failed(format!("a daemon already listens on {}", places.socket.display()))
                .hint("`mcpx stop` ends it, and --replace takes its place"));
        };
        Ok(Self {
            socket,
            own_file: Some(fs::metadata(&places.socket).map_err(failed)?.ino()),
            is_homebrew_service: replace && service::homebrew::serves(manager, places),
        })
    }

    /// Whether a service manager holds the socket.
    pub fn is_managed(&self) -> bool {
        self.own_file.is_none()
    }

    /// Whether a service manager runs this daemon. Under `brew services` it does so without holding the socket.
    pub fn is_supervised(&self) -> bool {
        self.is_managed() || self.is_homebrew_service
    }

    pub(super) fn path(&self) -> Option<PathBuf> {
        let address = self.socket.local_addr().ok()?;
        // The name of a socket that launchd bound is padded with NULs.
        let name = address.as_pathname()?.as_os_str().as_bytes().split(|byte| *byte == 0).next()?;
        Some(OsStr::from_bytes(name).into())
    }

    pub(super) async fn accept_each(&self, serve: impl Fn(UnixStream)) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(self.socket.try_clone()?)?;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => match socket::verified(stream) {
                    Ok(stream) => serve(stream),
                    Err(cause) if was_abandoned(&cause) => {}
                    Err(cause) => tracing::warn!("refused a connection: {cause}"),
                },
                Err(cause) if was_abandoned(&cause) => {}
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(BACK_OFF).await;
                }
            }
        }
    }

    /// Stops listening. A service manager keeps the waiting connections for the next daemon. Without one,
    /// they are handed to `serve`, after the socket's file has been removed so that no more can come.
    pub(super) fn close(self, serve: impl Fn(UnixStream)) {
        if let (Some(inode), Some(path)) = (self.own_file, self.path()) {
            if fs::metadata(&path).is_ok_and(|file| file.ino() == inode) {
                let _ = fs::remove_file(path);
            }
            self.socket.incoming().map_while(Result::ok).flat_map(socket::adopt).for_each(serve);
        }
    }
}

/// Whether the client closed its connection before it was accepted. Only macOS makes that an error.
fn was_abandoned(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotConnected | ErrorKind::ConnectionAborted)
}

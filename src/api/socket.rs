//! The daemon's socket: reaching it, and standing in for a service manager where there is none.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::io::Errno;
use rustix::process::geteuid;
use socket2::{Domain, SockAddr, Socket, Type};

use super::Connection;
use super::client::turned_away;
use crate::config::paths::Places;
use crate::error::{Error, Kind};

/// Why the daemon cannot be reached.
pub enum Unreachable {
    /// This process may not use or make the socket, as in a sandbox.
    Forbidden(Error),
    Failed(Error),
}

impl From<Unreachable> for Error {
    fn from(cause: Unreachable) -> Self {
        let (Unreachable::Forbidden(error) | Unreachable::Failed(error)) = cause;
        error
    }
}

fn unreachable(verb: &str, path: &Path, cause: io::Error) -> Unreachable {
    let error = Error::file(verb, path, &cause);
    match cause.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Unreachable::Forbidden(error),
        ErrorKind::InvalidInput => Unreachable::Failed(error.hint(
            "a socket's path has room for 103 bytes; set MCPX_DAEMON_ENDPOINT=unix:PATH to a shorter one",
        )),
        _ => Unreachable::Failed(error),
    }
}

/// A connection, or `None` if nothing listens. Under a service manager this starts the daemon.
///
/// It never waits. While the socket's queue is full, it fails as `Busy`.
pub fn connect(socket: &Path) -> Result<Option<UnixStream>, Unreachable> {
    let cause = match connect_without_waiting(socket) {
        Ok(stream) => return Ok(Some(stream)),
        Err(cause) => cause,
    };
    match cause.kind() {
        // Linux reports a full queue in its own way. macOS reports it as it does a dead socket.
        ErrorKind::WouldBlock => Err(queue_is_full(socket)),
        ErrorKind::ConnectionRefused if is_bound(socket) => Err(queue_is_full(socket)),
        ErrorKind::ConnectionRefused | ErrorKind::NotFound => Ok(None),
        _ => Err(unreachable("connect to", socket, cause)),
    }
}

fn connect_without_waiting(path: &Path) -> io::Result<UnixStream> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.connect(&SockAddr::unix(path)?)?;
    Ok(socket.into())
}

/// Whether some process holds the socket. Both kernels check a connection's type before they look
/// at the queue, so a live socket refuses a datagram with a different error than a dead one does.
pub fn is_bound(socket: &Path) -> bool {
    let probe = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    probe.is_err_and(|cause| Errno::from_io_error(&cause) == Some(Errno::PROTOTYPE))
}

fn queue_is_full(socket: &Path) -> Unreachable {
    let message = format!("a daemon already listens on {}, and its queue is full", socket.display());
    Unreachable::Failed(Error::new(Kind::Busy, message))
}

/// A connection to a new daemon, run as `daemon`, or to one that someone else has just started.
///
/// The socket is bound here and handed to the daemon, as a service manager would. So there is
/// nothing to wait for: this request and everyone else's queue until the daemon accepts them.
pub fn start(places: &Places, daemon: Command) -> Result<UnixStream, Unreachable> {
    match claim(places, false)? {
        Claim::Taken(stream) => Ok(stream),
        Claim::Won(listener) => {
            // Others may have filled the queue already, and they need the daemon too.
            let stream = connect(&places.socket);
            spawn_daemon(places, daemon, listener)?;
            stream?.ok_or_else(|| unreachable("connect to", &places.socket, ErrorKind::NotFound.into()))
        }
    }
}

pub enum Claim {
    Won(UnixListener),
    /// Someone already listens, at the other end of this.
    Taken(UnixStream),
}

/// Binds the socket, unless it is in use and is not to be taken `by_force`. Claimants take turns, so exactly one wins.
pub fn claim(places: &Places, by_force: bool) -> Result<Claim, Unreachable> {
    let socket = &places.socket;
    let dir = socket.parent().unwrap_or(Path::new("/"));
    private_dir(dir, places.owns_socket_dir).map_err(|cause| unreachable("prepare", dir, cause))?;
    let turn = beside(socket, "lock");
    let _turn = open_private(&turn)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|cause| unreachable("lock", &turn, cause))?;
    if !by_force && let Some(stream) = connect(socket)? {
        return Ok(Claim::Taken(stream));
    }
    let bind = || {
        // At a path that the user chose, anything but a socket is theirs to keep.
        if fs::symlink_metadata(socket)
            .is_ok_and(|stale| stale.file_type().is_socket() || places.owns_socket_dir)
        {
            fs::remove_file(socket)?;
        }
        let listener = UnixListener::bind(socket)?;
        fs::set_permissions(socket, Permissions::from_mode(0o600))?;
        Ok(Claim::Won(listener))
    };
    bind().map_err(|cause| unreachable("listen on", socket, cause))
}

fn spawn_daemon(places: &Places, mut daemon: Command, listener: UnixListener) -> Result<(), Unreachable> {
    let log = places.log();
    let log = private_dir(&places.state, false)
        .and_then(|()| open_private(&log))
        .map_err(|cause| unreachable("write", &log, cause))?;
    let spawned = daemon
        .args(["daemon", "--detached"])
        .env("MCPX_STATE_DIR", &places.state)
        .env("MCPX_DAEMON_ENDPOINT", format!("unix:{}", places.socket.display()))
        .env_remove("NOTIFY_SOCKET")
        .current_dir("/")
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(log)
        .spawn();
    spawned
        .map(drop)
        .map_err(|cause| Unreachable::Failed(Error::failed(format!("cannot start the daemon: {cause}"))))
}

/// A client's end of this socket.
pub fn connection(stream: UnixStream, socket: &Path) -> Result<Box<dyn Connection>, Error> {
    match adopt(stream) {
        Ok(stream) => Ok(Box::new(stream)),
        Err(cause) if cause.kind() == ErrorKind::NotConnected => Err(turned_away()),
        Err(cause) => Err(Error::file("use", socket, cause)),
    }
}

/// Makes a stream ready for the runtime, and verifies it.
pub fn adopt(stream: UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true)?;
    verified(tokio::net::UnixStream::from_std(stream)?)
}

/// The stream, once it is clear that the other end is this user's or root's.
/// The daemon runs programs for its clients, and they send it their whole environment.
///
/// On macOS this fails with `NotConnected` once the other end has closed.
pub fn verified(stream: tokio::net::UnixStream) -> io::Result<tokio::net::UnixStream> {
    match stream.peer_cred()?.uid() {
        // launchd binds the socket as root.
        uid if uid == geteuid().as_raw() || uid == 0 => Ok(stream),
        uid => Err(io::Error::other(format!("it belongs to another user (uid {uid})"))),
    }
}

pub(super) fn beside(socket: &Path, extension: &str) -> PathBuf {
    socket.with_added_extension(extension)
}

pub(super) fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

fn private_dir(dir: &Path, tighten: bool) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(dir)?;
    let stat = fs::metadata(dir)?;
    let is_shared_on_purpose = stat.mode() & 0o1000 != 0;
    if tighten && stat.mode() & 0o077 != 0 && stat.uid() == geteuid().as_raw() && !is_shared_on_purpose {
        fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

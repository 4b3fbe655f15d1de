//! Connects to the daemon's socket. Without a service manager, also binds the socket and starts the daemon.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::io::Errno;
use rustix::process::geteuid;
use socket2::{Domain, SockAddr, Socket, Type};

use super::Connection;
use super::client::refused_error;
use crate::config::paths::DaemonPaths;
use crate::error::{Error, Kind};
use crate::process::ProcessSpec;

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

fn classify_error(verb: &str, path: &Path, cause: io::Error) -> Unreachable {
    let error = Error::file(verb, path, &cause);
    match cause.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Unreachable::Forbidden(error),
        ErrorKind::InvalidInput => Unreachable::Failed(error.hint(
            "a socket's path has room for 103 bytes; set MCPX_DAEMON_ENDPOINT=unix:PATH to a shorter one",
        )),
        _ if matches!(Errno::from_io_error(&cause), Some(Errno::MFILE | Errno::NFILE)) => {
            Unreachable::Failed(error.hint(
                "this process has run out of file descriptors; raise `ulimit -n`, or run fewer calls at once",
            ))
        }
        _ => Unreachable::Failed(error),
    }
}

/// Returns a connection, or `None` if nothing listens. Under a service manager, connecting starts the daemon.
///
/// This never waits. While the socket's queue is full, it fails with `Busy`.
pub fn connect(socket: &Path) -> Result<Option<UnixStream>, Unreachable> {
    let cause = match connect_without_waiting(socket) {
        Ok(stream) => return Ok(Some(stream)),
        Err(cause) => cause,
    };
    match cause.kind() {
        // For a full queue Linux returns EAGAIN. macOS returns ECONNREFUSED, as it does for a dead socket.
        ErrorKind::WouldBlock => Err(queue_full_error(socket)),
        ErrorKind::ConnectionRefused if is_bound(socket) => Err(queue_full_error(socket)),
        ErrorKind::ConnectionRefused | ErrorKind::NotFound => Ok(None),
        _ => Err(classify_error("connect to", socket, cause)),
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

fn queue_full_error(socket: &Path) -> Unreachable {
    let message = format!("a daemon already listens on {}, and its queue is full", socket.display());
    Unreachable::Failed(Error::new(Kind::Busy, message))
}

/// Starts a daemon with the command `daemon` and connects to it, unless another process has just started one.
///
/// The socket is bound here and handed to the daemon, as a service manager would. So there is
/// nothing to wait for: this request and everyone else's queue until the daemon accepts them.
pub fn start(places: &DaemonPaths, daemon: ProcessSpec) -> Result<UnixStream, Unreachable> {
    match claim(places, false)? {
        Claim::Taken(stream) => Ok(stream),
        Claim::Won(listener) => {
            // Start the daemon even if this connection fails. Other clients may have filled the queue.
            let stream = connect(&places.socket);
            spawn_daemon(places, daemon, listener)?;
            stream?.ok_or_else(|| classify_error("connect to", &places.socket, ErrorKind::NotFound.into()))
        }
    }
}

pub enum Claim {
    /// This process has bound the socket.
    Won(UnixListener),
    /// Another process already listens. This is a connection to it.
    Taken(UnixStream),
}

/// Binds the socket if it is free, or always with `force`. A file lock ensures that only one process wins.
pub fn claim(places: &DaemonPaths, force: bool) -> Result<Claim, Unreachable> {
    let socket = &places.socket;
    let dir = places.socket_dir();
    create_private_dir(dir, places.owns_socket_dir).map_err(|cause| classify_error("prepare", dir, cause))?;
    let lock_path = companion_file(socket, "lock");
    let _lock = open_private(&lock_path)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|cause| classify_error("lock", &lock_path, cause))?;
    if !force && let Some(stream) = connect(socket)? {
        return Ok(Claim::Taken(stream));
    }
    let bind = || {
        // At a path that the user chose, remove only an old socket, never another kind of file.
        if fs::symlink_metadata(socket)
            .is_ok_and(|stale| stale.file_type().is_socket() || places.owns_socket_dir)
        {
            fs::remove_file(socket)?;
        }
        let listener = UnixListener::bind(socket)?;
        fs::set_permissions(socket, Permissions::from_mode(0o600))?;
        Ok(Claim::Won(listener))
    };
    bind().map_err(|cause| classify_error("listen on", socket, cause))
}

fn spawn_daemon(
    places: &DaemonPaths,
    daemon: ProcessSpec,
    listener: UnixListener,
) -> Result<(), Unreachable> {
    let log = places.log();
    let log = create_private_dir(&places.state, false)
        .and_then(|()| open_private(&log))
        .map_err(|cause| classify_error("write", &log, cause))?;
    let spawned = daemon
        .args(["daemon", "--detached"])
        .env("MCPX_STATE_DIR", &places.state)
        .env("MCPX_DAEMON_ENDPOINT", format!("unix:{}", places.socket.display()))
        .env_remove("NOTIFY_SOCKET")
        .dir("/")
        .to_command()
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(log)
        .spawn();
    spawned
        .map(drop)
        .map_err(|cause| Unreachable::Failed(Error::failed(format!("cannot start the daemon: {cause}"))))
}

/// Turns a connected stream into a connection that `Client` can use.
pub fn connection(stream: UnixStream, socket: &Path) -> Result<Box<dyn Connection>, Error> {
    match adopt(stream) {
        Ok(stream) => Ok(Box::new(stream)),
        Err(cause) if cause.kind() == ErrorKind::NotConnected => Err(refused_error()),
        Err(cause) => Err(Error::file("use", socket, cause)),
    }
}

/// Registers the stream with the tokio runtime, and verifies its peer.
pub fn adopt(stream: UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true)?;
    verified(tokio::net::UnixStream::from_std(stream)?)
}

/// Returns the stream if its peer runs as this user or as root. Both ends need this check: the daemon
/// runs programs for its clients, and clients send the daemon their whole environment.
///
/// On macOS this fails with `NotConnected` once the other end has closed.
pub fn verified(stream: tokio::net::UnixStream) -> io::Result<tokio::net::UnixStream> {
    match stream.peer_cred()?.uid() {
        // launchd binds the socket as root.
        uid if uid == geteuid().as_raw() || uid == 0 => Ok(stream),
        uid => Err(io::Error::other(format!("it belongs to another user (uid {uid})"))),
    }
}

pub(super) fn companion_file(socket: &Path, extension: &str) -> PathBuf {
    socket.with_added_extension(extension)
}

pub(super) fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

fn create_private_dir(dir: &Path, restrict_existing: bool) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(dir)?;
    let stat = fs::metadata(dir)?;
    // The sticky bit marks a directory that is shared on purpose, such as /tmp.
    let has_sticky_bit = stat.mode() & 0o1000 != 0;
    if restrict_existing && stat.mode() & 0o077 != 0 && stat.uid() == geteuid().as_raw() && !has_sticky_bit {
        fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

//! Takes the listening socket from whoever started the daemon, and reports back.

use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixListener;

use sd_notify::NotifyState;

/// The socket that a service manager passed, if one did.
pub fn from_service_manager() -> io::Result<Option<UnixListener>> {
    #[cfg(target_os = "macos")]
    if let Some(&fd) = raunch::activate_socket(super::launchd::LISTENERS).unwrap_or_default().first() {
        // SAFETY: launchd has just handed this descriptor over, so nothing else owns it.
        let listener = unsafe { <UnixListener as std::os::fd::FromRawFd>::from_raw_fd(fd) };
        rustix::io::fcntl_setfd(&listener, rustix::io::FdFlags::CLOEXEC)?;
        return Ok(Some(listener));
    }
    listenfd::ListenFd::from_env().take_unix_listener(0)
}

/// The socket that the first command passed as standard input. Also cuts every tie to that
/// command: whoever waits for its terminal or its pipes to close must not wait for the daemon.
///
/// Call this before the process opens anything.
pub fn from_first_command() -> io::Result<UnixListener> {
    let _ = rustix::process::setsid();
    let names: Vec<_> =
        std::fs::read_dir("/dev/fd").into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // The listing's own descriptor is among the names, and no longer exists.
    let open = names.iter().filter(|path| path.symlink_metadata().is_ok());
    for fd in open.filter_map(|path| path.file_name()?.to_str()?.parse::<RawFd>().ok()).filter(|fd| *fd > 2) {
        // SAFETY: the descriptor is open, and was inherited, so nothing in this process owns it.
        unsafe { rustix::io::close(fd) };
    }
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(listener)
}

pub fn notify_ready() {
    notify(NotifyState::Ready);
}

/// The line that `systemctl status` shows.
pub fn notify_status(status: &str) {
    notify(NotifyState::Status(status));
}

pub fn notify_stopping() {
    notify(NotifyState::Stopping);
}

fn notify(state: NotifyState) {
    if let Err(cause) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify the service manager: {cause}");
    }
}

//! Receives the listening socket from the process that started the daemon, and reports the daemon's
//! state to systemd.

use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixListener;

use sd_notify::NotifyState;

/// Returns the socket that a service manager has passed, if any.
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

/// Returns the socket that the command which started this daemon has passed as stdin.
///
/// Also leaves that command's session and closes its descriptors. Otherwise a process that waits for
/// the command's terminal or pipes to close would wait for the daemon too.
///
/// Call this before the process opens anything.
pub fn from_first_command() -> io::Result<UnixListener> {
    let _ = rustix::process::setsid();
    for fd in open_descriptors().into_iter().filter(|fd| *fd > 2) {
        // SAFETY: the descriptor is open, and was inherited, so nothing in this process owns it.
        unsafe { rustix::io::close(fd) };
    }
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(listener)
}

fn open_descriptors() -> Vec<RawFd> {
    let Ok(entries) = std::fs::read_dir("/dev/fd") else { return Vec::new() };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    // The list includes the descriptor that was used to read it, which is closed by now.
    paths.retain(|path| path.symlink_metadata().is_ok());
    paths.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect()
}

pub fn notify_ready() {
    notify(NotifyState::Ready);
}

/// Sets the line that `systemctl status` shows.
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

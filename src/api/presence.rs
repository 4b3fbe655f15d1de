//! Finds out whether a daemon is running without connecting, because a connection makes a service
//! manager start one.
//!
//! The daemon locks a file beside its socket, and writes the socket's inode into it. An *orphan* is a
//! daemon whose socket has been removed or replaced: it still runs, but no client can reach it. Other
//! processes find an orphan through the locked file. If that file is removed too, the daemon must
//! notice this and stop by itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use tokio::sync::watch;

use super::socket::{companion_file, open_private};

const EXTENSION: &str = "alive";

/// Marks this process as the socket's daemon until the value is dropped.
pub struct Announcement {
    path: PathBuf,
    file: File,
    /// On macOS the watcher opens the file too. A process loses its lock when it closes any descriptor
    /// of the file, so the watcher must live as long as the lock.
    watcher: Option<RecommendedWatcher>,
}

/// Stops any previous daemon and waits until it has exited, so that no server runs twice.
pub fn announce(socket: &Path) -> io::Result<Announcement> {
    let inode = inode(socket);
    if let Some(previous) = lock_holder(socket) {
        terminate(previous);
    }
    let path = companion_file(socket, EXTENSION);
    let mut file = open_private(&path)?;
    fcntl_lock(&file, FlockOperation::LockExclusive)?;
    // If the disk is full, the daemon still works. Only the check for an orphan needs the inode.
    let _ = file.set_len(0).and_then(|()| file.write_all(inode.as_bytes()));
    Ok(Announcement { path, file, watcher: None })
}

impl Announcement {
    /// Waits until the locked file has been removed.
    pub async fn removed(&mut self) -> notify::Result<()> {
        let (sender, mut changes) = watch::channel(());
        let watcher = self.watcher.insert(notify::recommended_watcher(move |_| sender.send_replace(()))?);
        let file_exists = || self.file.metadata().map(|stat| stat.nlink() > 0);
        if let Err(cause) = watcher.watch(&self.path, RecursiveMode::NonRecursive)
            && file_exists()?
        {
            return Err(cause);
        }
        while file_exists()? {
            changes.changed().await.map_err(io::Error::other)?;
        }
        Ok(())
    }
}

/// Whether the socket has a daemon, even one that is an orphan.
pub fn is_alive(socket: &Path) -> bool {
    lock_holder(socket).is_some()
}

pub fn is_running(socket: &Path) -> bool {
    is_alive(socket) && !is_orphaned(socket)
}

pub fn pid(socket: &Path) -> Option<i32> {
    Some(lock_holder(socket)?.pid?.as_raw_nonzero().get())
}

/// Sends SIGTERM to an orphan, and returns whether there was one.
pub fn stop_orphan(socket: &Path) -> bool {
    match lock_holder(socket) {
        Some(holder) if is_orphaned(socket) => {
            terminate(holder);
            true
        }
        _ => false,
    }
}

fn is_orphaned(socket: &Path) -> bool {
    fs::read_to_string(companion_file(socket, EXTENSION))
        .is_ok_and(|announced| !announced.is_empty() && announced != inode(socket))
}

fn inode(socket: &Path) -> String {
    fs::metadata(socket).map(|stat| stat.ino().to_string()).unwrap_or_default()
}

struct LockHolder {
    /// `None` if the process is in another pid namespace.
    pid: Option<Pid>,
}

fn lock_holder(socket: &Path) -> Option<LockHolder> {
    let file = File::open(companion_file(socket, EXTENSION)).ok()?;
    let lock = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??;
    Some(LockHolder { pid: lock.pid })
}

fn terminate(holder: LockHolder) {
    if let Some(pid) = holder.pid {
        let _ = kill_process(pid, Signal::TERM);
        // A suspended process handles SIGTERM only after it continues.
        let _ = kill_process(pid, Signal::CONT);
    }
}

//! Tells whether a daemon is running without connecting, which would make a service manager start one.
//!
//! The daemon holds a lock on a file beside its socket, and writes the socket's inode there. One
//! whose socket has been removed or replaced is an orphan: it runs, and no one can reach it. If that
//! file goes too, no one could even dismiss it, so it has to notice by itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use tokio::sync::watch;

use super::socket::{beside, open_private};

const EXTENSION: &str = "alive";

/// This process is the socket's daemon for as long as it keeps this.
pub struct Announcement {
    path: PathBuf,
    file: File,
    /// On macOS it has the file open too. A process loses its lock when it closes any descriptor
    /// of the file, so the watcher must live as long as the lock.
    watcher: Option<RecommendedWatcher>,
}

/// First waits for the previous daemon to end its servers, so that none runs twice.
pub fn announce(socket: &Path) -> io::Result<Announcement> {
    let inode = inode(socket);
    if let Some(previous) = holder(socket) {
        dismiss(previous);
    }
    let path = beside(socket, EXTENSION);
    let mut file = open_private(&path)?;
    fcntl_lock(&file, FlockOperation::LockExclusive)?;
    // If the disk is full, the daemon is hard to see and still works.
    let _ = file.set_len(0).and_then(|()| file.write_all(inode.as_bytes()));
    Ok(Announcement { path, file, watcher: None })
}

impl Announcement {
    /// Returns once its file has been removed.
    pub async fn erased(&mut self) -> notify::Result<()> {
        let (touch, mut touches) = watch::channel(());
        let watcher = self.watcher.insert(notify::recommended_watcher(move |_| touch.send_replace(()))?);
        let is_there = || self.file.metadata().map(|stat| stat.nlink() > 0);
        if let Err(cause) = watcher.watch(&self.path, RecursiveMode::NonRecursive)
            && is_there()?
        {
            return Err(cause);
        }
        while is_there()? {
            touches.changed().await.map_err(io::Error::other)?;
        }
        Ok(())
    }
}

/// Whether the socket has a daemon, even one that is an orphan.
pub fn is_alive(socket: &Path) -> bool {
    holder(socket).is_some()
}

pub fn is_running(socket: &Path) -> bool {
    is_alive(socket) && !is_orphaned(socket)
}

pub fn pid(socket: &Path) -> Option<i32> {
    Some(holder(socket)??.as_raw_nonzero().get())
}

/// Tells an orphan to stop, and says whether there was one.
pub fn dismiss_orphan(socket: &Path) -> bool {
    holder(socket).filter(|_| is_orphaned(socket)).map(dismiss).is_some()
}

fn is_orphaned(socket: &Path) -> bool {
    fs::read_to_string(beside(socket, EXTENSION))
        .is_ok_and(|announced| !announced.is_empty() && announced != inode(socket))
}

fn inode(socket: &Path) -> String {
    fs::metadata(socket).map(|stat| stat.ino().to_string()).unwrap_or_default()
}

/// `Some(None)` for a holder in another pid namespace.
fn holder(socket: &Path) -> Option<Option<Pid>> {
    let file = File::open(beside(socket, EXTENSION)).ok()?;
    Some(fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??.pid)
}

fn dismiss(pid: Option<Pid>) {
    for (pid, signal) in pid.into_iter().flat_map(|pid| [(pid, Signal::TERM), (pid, Signal::CONT)]) {
        let _ = kill_process(pid, signal);
    }
}

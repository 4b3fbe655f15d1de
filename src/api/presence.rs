//! Tells whether a daemon is running without connecting, which would make a service manager start one.
//!
//! The daemon holds a lock on a file beside its socket, and writes the socket's inode there. One
//! whose socket has been removed or replaced is an orphan: it runs, and no one can reach it. If that
//! file goes too, no one could even dismiss it, so it has to notice by itself.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use notify::{RecursiveMode, Watcher};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use tokio::sync::watch;

use super::socket::{beside, open_private};

const EXTENSION: &str = "alive";

/// Makes this process the socket's daemon for as long as the result is kept. It first waits for the
/// one before to end its servers, so that none runs twice.
pub fn announce(socket: &Path) -> io::Result<File> {
    let inode = inode(socket);
    holder(socket).into_iter().for_each(dismiss);
    let mut file = open_private(&beside(socket, EXTENSION))?;
    fcntl_lock(&file, FlockOperation::LockExclusive)?;
    // If the disk is full, the daemon is hard to see and still works.
    let _ = file.set_len(0).and_then(|()| file.write_all(inode.as_bytes()));
    Ok(file)
}

/// Returns once the file that `announce` gave has been removed.
pub async fn erased(socket: &Path, announcement: &File) -> notify::Result<()> {
    let (touch, mut touches) = watch::channel(());
    let mut watcher = notify::recommended_watcher(move |_| touch.send_replace(()))?;
    let is_there = || announcement.metadata().map(|stat| stat.nlink() > 0);
    if let Err(cause) = watcher.watch(&beside(socket, EXTENSION), RecursiveMode::NonRecursive)
        && is_there()?
    {
        return Err(cause);
    }
    while is_there()? {
        touches.changed().await.map_err(io::Error::other)?;
    }
    Ok(())
}

pub fn is_running(socket: &Path) -> bool {
    holder(socket).is_some() && !is_orphaned(socket)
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

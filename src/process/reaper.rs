//! A small shell that ends this process's child groups if this process is killed.
//!
//! The shell acts as soon as its pipe closes, on both Linux and macOS. The alternative, a list on disk for
//! the next daemon, would leave servers running until then, and could name pids that have been reused.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Stdio};
use std::sync::Mutex;

use tokio::process::{Child, Command};

use super::ProcessSpec;
use crate::lock::lock;

pub struct Reaper {
    groups: BTreeSet<u32>,
    shell: Option<std::process::Child>,
}

static REAPER: Mutex<Reaper> = Mutex::new(Reaper { groups: BTreeSet::new(), shell: None });

/// Call this before an exec, so that the new program does not inherit the shell as a child.
pub fn dismiss_reaper() {
    let shell = lock(&REAPER).shell.take();
    if let Some(mut shell) = shell {
        let _ = shell.wait();
    }
}

impl Reaper {
    /// Starts the command as the leader of a new process group. Do not use the command again afterwards.
    ///
    /// The child registers itself with the shell before its program starts. If this process registered it
    /// afterwards, this process could be killed in between.
    pub fn spawn(command: &mut Command) -> io::Result<Child> {
        let mut reaper = lock(&REAPER);
        match reaper.pipe().map(AsRawFd::as_raw_fd) {
            Ok(pipe) => {
                let register = move || {
                    let mut line = [b' '; 16];
                    write!(&mut line[..], "+{}", std::process::id())?;
                    line[15] = b'\n';
                    // SAFETY: the lock keeps the pipe open until the child has its copy.
                    let _ = rustix::io::write(unsafe { BorrowedFd::borrow_raw(pipe) }, &line);
                    Ok(())
                };
                // SAFETY: it makes two system calls, and neither allocates nor locks.
                unsafe { command.pre_exec(register) };
            }
            Err(cause) => tracing::warn!("servers may outlive a killed daemon: /bin/sh: {cause}"),
        }
        let child = command.process_group(0).spawn();
        reaper.groups.extend(child.iter().filter_map(Child::id));
        reaper.send();
        child
    }

    pub fn forget(group: u32) {
        let mut reaper = lock(&REAPER);
        reaper.groups.remove(&group);
        reaper.send();
    }

    fn send(&mut self) {
        let line: String = self.groups.iter().map(|pid| format!("{pid} ")).chain(["\n".into()]).collect();
        let _ = self.pipe().and_then(|mut pipe| pipe.write_all(line.as_bytes()));
    }

    fn pipe(&mut self) -> io::Result<&ChildStdin> {
        self.shell.take_if(|shell| !matches!(shell.try_wait(), Ok(None)));
        let shell = match &mut self.shell {
            Some(shell) => shell,
            vacant => vacant.insert(
                ProcessSpec::inheriting_env("/bin/sh")
                    .args(["-c", include_str!("reaper.sh")])
                    .dir("/")
                    .to_command()
                    .process_group(0)
                    .stdin(Stdio::piped())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()?,
            ),
        };
        Ok(shell.stdin.as_ref().expect("piped above"))
    }
}

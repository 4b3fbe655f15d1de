//! Children and their process groups. No group outlives its leader, its `Group`, or this process.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Kind, Result};

/// How long a child whose stdin has closed gets to leave by itself.
const EOF_GRACE: Duration = Duration::from_millis(300);
/// How long a group gets between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_millis(1500);

/// Searched when a caller has no PATH.
pub const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// The file that `command` means to a child with this PATH and directory, if its interpreter is there too.
pub fn find_runnable(command: &str, path: Option<&str>, dir: &Path) -> Result<PathBuf> {
    let program = find_program(command, path, dir)?;
    check_interpreter(&program, path, dir).map(|()| program)
}

fn find_program(command: &str, path: Option<&str>, dir: &Path) -> Result<PathBuf> {
    let path = path.unwrap_or(DEFAULT_PATH);
    let find = |command: &str| which::which_in(command, Some(path), dir);
    let missing = |message: String| Error::new(Kind::MissingProgram, message);
    find(command).map_err(|_| match command.split_once(' ') {
        Some((first, _)) if find(first).is_ok() => missing(format!("cannot find the program {command:?}"))
            .hint("\"command\" is the program alone; put the rest in \"args\""),
        _ if command.contains('/') => {
            missing(format!("{} is not an executable file", dir.join(command).display()))
                .hint("correct the command, or `chmod +x` the file")
        }
        _ => missing(format!("cannot find {command} on the PATH {path}"))
            .hint(format!("install {command}, or write its full path")),
    })
}

/// Fails if the program is a script whose `#!` line names something that cannot be found.
fn check_interpreter(program: &Path, path: Option<&str>, dir: &Path) -> Result<()> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(program).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| Some(rest.split_once('\n')?.0)).unwrap_or_default();
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [env, interpreter] if env.ends_with("/env") && !interpreter.starts_with('-') => {
            find_program(interpreter, path, dir).map(drop)
        }
        [interpreter, ..] => find_program(interpreter, path, dir).map(drop),
        [] => Ok(()),
    }
    .map_err(|error| error.about(format!("the interpreter of {}", program.display())))
}

pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// A child that leads a process group of its own. Dropping it ends the group in the background.
pub struct Group {
    pid: u32,
    stop: CancellationToken,
    phase: watch::Receiver<Phase>,
    _stop_on_drop: DropGuard,
}

#[derive(Clone, Copy, Default)]
struct Phase {
    exit: Option<ExitStatus>,
    gone: bool,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Pipes)> {
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pid = child.id().expect("a child that was not awaited has a pid");
        let pipes = Pipes {
            stdin: child.stdin.take().expect("piped above"),
            stdout: child.stdout.take().expect("piped above"),
            stderr: child.stderr.take().expect("piped above"),
        };
        Reaper::update(|groups| groups.insert(pid));
        let stop = CancellationToken::new();
        let (report, phase) = watch::channel(Phase::default());
        tokio::spawn(supervise(child, pid, stop.clone(), report));
        Ok((Self { pid, _stop_on_drop: stop.clone().drop_guard(), stop, phase }, pipes))
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the leader to exit.
    pub async fn exited(&self) -> Option<ExitStatus> {
        self.phase.clone().wait_for(|phase| phase.exit.is_some()).await.ok()?.exit
    }

    /// Ends the whole group, politely at first. Close the child's stdin before this.
    pub async fn end(&self) {
        self.stop.cancel();
        let _ = self.phase.clone().wait_for(|phase| phase.gone).await;
    }
}

async fn supervise(mut child: Child, pid: u32, stop: CancellationToken, report: watch::Sender<Phase>) {
    let Some(group) = i32::try_from(pid).ok().and_then(Pid::from_raw) else { return };
    let asked_to_stop = async {
        stop.cancelled().await;
        sleep(EOF_GRACE).await;
    };
    tokio::select! {
        exit = child.wait() => report.send_modify(|phase| phase.exit = exit.ok()),
        () = asked_to_stop => {}
    }
    let _ = kill_process_group(group, Signal::TERM);
    let emptied = async {
        let _ = child.wait().await;
        // Grandchildren are not ours to wait for, so the only way to see them go is to look.
        while test_kill_process_group(group).is_ok() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(TERM_GRACE, emptied).await.is_err() {
        let _ = kill_process_group(group, Signal::KILL);
    }
    let exit = child.wait().await.ok();
    Reaper::update(|groups| groups.remove(&pid));
    report.send_replace(Phase { exit, gone: true });
}

/// A shell that ends the groups which this process leaves behind when it is killed.
///
/// It acts the moment its pipe closes, on Linux and macOS alike. A list on disk for the next
/// daemon would leave servers running until then, and name pids that may have been reused.
struct Reaper {
    groups: BTreeSet<u32>,
    shell: Option<std::process::Child>,
}

impl Reaper {
    fn update(change: impl FnOnce(&mut BTreeSet<u32>) -> bool) {
        static REAPER: Mutex<Reaper> = Mutex::new(Reaper { groups: BTreeSet::new(), shell: None });
        let mut reaper = REAPER.lock().expect("not poisoned");
        change(&mut reaper.groups);
        if let Err(cause) = reaper.send() {
            tracing::warn!("servers may outlive a killed daemon: /bin/sh: {cause}");
        }
    }

    fn send(&mut self) -> io::Result<()> {
        self.shell.take_if(|shell| !matches!(shell.try_wait(), Ok(None)));
        let shell = match &mut self.shell {
            Some(shell) => shell,
            vacant => vacant.insert(
                std::process::Command::new("/bin/sh")
                    .args(["-c", include_str!("reaper.sh")])
                    .current_dir("/")
                    .process_group(0)
                    .stdin(Stdio::piped())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()?,
            ),
        };
        let line: String = self.groups.iter().map(|pid| format!("{pid} ")).chain(["\n".into()]).collect();
        shell.stdin.as_ref().expect("piped above").write_all(line.as_bytes())
    }
}

/// Each process's parent and resident bytes, as `ps` reports them on Linux and macOS alike.
pub struct Table(Vec<[u64; 3]>);

impl Table {
    pub fn read() -> Self {
        let listing =
            std::process::Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="]).output();
        let listing = listing.map(|output| output.stdout).unwrap_or_default();
        let row =
            |line: &str| line.split_whitespace().flat_map(str::parse).collect::<Vec<u64>>().try_into().ok();
        Self(String::from_utf8_lossy(&listing).lines().filter_map(row).collect())
    }

    /// The memory of the process and all its descendants. Pages that they share count for each.
    pub fn memory_under(&self, pid: u32) -> Option<u64> {
        let [_, _, kib] = self.0.iter().find(|[own, ..]| *own == u64::from(pid))?;
        let children = self.0.iter().filter(|[own, parent, _]| *parent == u64::from(pid) && own != parent);
        Some(kib * 1024 + children.filter_map(|[child, ..]| self.memory_under(*child as u32)).sum::<u64>())
    }
}

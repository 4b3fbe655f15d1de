//! Ends a child that shares this process's group, with all that it has started.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;

use super::Table;

/// How long the child gets between the signal and SIGKILL.
const GRACE: Duration = Duration::from_millis(1500);

pub async fn end_tree(child: &mut Child, signal: Signal) {
    let Some(root) = child.id() else { return };
    let send = |pids: &[u32], signal| {
        pids.iter()
            .filter_map(|pid| Pid::from_raw(*pid as i32))
            .for_each(|pid| _ = kill_process(pid, signal));
    };
    let family = Table::read().family(&[root]);
    send(&family, signal);
    let _ = tokio::time::timeout(GRACE, child.wait()).await;
    let table = Table::read();
    let left: Vec<_> = family.into_iter().filter(|pid| table.has(*pid) || child.id() == Some(*pid)).collect();
    send(&table.family(&left), Signal::KILL);
    let _ = child.wait().await;
}

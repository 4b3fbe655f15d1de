//! Ends a child and all its descendants, when the child has no process group of its own.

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
    let with_descendants = Table::read().with_descendants(&[root]);
    send(&with_descendants, signal);
    let _ = tokio::time::timeout(GRACE, child.wait()).await;
    let table = Table::read();
    let left: Vec<_> =
        with_descendants.into_iter().filter(|pid| table.has(*pid) || child.id() == Some(*pid)).collect();
    send(&table.with_descendants(&left), Signal::KILL);
    let _ = child.wait().await;
}

//! A snapshot of the running processes, for finding descendants and adding up their memory.

use indexmap::IndexSet;

use super::ProcessSpec;

/// Each process's pid, its parent's pid and its resident KiB. They come from `ps`, which works on both Linux
/// and macOS.
pub struct Table(Vec<[u64; 3]>);

impl Table {
    pub fn read() -> Self {
        let ps = ProcessSpec::inheriting_env("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="]);
        let listing = ps.to_command().output();
        let listing = listing.map(|output| output.stdout).unwrap_or_default();
        let row =
            |line: &str| line.split_whitespace().flat_map(str::parse).collect::<Vec<u64>>().try_into().ok();
        Self(String::from_utf8_lossy(&listing).lines().filter_map(row).collect())
    }

    pub fn has(&self, pid: u32) -> bool {
        self.0.iter().any(|[own, ..]| *own == u64::from(pid))
    }

    /// These processes, and then all their descendants.
    pub fn with_descendants(&self, roots: &[u32]) -> Vec<u32> {
        let mut with_descendants = roots.iter().copied().collect::<IndexSet<_>>();
        let mut done = 0;
        while let Some(&pid) = with_descendants.get_index(done) {
            with_descendants.extend(
                self.0
                    .iter()
                    .filter(|[_, parent, _]| *parent == u64::from(pid))
                    .map(|[child, ..]| *child as u32),
            );
            done += 1;
        }
        with_descendants.into_iter().collect()
    }

    /// The resident bytes of the process and all its descendants. Shared pages are counted for each process.
    pub fn memory_under(&self, pid: u32) -> Option<u64> {
        let with_descendants = self.with_descendants(&[pid]);
        let rows = self.0.iter().filter(|[own, ..]| with_descendants.contains(&(*own as u32)));
        self.has(pid).then(|| rows.map(|[_, _, kib]| kib * 1024).sum())
    }
}

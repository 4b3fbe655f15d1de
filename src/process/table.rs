//! The processes that are running: their descendants and their memory.

use indexmap::IndexSet;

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

    pub fn has(&self, pid: u32) -> bool {
        self.0.iter().any(|[own, ..]| *own == u64::from(pid))
    }

    /// These processes, and then all their descendants.
    pub fn family(&self, roots: &[u32]) -> Vec<u32> {
        let mut family = roots.iter().copied().collect::<IndexSet<_>>();
        let mut done = 0;
        while let Some(&pid) = family.get_index(done) {
            family.extend(
                self.0
                    .iter()
                    .filter(|[_, parent, _]| *parent == u64::from(pid))
                    .map(|[child, ..]| *child as u32),
            );
            done += 1;
        }
        family.into_iter().collect()
    }

    /// The memory of the process and all its descendants. Pages that they share count for each.
    pub fn memory_under(&self, pid: u32) -> Option<u64> {
        let family = self.family(&[pid]);
        let rows = self.0.iter().filter(|[own, ..]| family.contains(&(*own as u32)));
        self.has(pid).then(|| rows.map(|[_, _, kib]| kib * 1024).sum())
    }
}

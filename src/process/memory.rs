//! How much memory a process and its descendants take.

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

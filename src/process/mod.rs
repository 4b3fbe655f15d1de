//! Child processes: finding, running, weighing and ending them.
//!
//! No process group outlives its leader, its `Group`, or this process.

mod capture;
mod group;
mod lookup;
mod prompt_command;
mod reaper;
mod table;
mod tree;
mod values;

pub use capture::{Captured, capture};
pub use group::Group;
pub use lookup::{DEFAULT_PATH, find_runnable};
pub use prompt_command::PromptCommand;
pub use reaper::dismiss_reaper;
pub use table::Table;
pub use tree::end_tree;

/// Once glibc has freed a large block, it takes later ones from its heap, where they may stay for good.
pub fn give_large_blocks_back() {
    // SAFETY: this only sets a number in the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 1 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Each instance takes several descriptors, and macOS starts a process with room for 256.
pub fn make_room_for_children() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(WANTED).min(WANTED)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

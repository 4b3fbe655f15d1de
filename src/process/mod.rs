//! Child processes: describing, finding, running, measuring and ending them.
//!
//! Every child is started from a `ProcessSpec`. No process group outlives its leader, its `Group`,
//! or this process.

mod capture;
mod find;
mod group;
mod prompt_command;
mod reaper;
mod secret_lookup;
mod spec;
mod table;
mod tree;

pub use capture::{Captured, capture};
pub use find::{DEFAULT_PATH, find_runnable};
pub use group::Group;
pub use prompt_command::PromptCommand;
pub use reaper::dismiss_reaper;
pub use spec::ProcessSpec;
pub use table::Table;
pub use tree::end_tree;

/// Makes glibc return large blocks to the system. By default, once it has freed one, it takes later ones from
/// its heap, and may never release them.
pub fn release_large_blocks() {
    // SAFETY: this only sets a number in the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 1 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Raises the limit of open files. Each instance needs several, and macOS allows only 256 by default.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(WANTED).min(WANTED)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

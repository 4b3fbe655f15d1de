//! Child processes: describing, finding, running, measuring and ending them.
//!
//! Every child is started from a `ProcessSpec`. No process group outlives its leader, its `Group`,
//! or this process.

mod capture;
mod confine;
mod find;
mod group;
mod own_programs;
pub mod packages;
mod prompt_command;
mod reaper;
mod restrictions;
mod secret_lookup;
mod spec;
mod table;
mod tree;

pub use capture::{Captured, capture};
pub use confine::{Folders, confine};
pub use find::{DEFAULT_PATH, find_runnable};
pub use group::{Group, Pipes};
pub use own_programs::{optional_program, path_beside_this_binary, this_binary};
pub use packages::{Pin, Pinned};
pub use prompt_command::PromptCommand;
pub use reaper::dismiss_reaper;
pub use restrictions::{
    DESCRIPTORS_TO_SPAWN, Restrictions, check_free_descriptors, current_umask, lift_inherited_restrictions,
    raise_open_file_limit,
};
pub use spec::ProcessSpec;
pub use table::Table;
pub use tree::end_tree;

/// Makes glibc return large blocks to the system. By default, once it has freed one, it takes later ones from
/// its heap, and may never release them. It would also reserve 64 MiB for each thread.
pub fn release_large_blocks() {
    // SAFETY: this only sets a number in the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 1 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 2 << 20);
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 3);
    }
}

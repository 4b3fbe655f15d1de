//! Moves work off the daemon's main thread, which every caller shares.
//!
//! Use this for anything that can block, and for anything whose cost an input decides. The trip to another
//! thread costs more than a small call does, so work that is known to be small runs in place.

use std::future::pending;
use std::panic::resume_unwind;

/// Text up to this many bytes is handled in place.
pub const SMALL_INPUT: usize = 64 << 10;
/// After work on this many bytes, the memory that it freed is returned to the system.
const HUGE_INPUT: usize = 1 << 20;

/// Runs `work` on another thread. It runs to its end even if this future is dropped. If it panics, so does
/// this future.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(output) => output,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => pending().await,
    }
}

/// Like `run`, but runs `work` in place if it `is_quick`.
pub async fn run_unless<T: Send + 'static>(is_quick: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_quick { work() } else { run(work).await }
}

/// Like `run`, for work whose cost grows with an input of `size` bytes.
pub async fn run_if_large<T: Send + 'static>(size: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    run_unless(size <= SMALL_INPUT, releasing_memory(size, work)).await
}

/// Wraps work on an input of `size` bytes. Parsed JSON is many small blocks, which the allocator would keep.
pub fn releasing_memory<T>(size: usize, work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    move || {
        let output = work();
        if size >= HUGE_INPUT {
            // SAFETY: this only releases memory that is free.
            #[cfg(target_env = "gnu")]
            unsafe {
                nix::libc::malloc_trim(0);
            }
        }
        output
    }
}

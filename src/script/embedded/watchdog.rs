//! Enforces a script's limits on time and memory from outside the engine.
//!
//! The engine usually stops by itself. But it cannot be interrupted inside a native call, a promise can
//! swallow the interruption, and its allocator does not see what mcpx holds for the script. So a second thread
//! watches the whole process. If the engine does not stop, that thread reports the outcome and exits.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nix::libc;

use super::memory::limit_error;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::script::OnStuck;
use crate::script::run_state::RunState;

const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long the engine gets to stop by itself.
const GRACE: Duration = Duration::from_millis(100);
/// The process may grow by this much more than the script's limit, for the messages that are on their way.
const MEMORY_ALLOWANCE: usize = 64 << 20;

/// Dropping this says that the engine has stopped.
pub struct Watchdog(Arc<Mutex<Option<OnStuck>>>);

impl Watchdog {
    pub fn start(state: Arc<RunState>, memory_limit_mib: usize, on_stuck: OnStuck) -> Result<Self> {
        let on_stuck = Arc::new(Mutex::new(Some(on_stuck)));
        let watchdog = Self(on_stuck.clone());
        let max_memory =
            memory_limit_mib.saturating_mul(1 << 20).saturating_add(peak_memory() + MEMORY_ALLOWANCE);
        let watch = move || {
            while lock(&on_stuck).is_some() && !state.is_over() {
                thread::sleep(CHECK_INTERVAL);
                if peak_memory() > max_memory {
                    state.end(Err(limit_error(memory_limit_mib)));
                }
            }
            thread::sleep(GRACE);
            // The lock is held until the exit, so the script's thread cannot report the outcome too.
            let mut on_stuck = lock(&on_stuck);
            if let Some(report) = on_stuck.take() {
                state.close_output();
                std::process::exit(report(state.ending()).into());
            }
        };
        thread::Builder::new()
            .spawn(watch)
            .map_err(|cause| Error::failed(format!("cannot start a thread: {cause}")))?;
        Ok(watchdog)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        lock(&self.0).take();
    }
}

/// The most memory that this process has had, in bytes.
fn peak_memory() -> usize {
    // SAFETY: `rusage` is plain numbers, and the call only fills them in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    usage.ru_maxrss as usize * unit
}

//! Bounds how much of the log one server may fill, and so how much of the daemon's time.

use std::sync::Mutex;
use std::time::{Duration, Instant};

pub const LINES_A_SECOND: u32 = 500;

/// When the current second began, and how many lines it has seen.
#[derive(Default)]
pub struct Allowance(Mutex<Option<(Instant, u32)>>);

impl Allowance {
    /// Counts a line, and gives how many there have been this second.
    pub fn count(&self) -> u32 {
        let mut second = self.0.lock().expect("not poisoned");
        second.take_if(|(began, _)| began.elapsed() > Duration::from_secs(1));
        let (_, lines) = second.get_or_insert_with(|| (Instant::now(), 0));
        *lines += 1;
        *lines
    }
}

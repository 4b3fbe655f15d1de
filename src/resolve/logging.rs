//! Logs what a server says, and bounds how much of the log, and so of the daemon's time, it may take.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Definition;
use crate::config::choices::LogLevel;
use crate::display::clip;
use crate::lock::lock;

const LINES_A_SECOND: u32 = 500;
const MAX_LOGGED: usize = 2000;

/// When the current second began, and how many lines it has seen.
#[derive(Default)]
pub struct Allowance(Mutex<Option<(Instant, u32)>>);

impl Allowance {
    /// Counts a line, and gives how many there have been this second.
    fn count(&self) -> u32 {
        let mut second = lock(&self.0);
        second.take_if(|(began, _)| began.elapsed() > Duration::from_secs(1));
        let (_, lines) = second.get_or_insert_with(|| (Instant::now(), 0));
        *lines += 1;
        *lines
    }
}

impl Definition {
    /// Logs the server's own words, without its secrets, if their level is high enough.
    pub fn log(&self, level: LogLevel, stream: &str, words: &str) {
        if level < self.policy.log_level.unwrap_or(LogLevel::Info) || words.trim().is_empty() {
            return;
        }
        let lines = self.logged.count();
        if lines == LINES_A_SECOND + 1 {
            tracing::warn!(
                server = self.name,
                "{} writes more than {LINES_A_SECOND} lines a second; the rest are not logged",
                self.name
            );
        }
        if lines > LINES_A_SECOND {
            return;
        }
        let server = &self.name;
        let words = clip(&self.secrets.redact(words.trim_end()), MAX_LOGGED);
        if level >= LogLevel::Warning {
            tracing::warn!(server, stream, "{words}")
        } else {
            tracing::info!(server, stream, "{words}")
        }
    }
}

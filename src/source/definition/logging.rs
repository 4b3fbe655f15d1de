//! Logs a server's output. The rate is limited, so that one server cannot fill the log or slow the daemon.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Definition;
use crate::config::choices::LogLevel;
use crate::display::clip;
use crate::lock::lock;

const MAX_LINES_PER_SECOND: u32 = 500;
const MAX_LINE_LENGTH: usize = 2000;

/// When the current second began, and how many lines it has seen.
#[derive(Default)]
pub struct LineCounter(Mutex<Option<(Instant, u32)>>);

impl LineCounter {
    /// Counts a line, and returns the number of lines in the current second.
    fn count(&self) -> u32 {
        let mut second = lock(&self.0);
        second.take_if(|(began, _)| began.elapsed() > Duration::from_secs(1));
        let (_, lines) = second.get_or_insert_with(|| (Instant::now(), 0));
        *lines += 1;
        *lines
    }
}

impl Definition {
    /// Logs text from the server, without its secrets, if the level is high enough.
    pub fn log(&self, level: LogLevel, stream: &str, text: &str) {
        if level < self.pool_options.log_level.unwrap_or(LogLevel::Info) || text.trim().is_empty() {
            return;
        }
        let lines = self.logged_lines.count();
        if lines == MAX_LINES_PER_SECOND + 1 {
            tracing::warn!(
                server = self.name,
                "{} writes more than {MAX_LINES_PER_SECOND} lines a second; the rest are not logged",
                self.name
            );
        }
        if lines > MAX_LINES_PER_SECOND {
            return;
        }
        let server = &self.name;
        let text = clip(&self.secrets.redact(text.trim_end()), MAX_LINE_LENGTH);
        if level >= LogLevel::Warning {
            tracing::warn!(server, stream, "{text}")
        } else {
            tracing::info!(server, stream, "{text}")
        }
    }
}

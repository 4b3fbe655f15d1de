//! Delays the restarts of a server that keeps crashing.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Instance, ScopeKey};
use crate::error::{Error, Result};
use crate::source::Definition;

/// This many crashes in a row cause no delay.
const FREE_RESTARTS: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// A caller waits through a delay up to this long. A longer one is an error.
const MAX_SILENT_WAIT: Duration = Duration::from_secs(1);
/// Crashes that are further apart than this do not count as being in a row.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// Kept for each definition and scope key, so that crashes in one session do not delay another.
#[derive(Default)]
pub struct Backoff(HashMap<(String, Option<ScopeKey>), Crashes>);

struct Crashes {
    count: u32,
    last: Instant,
    cause: String,
}

fn subject(definition: &Definition, key: Option<&ScopeKey>) -> (String, Option<ScopeKey>) {
    (definition.fingerprint.clone(), key.filter(|key| !key.is_short_lived()).cloned())
}

impl Backoff {
    pub fn failed(&mut self, instance: &Instance, cause: &str) {
        self.0.retain(|_, crashes| crashes.last.elapsed() < FORGOTTEN_AFTER);
        let subject = subject(&instance.definition, instance.key().as_ref());
        let count = self.0.get(&subject).map_or(0, |crashes| crashes.count) + 1;
        self.0.insert(subject, Crashes { count, last: Instant::now(), cause: cause.to_owned() });
    }

    pub fn forget_failures(&mut self, definition: &Definition) {
        self.0.retain(|(fingerprint, _), _| *fingerprint != definition.fingerprint);
    }

    /// How long to wait before the next start, if at all. It fails if the wait would be too long.
    pub fn delay(&self, definition: &Definition, key: Option<&ScopeKey>) -> Result<Option<Duration>> {
        let crashes = if self.0.is_empty() { None } else { self.0.get(&subject(definition, key)) };
        let Some(Crashes { count, last, cause }) = crashes.filter(|crashes| crashes.count > FREE_RESTARTS)
        else {
            return Ok(None);
        };
        let delay = FIRST_DELAY.saturating_mul(1 << (count - FREE_RESTARTS - 1).min(16)).min(MAX_DELAY);
        match delay.checked_sub(last.elapsed()) {
            Some(left) if left > MAX_SILENT_WAIT => Err(Error::failed(format!(
                "it has died {count} times in a row, and is not started again for {}s; last: {cause}",
                left.as_secs() + 1
            ))
            .hint(format!(
                "`mcpx log {0}` has its last words, and `mcpx restart {0}` tries now",
                definition.name
            ))),
            left => Ok(left),
        }
    }
}

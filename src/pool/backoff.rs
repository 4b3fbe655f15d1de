//! Spaces out the starts of a server that keeps dying.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Instance, ScopeKey};
use crate::error::{Error, Result};
use crate::resolve::Definition;

/// This many deaths in a row cost no delay.
const FREE: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// A caller sits out a delay this short, and is told of a longer one.
const WORTH_WAITING: Duration = Duration::from_secs(1);
/// Deaths further apart than this are not in a row.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// By definition and key, so that one session's bad luck is not another's.
#[derive(Default)]
pub struct Backoff(HashMap<(String, Option<ScopeKey>), Streak>);

struct Streak {
    deaths: u32,
    last: Instant,
    cause: String,
}

fn subject(definition: &Definition, key: Option<&ScopeKey>) -> (String, Option<ScopeKey>) {
    (definition.fingerprint.clone(), key.filter(|key| !key.is_fleeting()).cloned())
}

impl Backoff {
    pub fn failed(&mut self, instance: &Instance, cause: &str) {
        self.0.retain(|_, streak| streak.last.elapsed() < FORGOTTEN_AFTER);
        let subject = subject(&instance.definition, instance.key().as_ref());
        let deaths = self.0.get(&subject).map_or(0, |streak| streak.deaths) + 1;
        self.0.insert(subject, Streak { deaths, last: Instant::now(), cause: cause.to_owned() });
    }

    pub fn forgive(&mut self, definition: &Definition) {
        self.0.retain(|(fingerprint, _), _| *fingerprint != definition.fingerprint);
    }

    /// How long to wait before a start, if at all; an error if that is too long to wait.
    pub fn delay(&self, definition: &Definition, key: Option<&ScopeKey>) -> Result<Option<Duration>> {
        let streak = if self.0.is_empty() { None } else { self.0.get(&subject(definition, key)) };
        let Some(Streak { deaths, last, cause }) = streak.filter(|streak| streak.deaths > FREE) else {
            return Ok(None);
        };
        let delay = FIRST_DELAY.saturating_mul(1 << (deaths - FREE - 1).min(16)).min(MAX_DELAY);
        match delay.checked_sub(last.elapsed()) {
            Some(left) if left > WORTH_WAITING => Err(Error::failed(format!(
                "it has died {deaths} times in a row, and is not started again for {}s; last: {cause}",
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

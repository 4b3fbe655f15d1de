//! Keeps what was built from a caller's files and variables, until one of them changes.
//!
//! Files are read off the main thread, one load at a time for each key. So a directory on a network mount that
//! has hung holds up only those who work in it, and takes only one thread.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::blocking;
use crate::config::{Env, Inputs, Snapshot};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::process;
use crate::turns::Turns;

const MAX_ENTRIES: usize = 32;
const LOAD_TIMEOUT: Duration = Duration::from_secs(20);

pub struct ConfigCache<K, V> {
    /// Most recently used first.
    entries: Mutex<Vec<Arc<Entry<K, V>>>>,
    loading: Turns<K>,
}

struct Entry<K, V> {
    key: K,
    /// The files and variables that `value` was read from.
    inputs: Snapshot,
    is_quick_to_check: bool,
    value: Arc<V>,
}

impl<K: PartialEq + Clone + Send + Sync + 'static, V: Send + Sync + 'static> ConfigCache<K, V> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { entries: Mutex::default(), loading: Turns::new() })
    }

    /// The result reflects every edit that was made before `since`.
    pub async fn get(
        self: &Arc<Self>,
        key: K,
        env: &Env,
        since: Instant,
        load: impl FnOnce(&Inputs, &K) -> Result<V> + Send + 'static,
    ) -> Result<Arc<V>> {
        let is_current =
            |entry: &Entry<K, V>| entry.is_quick_to_check && entry.inputs.was_current_since(since, env);
        // A request must not overtake those that are waiting for a load.
        if !self.loading.is_taken(&key)
            && let Some(value) = self.find(&key, is_current)
        {
            return Ok(value);
        }
        let find_or_load = async {
            let turn = self.loading.take(key.clone()).await;
            if let Some(value) = self.find(&key, is_current) {
                return Ok(value);
            }
            let cache = self.clone();
            let env = env.clone();
            // The thread keeps the turn, even if this request stops waiting for it.
            let (value, _turn) = blocking::run(move || {
                let current = cache.find(&key, |entry| entry.inputs.was_current_since(since, &env));
                (current.map_or_else(|| cache.load(key, &env, load), Ok), turn)
            })
            .await;
            value
        };
        Box::pin(tokio::time::timeout(LOAD_TIMEOUT, find_or_load)).await.map_err(|_| {
            Error::new(
                Kind::Timeout,
                format!("the config could not be read within {}s", LOAD_TIMEOUT.as_secs()),
            )
            .hint("check that this directory and your home are not on a mount that has hung")
        })?
    }

    /// `is_current` may wait for the disk, so it runs without the lock.
    fn find(&self, key: &K, is_current: impl Fn(&Entry<K, V>) -> bool) -> Option<Arc<V>> {
        let candidates: Vec<_> =
            lock(&self.entries).iter().filter(|entry| entry.key == *key).cloned().collect();
        let found = candidates.into_iter().find(|entry| is_current(entry))?;
        let mut entries = lock(&self.entries);
        if let Some(position) = entries.iter().position(|entry| Arc::ptr_eq(entry, &found)) {
            entries[..=position].rotate_right(1);
        }
        Some(found.value.clone())
    }

    fn load(&self, key: K, env: &Env, load: impl FnOnce(&Inputs, &K) -> Result<V>) -> Result<Arc<V>> {
        // Without descriptors, files would look broken and directories empty.
        process::check_free_descriptors(2)?;
        let inputs = Inputs::new(env);
        let value = Arc::new(load(&inputs, &key)?);
        let inputs = inputs.finish();
        let entry =
            Entry { key, is_quick_to_check: inputs.is_quick_to_check(), inputs, value: value.clone() };
        let mut entries = lock(&self.entries);
        entries.insert(0, Arc::new(entry));
        let oldest = (entries.len() > MAX_ENTRIES).then(|| entries.pop());
        drop(entries);
        drop(oldest);
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_load_that_hangs_does_not_hold_up_another_key() {
        let cache = ConfigCache::new();
        let env = Env::default();
        let (release, released) = std::sync::mpsc::channel();
        let hung = cache.get("hung", &env, Instant::now(), move |_, _| Ok(released.recv().unwrap()));
        let other = async {
            let value = cache.get("other", &env, Instant::now(), |_, _| Ok(1)).await;
            release.send(*value.unwrap() + 1).unwrap();
        };
        assert_eq!(*tokio::join!(biased; hung, other).0.unwrap(), 2);
    }
}

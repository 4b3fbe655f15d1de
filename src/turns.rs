//! Lets tasks with the same key take turns, in the order in which they ask.

use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::lock::lock;

/// Dropping it gives the turn to the next task.
pub type Turn = OwnedMutexGuard<()>;

/// Has an entry for each key whose turn someone holds or awaits.
pub struct Turns<K>(Mutex<Vec<(K, Weak<AsyncMutex<()>>)>>);

impl<K: PartialEq> Turns<K> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn is_taken(&self, key: &K) -> bool {
        lock(&self.0).iter().any(|(other, queue)| queue.strong_count() > 0 && other == key)
    }

    pub async fn take(&self, key: K) -> Turn {
        self.queue_for(key).lock_owned().await
    }

    fn queue_for(&self, key: K) -> Arc<AsyncMutex<()>> {
        let mut queues = lock(&self.0);
        queues.retain(|(_, queue)| queue.strong_count() > 0);
        let existing = queues.iter().find(|(other, _)| *other == key).and_then(|(_, queue)| queue.upgrade());
        existing.unwrap_or_else(|| {
            let queue = Arc::default();
            queues.push((key, Arc::downgrade(&queue)));
            queue
        })
    }
}

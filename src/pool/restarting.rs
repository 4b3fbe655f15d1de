//! Starts an instance again in the place of one that has ended, as when its watched files change.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::{Ending, Instance, Pool, ScopeKey};
use crate::blocking;
use crate::lock::lock;
use crate::source::{Definition, WatchedFiles};

/// A call looks at the files itself, so this only decides how soon a server restarts with no call.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn stamp(files: &WatchedFiles) -> u64 {
    let files = files.clone();
    blocking::run(move || files.stamp()).await
}

impl Pool {
    /// Retires the instances that are older than the server's watched files.
    pub async fn retire_changed(self: &Arc<Self>, definition: &Definition, files: &WatchedFiles) {
        // Whoever watches a server is editing it, so its last failures say nothing about its next start.
        self.forget_failures(definition);
        let mut instances = self.instances_of(definition);
        instances.retain(|instance| instance.is_ready());
        let now = stamp(files).await;
        for instance in instances.iter().filter(|instance| instance.files_stamp.get() != Some(&now)) {
            self.retire(instance, Ending::FilesChanged);
        }
    }

    /// Starts a successor for an instance that has ended, unless a waiting request has done so already.
    pub fn start_again(self: &Arc<Self>, old: &Instance) {
        let key = old.key();
        if self.closed.is_cancelled() || key.as_ref().is_some_and(ScopeKey::is_short_lived) {
            return;
        }
        self.update(&old.definition.fingerprint, |group| {
            let Some(index) = group.ledger.add_warm_slot(key.clone(), old.definition.pool_options.max) else {
                return;
            };
            let instance = Instance::start(self, index, key, &old.request);
            let before = lock(&old.usage);
            let mut usage = lock(&instance.usage);
            usage.owner.clone_from(&before.owner);
            usage.parent.clone_from(&before.parent);
            usage.last_wanted = before.last_wanted;
            group.instances.insert(index, instance.clone());
        });
    }
}

impl Instance {
    /// Retires the instance when its watched files change. It never returns.
    pub(super) async fn follow_files(&self, pool: &Arc<Pool>) -> Infallible {
        if let Some(files) = &self.definition.watched_files {
            while self.files_stamp.get() == Some(&stamp(files).await) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            pool.retire(self, Ending::FilesChanged);
        }
        std::future::pending().await
    }

    /// A server that changes its own watched files must not be restarted for ever.
    pub(super) fn is_still_wanted(&self) -> bool {
        lock(&self.usage).last_wanted.elapsed() < self.definition.pool_options.idle_timeout.limit()
    }
}

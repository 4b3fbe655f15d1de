//! The running instances, and leases on them.
//!
//! One definition has at most one instance: its successor starts only once it has wholly ended.
//! An instance with a lease is never ended for being idle.

mod catalogs;
mod instance;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::catalogs::Catalogs;
pub use self::instance::{Instance, Lease};
use crate::catalog::Catalog;
use crate::config::Env;
use crate::error::{Error, Kind, Result};
use crate::resolve::{Definition, Server, Servers, base_environment};

pub struct Pool {
    instances: Mutex<HashMap<String, Arc<Instance>>>,
    catalogs: Catalogs,
    closed: CancellationToken,
    /// When an instance last began, became ready or went.
    changed: watch::Sender<Instant>,
}

impl Pool {
    pub fn new(state: &Path) -> Arc<Self> {
        Arc::new(Self {
            instances: Mutex::default(),
            catalogs: Catalogs::new(state),
            closed: CancellationToken::new(),
            changed: watch::Sender::new(Instant::now()),
        })
    }

    fn table(&self) -> MutexGuard<'_, HashMap<String, Arc<Instance>>> {
        self.instances.lock().expect("not poisoned")
    }

    /// A lease on the server's instance. If there is none, it is started with `env` as its base,
    /// and goes on starting even if this future is dropped.
    pub async fn lease(self: &Arc<Self>, server: &Server, env: &Env) -> Result<Lease> {
        let definition = server.definition.as_ref().map_err(Error::clone)?;
        loop {
            if self.closed.is_cancelled() {
                return Err(Error::new(Kind::Stopping, "the daemon is stopping"));
            }
            let start = || Instance::start(self, server, definition, base_environment(env));
            let instance = self.table().entry(definition.fingerprint.clone()).or_insert_with(start).clone();
            match instance.lease(server).await? {
                Some(lease) => return Ok(lease),
                None => instance.gone().await,
            }
        }
    }

    /// The last catalog seen for this definition, by this daemon or an earlier one.
    pub fn catalog(&self, definition: &Definition) -> Option<Arc<Catalog>> {
        self.catalogs.get(definition)
    }

    /// Why it would not start, if it was tried a short while ago.
    pub fn recent_failure(&self, definition: &Definition) -> Option<Error> {
        self.catalogs.recent_failure(definition)
    }

    pub fn instance(&self, definition: &Definition) -> Option<Arc<Instance>> {
        self.table().get(&definition.fingerprint).cloned()
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        self.table().values().cloned().collect()
    }

    pub fn changes(&self) -> watch::Receiver<Instant> {
        self.changed.subscribe()
    }

    pub fn empty_since(&self) -> Option<Instant> {
        self.table().is_empty().then(|| *self.changed.borrow())
    }

    /// Retires the instances of entries that were edited or removed. One with no call in flight
    /// is gone on return, so that its successor finds its port or its lock free.
    pub async fn retire_outdated(&self, servers: &Servers) {
        let outdated: Vec<_> = self
            .table()
            .values()
            .filter(|instance| servers.has_dropped(&instance.file, &instance.edition))
            .cloned()
            .collect();
        join_all(outdated.iter().filter(|instance| instance.retire()).map(|instance| instance.end())).await;
    }

    /// Ends the instances that `picked` accepts, and waits until they are gone.
    pub async fn end(&self, picked: impl Fn(&Instance) -> bool) {
        let doomed: Vec<_> = self.instances().into_iter().filter(|instance| picked(instance)).collect();
        join_all(doomed.iter().map(|instance| instance.end())).await;
    }

    /// Ends every instance, and starts no more.
    pub async fn close(&self) {
        self.closed.cancel();
        self.end(|_| true).await;
    }
}

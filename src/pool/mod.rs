//! The running instances, and leases on them.
//!
//! A definition has at most `max` instances, and one for each scope key: a successor starts only
//! once the last has wholly ended. An instance is never shared across keys, never ended under a
//! call unless that is asked for, and never taken from a session. `ledger` decides, and the rest
//! carries its decisions out.

mod backoff;
mod catalogs;
mod instance;
mod key;
mod lease;
mod lease_request;
mod ledger;
mod life;
mod losses;
mod scratch;
mod sessions;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::join_all;
use tokio::sync::{broadcast, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::backoff::Backoff;
pub use self::catalogs::Catalogs;
pub use self::instance::{Ending, Instance};
pub use self::key::{ScopeKey, anonymous_session};
pub use self::lease::Lease;
pub use self::lease_request::LeaseRequest;
use self::ledger::{Effect, Index, Ledger, Ticket};
use self::losses::Losses;
use self::sessions::Sessions;
use crate::api::operations::Event;
use crate::auth::Vault;
use crate::lock::lock;
use crate::resolve::{Definition, Servers};
use crate::store::History;

/// Events that a slow listener may fall behind by, before it misses some.
const EVENT_BACKLOG: usize = 256;

pub struct Pool {
    pub catalogs: Catalogs,
    pub vault: Vault,
    history: Mutex<History>,
    state: PathBuf,
    /// By the fingerprint of their definition.
    families: Mutex<HashMap<String, Family>>,
    sessions: Mutex<Sessions>,
    losses: Mutex<Losses>,
    backoff: Mutex<Backoff>,
    numbers: AtomicU64,
    closed: CancellationToken,
    /// When an instance last began, became ready or went.
    changed: watch::Sender<Instant>,
    events: broadcast::Sender<Event>,
    list_changes: broadcast::Sender<ListChange>,
}

#[derive(Clone)]
pub struct ListChange {
    pub fingerprint: String,
    /// The one instance that it concerns, if not all of the definition's.
    pub key: Option<ScopeKey>,
    pub list: &'static str,
}

/// The instances of one definition, and those who wait for one.
#[derive(Default)]
struct Family {
    ledger: Ledger,
    instances: HashMap<Index, Arc<Instance>>,
    waiters: HashMap<Ticket, (LeaseRequest, oneshot::Sender<Arc<Instance>>)>,
}

impl Pool {
    pub fn new(state: &Path) -> Arc<Self> {
        Arc::new(Self {
            catalogs: Catalogs::new(state),
            vault: Vault::new(state),
            history: Mutex::new(History::new(state)),
            state: state.to_owned(),
            families: Mutex::default(),
            sessions: Mutex::default(),
            losses: Mutex::new(Losses::new(state)),
            backoff: Mutex::default(),
            numbers: AtomicU64::new(1),
            closed: CancellationToken::new(),
            changed: watch::Sender::new(Instant::now()),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            list_changes: broadcast::Sender::new(EVENT_BACKLOG),
        })
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    /// A number that this pool has not given before.
    pub fn number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// Changes one family, and then does whatever its ledger calls for.
    fn update<T>(self: &Arc<Self>, fingerprint: &str, change: impl FnOnce(&mut Family) -> T) -> T {
        let mut families = lock(&self.families);
        let family = families.entry(fingerprint.to_owned()).or_default();
        let outcome = change(family);
        for effect in family.ledger.settle() {
            match effect {
                Effect::Start(index, ticket) => {
                    let key = family.ledger.slot(index).and_then(|slot| slot.key.clone());
                    family
                        .instances
                        .insert(index, Instance::start(self, index, key, &family.waiters[&ticket].0));
                }
                Effect::Grant(index, ticket) => {
                    let (request, waiter) = family.waiters.remove(&ticket).expect("each claim has a waiter");
                    let instance = &family.instances[&index];
                    let key = family.ledger.slot(index).and_then(|slot| slot.key.as_ref());
                    instance.granted(self, key, &request);
                    let _ = waiter.send(instance.clone());
                }
                Effect::End(index) => family.instances[&index].stop(Ending::Unneeded),
            }
        }
        if family.ledger.is_empty() {
            families.remove(fingerprint);
        }
        outcome
    }

    fn update_all(self: &Arc<Self>, change: impl Fn(&mut Family)) {
        let fingerprints: Vec<_> = lock(&self.families).keys().cloned().collect();
        fingerprints.iter().for_each(|fingerprint| self.update(fingerprint, &change));
    }

    pub fn instances(&self, picked: impl Fn(&Instance) -> bool) -> Vec<Arc<Instance>> {
        lock(&self.families)
            .values()
            .flat_map(|family| family.instances.values())
            .filter(|instance| picked(instance))
            .cloned()
            .collect()
    }

    pub fn instances_of(&self, definition: &Definition) -> Vec<Arc<Instance>> {
        lock(&self.families)
            .get(&definition.fingerprint)
            .map(|family| family.instances.values().cloned().collect())
            .unwrap_or_default()
    }

    pub fn changes(&self) -> watch::Receiver<Instant> {
        self.changed.subscribe()
    }

    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    pub fn list_changes(&self) -> broadcast::Receiver<ListChange> {
        self.list_changes.subscribe()
    }

    pub fn empty_since(&self) -> Option<Instant> {
        lock(&self.families).is_empty().then(|| *self.changed.borrow())
    }

    /// Has the instance end once its calls have.
    fn retire(self: &Arc<Self>, instance: &Instance, why: Ending) {
        instance.expect(why);
        self.update_slot(instance, Ledger::retire);
    }

    /// Changes the instance's seat, unless it has gone and another has that index.
    fn update_slot(self: &Arc<Self>, instance: &Instance, change: impl FnOnce(&mut Ledger, Index)) {
        self.update(&instance.definition.fingerprint, |family| {
            if family.instances.get(&instance.index).is_some_and(|current| std::ptr::eq(&**current, instance))
            {
                change(&mut family.ledger, instance.index);
            }
        });
    }

    /// Retires the instances of entries that were edited or removed. One with no call in flight
    /// is gone on return, so that its successor finds its port or its lock free.
    pub async fn retire_outdated(self: &Arc<Self>, servers: &Servers) {
        let outdated = self.instances(|instance| servers.has_dropped(&instance.definition));
        outdated.iter().for_each(|instance| self.retire(instance, Ending::Edited));
        join_all(outdated.iter().filter(|instance| instance.is_stopping()).map(|instance| instance.gone()))
            .await;
    }

    /// Ends these instances now, and waits until they are gone.
    pub async fn end(self: &Arc<Self>, doomed: &[Arc<Instance>], why: Ending) {
        for instance in doomed {
            instance.stop(why.clone());
            self.update_slot(instance, Ledger::ending);
        }
        join_all(doomed.iter().map(|instance| instance.gone())).await;
    }

    /// Ends these instances for a caller, to whom that is then no loss. To anyone else it is.
    pub async fn end_for(self: &Arc<Self>, doomed: &[Arc<Instance>], is_asker: impl Fn(&str) -> bool) {
        doomed.iter().for_each(|instance| lock(&self.losses).waive(instance, &is_asker));
        self.end(doomed, Ending::Asked).await;
    }

    /// Lets the definition be started at once, however it has fared.
    pub fn forgive(&self, definition: &Definition) {
        lock(&self.backoff).forgive(definition);
        self.catalogs.forgive(definition);
    }

    /// Ends every instance, and starts no more.
    pub async fn close(self: &Arc<Self>) {
        self.closed.cancel();
        self.end(&self.instances(|_| true), Ending::DaemonStopped).await;
        self.vault.close().await;
        scratch::sweep(&self.state);
    }
}

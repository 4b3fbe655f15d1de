//! The running instances of servers, and the leases on them.
//!
//! A definition has at most `max` instances, and at most one for each scope key. A replacement starts only
//! after the old instance has ended. An instance is never shared across keys, and never taken from a session.
//! It is never ended during a call, unless someone asks for that.
//!
//! `ledger/` makes the decisions, and the other files carry them out.

mod backoff;
mod catalogs;
mod health;
mod instance;
mod key;
mod lease;
mod lease_request;
mod ledger;
mod lifecycle;
mod lost_states;
mod relisting;
mod restarting;
mod sessions;
mod templates;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tokio::sync::{OnceCell, broadcast, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::backoff::Backoff;
pub use self::catalogs::Catalogs;
pub use self::instance::{Ending, Instance};
pub use self::key::{ScopeKey, anonymous_session};
pub use self::lease::Lease;
pub use self::lease_request::LeaseRequest;
use self::ledger::{Effect, Index, Ledger, Ticket};
use self::lost_states::LostStates;
pub use self::relisting::RelistReason;
use self::sessions::Sessions;
use crate::api::operations::Event;
use crate::auth::Vault;
use crate::lock::lock;
use crate::resolve::Servers;
use crate::source::{Definition, SourceFactory};
use crate::store::{History, SessionRecords};

/// A slow listener misses events once it is this many behind.
const EVENT_BACKLOG: usize = 256;

pub struct Pool {
    sources: Box<dyn SourceFactory>,
    pub catalogs: Catalogs,
    pub vault: Vault,
    pub history: History,
    state: PathBuf,
    /// By the fingerprint of their definition.
    groups: Mutex<HashMap<String, InstanceGroup>>,
    sessions: Mutex<Sessions>,
    lost_states: Mutex<LostStates>,
    pub session_records: SessionRecords,
    has_loaded: OnceCell<()>,
    backoff: Mutex<Backoff>,
    numbers: AtomicU64,
    closed: CancellationToken,
    /// When an instance last started, became ready or ended.
    changed: watch::Sender<Instant>,
    events: broadcast::Sender<Event>,
    list_changes: broadcast::Sender<ListChange>,
}

#[derive(Clone)]
pub struct ListChange {
    pub fingerprint: String,
    /// The key of the instance whose list changed. `None` if the change applies to all of them.
    pub key: Option<ScopeKey>,
    pub list: &'static str,
}

/// The instances of one definition, and the requests that wait for one.
#[derive(Default)]
struct InstanceGroup {
    ledger: Ledger,
    instances: HashMap<Index, Arc<Instance>>,
    waiters: HashMap<Ticket, (LeaseRequest, oneshot::Sender<Arc<Instance>>)>,
}

impl Pool {
    pub fn new(state: &Path, sources: Box<dyn SourceFactory>) -> Arc<Self> {
        let session_records = SessionRecords::new(state);
        Arc::new(Self {
            sources,
            catalogs: Catalogs::new(state),
            vault: Vault::new(state),
            history: History::new(state),
            state: state.to_owned(),
            groups: Mutex::default(),
            sessions: Mutex::default(),
            lost_states: Mutex::new(LostStates::new(session_records.clone())),
            session_records,
            has_loaded: OnceCell::new(),
            backoff: Mutex::default(),
            numbers: AtomicU64::new(1),
            closed: CancellationToken::new(),
            changed: watch::Sender::new(Instant::now()),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            list_changes: broadcast::Sender::new(EVENT_BACKLOG),
        })
    }

    /// Reads which sessions lost their state with the previous daemon. Call this before any other use.
    pub async fn load(&self) {
        let load = async || {
            let records = self.session_records.all().await;
            lock(&self.lost_states).inherit(records);
        };
        self.has_loaded.get_or_init(load).await;
    }

    /// A number that this pool has not given before.
    pub fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// Changes one definition's group, and then carries out the effects that its ledger returns.
    fn update<T>(self: &Arc<Self>, fingerprint: &str, change: impl FnOnce(&mut InstanceGroup) -> T) -> T {
        let mut groups = lock(&self.groups);
        let group = groups.entry(fingerprint.to_owned()).or_default();
        let outcome = change(group);
        for effect in group.ledger.settle() {
            match effect {
                Effect::Start(index, ticket) => {
                    let key = group.ledger.slot(index).and_then(|slot| slot.key.clone());
                    group
                        .instances
                        .insert(index, Instance::start(self, index, key, &group.waiters[&ticket].0));
                }
                Effect::Grant(index, ticket) => {
                    let (request, waiter) = group.waiters.remove(&ticket).expect("each claim has a waiter");
                    let instance = &group.instances[&index];
                    let key = group.ledger.slot(index).and_then(|slot| slot.key.as_ref());
                    instance.granted(self, key, &request);
                    let _ = waiter.send(instance.clone());
                }
                Effect::End(index) => group.instances[&index].stop(Ending::Unneeded),
            }
        }
        if group.ledger.is_empty() {
            groups.remove(fingerprint);
        }
        outcome
    }

    fn update_all(self: &Arc<Self>, change: impl Fn(&mut InstanceGroup)) {
        let fingerprints: Vec<_> = lock(&self.groups).keys().cloned().collect();
        fingerprints.iter().for_each(|fingerprint| self.update(fingerprint, &change));
    }

    pub fn instances(&self, picked: impl Fn(&Instance) -> bool) -> Vec<Arc<Instance>> {
        lock(&self.groups)
            .values()
            .flat_map(|group| group.instances.values())
            .filter(|instance| picked(instance))
            .cloned()
            .collect()
    }

    pub fn instances_of(&self, definition: &Definition) -> Vec<Arc<Instance>> {
        lock(&self.groups)
            .get(&definition.fingerprint)
            .map(|group| group.instances.values().cloned().collect())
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
        lock(&self.groups).is_empty().then(|| *self.changed.borrow())
    }

    /// Makes the instance end when its current calls have finished.
    fn retire(self: &Arc<Self>, instance: &Instance, why: Ending) {
        instance.note_reason(why);
        self.update_slot(instance, Ledger::retire);
    }

    /// Changes the instance's slot in the ledger. It does nothing if the instance has ended and its index was
    /// reused.
    fn update_slot(self: &Arc<Self>, instance: &Instance, change: impl FnOnce(&mut Ledger, Index)) {
        self.update(&instance.definition.fingerprint, |group| {
            if group.instances.get(&instance.index).is_some_and(|current| std::ptr::eq(&**current, instance))
            {
                change(&mut group.ledger, instance.index);
            }
        });
    }

    /// Retires the instances of entries that were edited or removed. It waits for the idle ones to end, so
    /// that their replacements find their ports and lock files free.
    ///
    /// `servers` has every edit up to `as_of`. A later instance may come from a newer config, so it is spared.
    pub async fn retire_outdated(self: &Arc<Self>, servers: &Servers, as_of: std::time::Instant) {
        let outdated = self.instances(|instance| {
            instance.started_at.into_std() < as_of && servers.is_outdated(&instance.definition)
        });
        outdated.iter().for_each(|instance| self.retire(instance, Ending::Edited));
        join_all(outdated.iter().filter(|instance| instance.is_stopping()).map(|instance| instance.gone()))
            .await;
    }

    /// Ends these instances now, and waits until they are gone.
    pub async fn end(self: &Arc<Self>, instances: &[Arc<Instance>], why: Ending) {
        for instance in instances {
            instance.stop(why.clone());
            self.update_slot(instance, Ledger::ending);
        }
        join_all(instances.iter().map(|instance| instance.gone())).await;
    }

    /// Ends these instances at a caller's request. That caller gets no `state-lost` error, but other
    /// dependants do.
    pub async fn end_for(self: &Arc<Self>, instances: &[Arc<Instance>], is_requester: impl Fn(&str) -> bool) {
        instances
            .iter()
            .for_each(|instance| lock(&self.lost_states).remove_dependants(instance, &is_requester));
        self.end(instances, Ending::Asked).await;
    }

    /// Lets the definition be started at once, even if it has failed recently.
    pub fn forget_failures(&self, definition: &Definition) {
        lock(&self.backoff).forget_failures(definition);
        self.catalogs.forget_failures(definition);
    }

    /// Ends every instance, and starts no more.
    pub async fn close(self: &Arc<Self>) {
        self.closed.cancel();
        self.end(&self.instances(|_| true), Ending::DaemonStopped).await;
        self.vault.close().await;
        let state = self.state.clone();
        let sweep = crate::blocking::run(move || templates::sweep(&state));
        tokio::join!(sweep, self.catalogs.flush(), self.history.flush(), self.session_records.flush());
    }
}

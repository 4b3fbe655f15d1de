//! The state of one running copy of a server. `lifecycle.rs` starts and ends it.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::health::Health;
use super::ledger::Index;
use super::relisting::Relistings;
use super::{LeaseRequest, Pool, ScopeKey};
use crate::api::operations;
use crate::catalog::Catalog;
use crate::config::Span;
use crate::error::Error;
use crate::lock::lock;
use crate::source::Definition;
use crate::source::{Source, SourceInfo};

pub struct Instance {
    pub id: u64,
    pub definition: Arc<Definition>,
    pub started_at: Instant,
    /// The request that it was started for. A restart uses it again.
    pub(super) request: LeaseRequest,
    /// The stamp of its watched files from just before it started.
    pub(super) files_stamp: OnceLock<u64>,
    pub(super) index: Index,
    pub(super) state: watch::Sender<State>,
    pub(super) usage: Mutex<Usage>,
    /// Wakes the instance's task, so that it works out its idle deadline again.
    pub(super) usage_changed: Notify,
    pub(super) calls: TaskTracker,
    /// Requests wait for the start in this queue, so that they go on in the order in which they arrived.
    start_queue: tokio::sync::Mutex<()>,
    pub(super) health: Health,
    /// Locked while the instance is being listed again.
    pub(super) relistings: tokio::sync::Mutex<Relistings>,
    /// The values of `{{port}}` and `{{index}}`, which no other instance may have.
    pub(super) port: OnceLock<u16>,
    pub(super) number: OnceLock<usize>,
    pub(super) stopping: CancellationToken,
    ending: OnceLock<Ending>,
}

#[derive(Clone)]
pub(super) enum State {
    Starting,
    Ready(Arc<dyn Source>, Arc<Catalog>),
    Ending,
    /// It has ended. If it failed to start, this holds the error.
    Gone(Option<Error>),
}

pub(super) struct Usage {
    pub key: Option<ScopeKey>,
    /// The session that last used it.
    pub owner: Option<String>,
    /// If its session is a subagent, the parent's session.
    pub parent: Option<String>,
    /// The namespace under which it was last used.
    pub namespace: String,
    /// The sessions and processes that must get a `state-lost` error if it ends.
    pub dependants: HashSet<String>,
    /// The sessions that may have left state in it, though it is shared. They get a note if it ends.
    pub sharers: HashSet<String>,
    pub calls: u64,
    /// How many of those calls have ended, and their time in all.
    pub ended_calls: (u32, Duration),
    pub last_used: Instant,
    /// When a caller last asked for it, or for an instance that it has replaced.
    pub last_wanted: Instant,
    pub idle_timeout: Span,
}

/// Why an instance ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// Its call, command or process has finished, or another instance needs its slot.
    Unneeded,
    Asked,
    Idle,
    Edited,
    FilesChanged,
    DaemonStopped,
    Crashed,
    Unresponsive,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unneeded => "no longer needed",
            Self::Asked => "stopped on request",
            Self::Idle => "idle",
            Self::Edited => "its entry changed",
            Self::FilesChanged => "its files changed",
            Self::DaemonStopped => "the daemon stopped",
            Self::Crashed => "it exited or dropped the connection",
            Self::Unresponsive => "it stopped answering",
        })
    }
}

impl Instance {
    pub(super) fn start(
        pool: &Arc<Pool>,
        index: Index,
        key: Option<ScopeKey>,
        request: &LeaseRequest,
    ) -> Arc<Self> {
        let idle_timeout = request.definition.pool_options.idle_timeout;
        let instance = Arc::new(Self {
            id: pool.next_number(),
            definition: request.definition.clone(),
            request: LeaseRequest { tracer: None, ..request.clone() },
            files_stamp: OnceLock::new(),
            started_at: Instant::now(),
            index,
            state: watch::Sender::new(State::Starting),
            usage: Mutex::new(Usage {
                key,
                owner: None,
                parent: None,
                namespace: request.namespace.clone(),
                dependants: HashSet::new(),
                sharers: HashSet::new(),
                calls: 0,
                ended_calls: Default::default(),
                last_used: Instant::now(),
                last_wanted: Instant::now(),
                idle_timeout,
            }),
            usage_changed: Notify::new(),
            calls: TaskTracker::new(),
            start_queue: Default::default(),
            health: Health::default(),
            relistings: Default::default(),
            port: OnceLock::new(),
            number: OnceLock::new(),
            stopping: pool.closed.child_token(),
            ending: OnceLock::new(),
        });
        tokio::spawn(instance.clone().run(pool.clone(), request.clone()));
        instance
    }

    /// Notes that a lease on it was granted. `key` is the slot's key, which a spare has only just been given.
    pub(super) fn granted(&self, pool: &Pool, key: Option<&ScopeKey>, request: &LeaseRequest) {
        let mut usage = lock(&self.usage);
        usage.last_wanted = Instant::now();
        let key = key.cloned();
        let idle_timeout = request.definition.pool_options.idle_timeout;
        if key.as_ref() == Some(&request.key) {
            if (&usage.key, usage.idle_timeout) != (&key, idle_timeout) {
                self.usage_changed.notify_one();
                pool.changed.send_replace(Instant::now());
            }
            (usage.key, usage.idle_timeout, usage.owner) = (key, idle_timeout, Some(request.session.clone()));
            usage.namespace.clone_from(&request.namespace);
            if matches!(&request.key, ScopeKey::Session(id) if *id == request.session) {
                usage.parent = request.caller.parent_session().or(usage.parent.take());
            }
        }
    }

    pub fn key(&self) -> Option<ScopeKey> {
        lock(&self.usage).key.clone()
    }

    pub(super) fn belongs_to(&self, key: &ScopeKey) -> bool {
        lock(&self.usage).key.as_ref() == Some(key)
    }

    pub(super) fn idle_for(&self) -> Duration {
        if self.calls.is_empty() { lock(&self.usage).last_used.elapsed() } else { Duration::ZERO }
    }

    /// Notes why it is going to end, and returns the reason. The first reason is kept.
    pub(super) fn note_reason(&self, why: Ending) -> &Ending {
        self.ending.get_or_init(|| why)
    }

    pub(super) fn stop(&self, why: Ending) {
        self.note_reason(why);
        self.stopping.cancel();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Its catalog, with its own resources. `None` unless it is ready.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        if let State::Ready(_, catalog) = &*self.state.borrow() { Some(catalog.clone()) } else { None }
    }

    /// The first text on its stdout that was not a message.
    pub fn stray_output(&self) -> Option<String> {
        if let State::Ready(source, _) = &*self.state.borrow() { source.info().stray_output } else { None }
    }

    pub fn is_ready(&self) -> bool {
        matches!(*self.state.borrow(), State::Ready(..))
    }

    async fn wait_for_state(&self, wanted: impl Fn(&State) -> bool) -> State {
        self.state.subscribe().wait_for(wanted).await.expect("the sender is ours").clone()
    }

    pub(super) async fn wait_for_start(&self) -> State {
        let _place = self.start_queue.lock().await;
        self.wait_for_state(|state| !matches!(state, State::Starting)).await
    }

    /// Waits until a silent instance answers again or begins to end, and returns whether it answered.
    pub(super) async fn answers_before_it_ends(&self) -> bool {
        tokio::select! {
            biased;
            _ = self.wait_for_state(|state| !matches!(state, State::Ready(..))) => false,
            () = self.health.wait_until_answering() => true,
        }
    }

    pub(super) async fn gone(&self) {
        self.wait_for_state(|state| matches!(state, State::Gone(_))).await;
    }

    pub fn report(&self) -> operations::Instance {
        let (state, info) = match &*self.state.borrow() {
            State::Starting => ("starting", SourceInfo::default()),
            State::Ready(source, _) if self.health.is_unresponsive() => {
                (operations::UNRESPONSIVE, source.info())
            }
            State::Ready(source, _) => ("ready", source.info()),
            State::Ending | State::Gone(_) => ("ending", SourceInfo::default()),
        };
        let idle_ms = self.idle_for().as_millis() as u64;
        let usage = lock(&self.usage);
        let (ended_calls, their_time) = usage.ended_calls;
        let process_dir = self.definition.endpoint.server_process().map(|process| process.dir.clone());
        operations::Instance {
            id: self.id,
            directory: process_dir.or_else(|| self.definition.root.clone()),
            mean_ms: their_time.checked_div(ended_calls).map(operations::milliseconds),
            namespace: usage.namespace.clone(),
            server: self.definition.name.clone(),
            file: self.definition.file.clone(),
            scope: self.definition.pool_options.scope,
            key: usage.key.as_ref().map_or_else(|| "spare".into(), ScopeKey::to_string),
            owner: usage.owner.clone(),
            state: state.into(),
            pid: info.pid,
            protocol: info.protocol,
            age_ms: self.started_at.elapsed().as_millis() as u64,
            idle_ms,
            calls: usage.calls,
            memory_bytes: None,
            sandbox: self.definition.sandbox_summary(),
        }
    }
}

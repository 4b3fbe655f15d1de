//! Every operation, written once and with no transport in it.
//!
//! An operation reaches a tool only through the caller's view of it, so an excluded tool cannot be
//! called by any route. A server that is broken or slow never hides the others.

mod artifacts;
mod call;
mod control;
mod conversation;
mod diagnose;
mod discover;
mod exec;
mod explain;
mod harness;
mod history;
mod invocations;
mod leasing;
mod logins;
mod lookup;
mod offers;
mod questions;
mod resources;
mod sessions;
mod shapes;
mod tasks;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::invocations::Invocation;
use self::invocations::Invocations;
use crate::api::{Caller, Notice, Operation};
use crate::error::Result;
use crate::lock::lock;
use crate::pool::{Pool, anonymous_session};
use crate::resolve::{Own, Resolver, Servers};
use crate::store::{Shapes, Stats};

/// What a daemon keeps between requests.
pub struct Core {
    pub pool: Arc<Pool>,
    /// Cancelled when the daemon should stop, and when its servers have ended.
    pub stopping: CancellationToken,
    pub stopped: CancellationToken,
    pub resolver: Resolver,
    pub started: Instant,
    /// Whether a service manager handed over the socket.
    pub activated: bool,
    /// Whether this runs inside a command's own process, and so ends with it.
    is_stand_in: bool,
    state: PathBuf,
    socket: Option<PathBuf>,
    /// Where it serves TCP, or why it cannot, if it was told to.
    pub url: OnceLock<Result<String>>,
    waiting: conversation::Waiting,
    tasks: tasks::Tasks,
    invocations: Invocations,
    stats: Mutex<Stats>,
    shapes: Mutex<Shapes>,
}

impl Core {
    pub fn new(daemon: Caller, state: &Path, activated: bool, socket: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            pool: Pool::new(state),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            resolver: Resolver::new(daemon),
            started: Instant::now(),
            activated,
            is_stand_in: socket.is_none(),
            state: state.to_owned(),
            socket,
            url: OnceLock::new(),
            waiting: Default::default(),
            tasks: Default::default(),
            invocations: Invocations::default(),
            stats: Mutex::new(Stats::new(state)),
            shapes: Mutex::new(Shapes::new(state)),
        })
    }

    /// Whether a question or a task waits for someone to come back.
    pub fn is_expecting(&self) -> bool {
        !self.waiting.is_empty() || !self.tasks.is_empty()
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        lock(&self.stats)
    }
}

/// One request: who made it, and the ways to and from them while it runs.
#[derive(Clone)]
pub struct RequestContext {
    core: Arc<Core>,
    caller: Arc<Caller>,
    invocation: Arc<Invocation>,
    /// The id that the caller gave. With none, an invocation is a session of its own.
    session_id: String,
    own: Arc<Own>,
    /// When the request had been read. Its config is no older.
    asked: Instant,
    /// Cancelled when the caller goes away.
    cancel: CancellationToken,
    notices: mpsc::Sender<Notice>,
    /// Only the visit of a conversation can ask.
    askings: Option<mpsc::UnboundedSender<conversation::Asking>>,
}

pub trait Run: Operation + Send + 'static {
    fn run(self, ctx: &RequestContext) -> impl Future<Output = Result<Self::Reply>> + Send;
}

impl RequestContext {
    pub fn new(
        core: &Arc<Core>,
        mut caller: Arc<Caller>,
        asked: Instant,
        invocation: Arc<Invocation>,
        cancel: CancellationToken,
        notices: mpsc::Sender<Notice>,
    ) -> Self {
        let own = core.resolver.own_since(asked);
        if own.has_variables() {
            own.complete(&mut Arc::make_mut(&mut caller).env);
        }
        let session_id = caller.session().unwrap_or_else(|| anonymous_session(&invocation.id));
        Self {
            core: core.clone(),
            caller,
            invocation,
            session_id,
            own,
            asked,
            cancel,
            notices,
            askings: None,
        }
    }

    /// For the daemon's own purposes, with no one to tell and no one to cancel.
    pub fn unattended(core: &Arc<Core>) -> Self {
        let caller = core.resolver.stranger().into();
        let notices = mpsc::channel(1).0;
        Self::new(core, caller, Instant::now(), core.invocation(None), CancellationToken::new(), notices)
    }

    /// The caller's servers. Also tells the caller what is amiss in their config.
    async fn servers(&self) -> Result<Arc<Servers>> {
        let servers = self.core.resolver.servers_since(self.asked, &self.caller)?;
        self.core.pool.retire_outdated(&servers).await;
        for warning in
            servers.warnings.iter().chain(self.own.variables.as_ref().err().map(|error| &error.message))
        {
            self.warn(warning.clone()).await;
        }
        Ok(servers)
    }

    /// Whether two visits are of one session. Callers in no session count as one.
    fn is_same_party(&self, other: &Self) -> bool {
        let named = |ctx: &Self| Some(ctx.session()).filter(|id| !id.starts_with(crate::api::ANONYMOUS));
        named(self) == named(other)
    }

    async fn warn(&self, message: String) {
        let _ = self.notices.send(Notice::Warning { message }).await;
    }
}

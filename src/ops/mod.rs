//! The daemon's operations. Each is written once, and knows nothing of the transport that it came by.
//!
//! Every request to a server goes through `pipeline/`, so an excluded tool cannot be called by any route. A
//! server that is broken or slow never hides the others.

mod activity;
mod approvals;
mod artifacts;
mod call;
mod catalogs;
mod control;
mod diagnose;
mod discover;
mod exec;
mod explain;
mod harness;
mod history;
mod invocations;
mod leasing;
mod locks;
mod logins;
mod meaning;
mod offers;
mod parked_calls;
mod pipeline;
mod policy_check;
mod probe;
mod questions;
mod resources;
mod sessions;
mod stopping;
mod tasks;
mod tool_names;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::invocations::Invocation;
use self::invocations::Invocations;
use crate::api::{Caller, Notice, Operation};
use crate::config::credentials::Striker;
use crate::embedding::Embedders;
use crate::error::{Error, Result};
use crate::pool::{Pool, anonymous_session};
use crate::resolve::{DaemonSettings, Resolver, Server, Servers};
use crate::source::{SourceFactory, Tracer};
use crate::store::{CallStore, Shapes, Stats};
use crate::telemetry::Exporter;
use crate::turns::Turns;

/// What a daemon keeps between requests.
pub struct Core {
    pub pool: Arc<Pool>,
    /// `stopping` is cancelled when the daemon should stop, and `stopped` once its servers have ended.
    pub stopping: CancellationToken,
    pub stopped: CancellationToken,
    pub resolver: Resolver,
    pub started: Instant,
    /// Whether a service manager handed over the socket.
    pub activated: bool,
    /// Whether this runs inside a command's own process, as with `--no-daemon`, and ends with that command.
    is_in_process: bool,
    state: PathBuf,
    socket: Option<PathBuf>,
    /// The URL at which it serves TCP, or why it cannot. Unset without `daemon.listen`.
    pub url: OnceLock<Result<String>>,
    /// The same for iroh. Unset without `daemon.irohPeers`.
    pub iroh_url: Mutex<Option<Result<String>>>,
    parked_calls: parked_calls::ParkedCalls,
    /// The calls that wait for approval from outside their session.
    pub waiting_calls: approvals::WaitingCalls,
    grants: approvals::Grants,
    tasks: tasks::Tasks,
    invocations: Invocations,
    /// By server and session. See `PipelineJob::in_order`.
    turns: Turns<(String, String)>,
    stats: Stats,
    shapes: Shapes,
    embedders: Embedders,
    activity: activity::Activity,
    call_store: CallStore,
    exporter: Exporter,
    recordings: pipeline::Recordings,
    result_checks: probe::ResultChecks,
}

impl Core {
    pub fn new(
        daemon: Caller,
        state: &Path,
        sources: Box<dyn SourceFactory>,
        activated: bool,
        socket: Option<PathBuf>,
    ) -> Arc<Self> {
        Arc::new(Self {
            pool: Pool::new(state, sources),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
            resolver: Resolver::new(daemon),
            started: Instant::now(),
            activated,
            is_in_process: socket.is_none(),
            state: state.to_owned(),
            socket,
            url: OnceLock::new(),
            iroh_url: Mutex::default(),
            parked_calls: Default::default(),
            waiting_calls: Default::default(),
            grants: Default::default(),
            tasks: Default::default(),
            invocations: Invocations::default(),
            turns: Turns::new(),
            stats: Stats::new(state),
            shapes: Shapes::new(state),
            embedders: Embedders::new(state),
            activity: Default::default(),
            call_store: CallStore::new(state),
            exporter: Exporter::default(),
            recordings: Default::default(),
            result_checks: Default::default(),
        })
    }

    /// Whether a question is waiting for its answer, or a task to be collected.
    pub fn has_waiting_work(&self) -> bool {
        !self.parked_calls.is_empty() || !self.tasks.is_empty()
    }

    /// Ends the servers, and waits until everything has been saved.
    pub async fn shut_down(&self) {
        self.pool.close().await;
        tokio::join!(self.stats.flush(), self.shapes.flush(), self.embedders.flush(), self.exporter.flush());
    }
}

/// One request to the daemon: who made it, and the channels to that caller while it runs.
#[derive(Clone)]
pub struct RequestContext {
    core: Arc<Core>,
    caller: Arc<Caller>,
    invocation: Arc<Invocation>,
    /// The session id that the caller gave. Without one, each invocation is a session of its own.
    session_id: String,
    daemon_settings: Arc<DaemonSettings>,
    /// The process at the other end of the daemon's socket, by the kernel's word and not the caller's.
    peer_pid: Option<u32>,
    /// When the request arrived. It sees every edit of the config that was made before then.
    received_at: Instant,
    /// Cancelled when the caller goes away.
    cancel: CancellationToken,
    notices: mpsc::Sender<Notice>,
    /// Carries a server's questions to the caller. Only `run_with_questions` sets it.
    questions: Option<mpsc::UnboundedSender<parked_calls::PendingQuestions>>,
    nesting: pipeline::Nesting,
    /// An instance that takes this request's calls to its server, in place of the caller's usual one.
    own_lease: Option<Arc<crate::pool::Lease>>,
}

pub trait Run: Operation<Reply: Send + 'static> + Send + 'static {
    fn run(self, ctx: &RequestContext) -> impl Future<Output = Result<Self::Reply>> + Send;
}

impl RequestContext {
    pub async fn new(
        core: &Arc<Core>,
        mut caller: Arc<Caller>,
        received_at: Instant,
        invocation: Arc<Invocation>,
        cancel: CancellationToken,
        notices: mpsc::Sender<Notice>,
    ) -> Result<Self> {
        core.pool.load().await;
        let daemon_settings = core.resolver.daemon_settings_since(received_at).await?;
        if daemon_settings.has_variables() {
            daemon_settings.complete(&mut Arc::make_mut(&mut caller).env);
        }
        let session_id = caller.session().unwrap_or_else(|| anonymous_session(&invocation.id));
        Ok(Self {
            core: core.clone(),
            caller,
            invocation,
            session_id,
            daemon_settings,
            peer_pid: None,
            received_at,
            cancel,
            notices,
            questions: None,
            nesting: Default::default(),
            own_lease: None,
        })
    }

    pub fn with_peer_pid(self, peer_pid: Option<u32>) -> Self {
        Self { peer_pid, ..self }
    }

    /// A context for the daemon's own work. Its notices go nowhere, and nothing cancels it.
    pub async fn unattended(core: &Arc<Core>) -> Result<Self> {
        let caller = core.resolver.default_caller().into();
        let notices = mpsc::channel(1).0;
        Self::new(core, caller, Instant::now(), core.invocation(None), CancellationToken::new(), notices)
            .await
    }

    /// The caller's servers. This also sends the caller any warnings about its config.
    async fn servers(&self) -> Result<Arc<Servers>> {
        let servers = self.servers_without_warnings().await?;
        self.core.pool.retire_outdated(&servers, self.received_at).await;
        for warning in servers
            .warnings
            .iter()
            .chain(self.daemon_settings.variables.as_ref().err().map(|error| &error.message))
        {
            self.warn(warning.clone()).await;
        }
        Ok(servers)
    }

    async fn servers_without_warnings(&self) -> Result<Arc<Servers>> {
        self.unless_cancelled(self.core.resolver.servers_since(self.received_at, &self.caller)).await
    }

    /// The caller's session, by its current name.
    fn session(&self) -> String {
        self.core.pool.session_name(&self.session_id)
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Whether two requests come from the same session. All callers without a session count as the same one.
    fn is_same_session(&self, other: &Self) -> bool {
        self.named_session() == other.named_session()
    }

    /// `None` for a caller without a session.
    fn named_session(&self) -> Option<String> {
        Some(self.session()).filter(|id| !id.starts_with(crate::api::ANONYMOUS))
    }

    /// It knows the secrets of all the caller's servers, since a script may pass one server's secret to another.
    fn striker(&self, servers: &Servers) -> Striker {
        let definitions = servers.enabled().flat_map(|server| &server.definition);
        Striker::new(definitions.map(|definition| &definition.secrets), &self.caller.env)
    }

    /// `None` unless the caller has asked for a trace.
    fn tracer(&self, server: &Server) -> Option<Tracer> {
        let definition = server.definition.as_ref().ok().filter(|_| self.caller.trace)?;
        Some(Tracer::new(definition, &self.caller.env, self.notices.clone()))
    }

    async fn warn(&self, message: String) {
        let _ = self.notices.send(Notice::Warning { message, declined: false }).await;
    }
}

//! One running server, from its start to its end.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Pool;
use crate::api::operations;
use crate::catalog::Catalog;
use crate::config::{Env, Span};
use crate::error::{Error, Kind, Result};
use crate::resolve::{Definition, Server};
use crate::source::{self, Context, Facts, Request, Source};

/// The least time between two listings that a server asks for, and between two looks at a busy one.
const PAUSE: Duration = Duration::from_millis(200);

pub struct Instance {
    pub definition: Arc<Definition>,
    pub file: PathBuf,
    pub born: Instant,
    pub edition: String,
    namespace: String,
    start_timeout: Span,
    state: watch::Sender<State>,
    usage: Mutex<Usage>,
    usage_changed: Notify,
    stop: CancellationToken,
}

#[derive(Clone)]
enum State {
    Starting,
    Ready(Arc<dyn Source>, Arc<Catalog>),
    Ending,
    /// With the cause, if it never became ready.
    Gone(Option<Error>),
}

struct Usage {
    leases: usize,
    calls: u64,
    last_used: Instant,
    idle_timeout: Span,
    /// It ends as soon as it has no lease.
    is_retired: bool,
}

/// The right to use an instance, which keeps it from being idle.
pub struct Lease {
    hold: Hold,
    source: Arc<dyn Source>,
    pub catalog: Arc<Catalog>,
    /// Whether the instance started, and so was listed, while this lease was awaited.
    pub is_fresh: bool,
}

struct Hold(Arc<Instance>);

impl Drop for Hold {
    fn drop(&mut self) {
        let mut usage = self.0.usage();
        usage.leases -= 1;
        usage.last_used = Instant::now();
        if usage.is_retired {
            self.0.usage_changed.notify_one();
        }
    }
}

impl Instance {
    pub(super) fn start(
        pool: &Arc<Pool>,
        server: &Server,
        definition: &Arc<Definition>,
        base: Env,
    ) -> Arc<Self> {
        let instance = Arc::new(Self {
            definition: definition.clone(),
            file: server.file.clone(),
            born: Instant::now(),
            edition: server.edition.clone(),
            namespace: server.namespace.clone(),
            start_timeout: server.start_timeout,
            state: watch::Sender::new(State::Starting),
            usage: Mutex::new(Usage {
                leases: 0,
                calls: 0,
                last_used: Instant::now(),
                idle_timeout: server.idle_timeout,
                is_retired: false,
            }),
            usage_changed: Notify::new(),
            stop: CancellationToken::new(),
        });
        tokio::spawn(instance.clone().live(pool.clone(), base));
        instance
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().expect("not poisoned")
    }

    /// `None` if it is on its way out.
    pub(super) async fn lease(self: &Arc<Self>, server: &Server) -> Result<Option<Lease>> {
        let hold = {
            let mut usage = self.usage();
            usage.leases += 1;
            if std::mem::replace(&mut usage.idle_timeout, server.idle_timeout) != server.idle_timeout {
                self.usage_changed.notify_one();
            }
            Hold(self.clone())
        };
        let is_fresh = matches!(*self.state.borrow(), State::Starting);
        Ok(match self.reach(|state| !matches!(state, State::Starting)).await {
            State::Ready(source, catalog) if !self.stop.is_cancelled() => {
                Some(Lease { hold, source, catalog, is_fresh })
            }
            State::Gone(Some(error)) => return Err(error),
            // One that dies as soon as it is ready must not be started over and over.
            _ if is_fresh && !self.stop.is_cancelled() => {
                return Err(self.definition.blame(Error::failed("it exited as soon as it had started")));
            }
            _ => None,
        })
    }

    async fn reach(&self, wanted: impl Fn(&State) -> bool) -> State {
        self.state.subscribe().wait_for(wanted).await.expect("the sender is ours").clone()
    }

    pub(super) async fn gone(&self) {
        self.reach(|state| matches!(state, State::Gone(_))).await;
    }

    pub(super) async fn end(&self) {
        self.stop.cancel();
        self.gone().await;
    }

    /// Has it end once its calls have, and says whether that is now.
    pub(super) fn retire(&self) -> bool {
        let mut usage = self.usage();
        usage.is_retired = true;
        self.usage_changed.notify_one();
        usage.leases == 0 && self.is_ready()
    }

    pub fn is_ready(&self) -> bool {
        matches!(*self.state.borrow(), State::Ready(..))
    }

    pub fn report(&self) -> operations::Instance {
        let (state, facts) = match &*self.state.borrow() {
            State::Starting => ("starting", Facts::default()),
            State::Ready(source, _) => ("ready", source.facts()),
            State::Ending | State::Gone(_) => ("ending", Facts::default()),
        };
        operations::Instance {
            namespace: self.namespace.clone(),
            server: self.definition.name.clone(),
            file: self.file.clone(),
            state: state.into(),
            pid: facts.pid,
            protocol: facts.protocol,
            age_ms: self.born.elapsed().as_millis() as u64,
            calls: self.usage().calls,
        }
    }

    /// Lists it again, if it is ready.
    pub async fn refresh(&self, pool: &Pool) -> Result<()> {
        let State::Ready(source, _) = self.state.borrow().clone() else { return Ok(()) };
        self.relist(pool, &*source).await.map(drop)
    }

    fn enter(&self, pool: &Pool, state: State) {
        self.state.send_replace(state);
        pool.changed.send_replace(Instant::now());
    }

    async fn live(self: Arc<Self>, pool: Arc<Pool>, base: Env) {
        self.enter(&pool, State::Starting);
        let server = &self.definition.name;
        let failure = match self.open(&pool, &base).await {
            Ok((source, catalog)) => {
                let Facts { pid, protocol, .. } = source.facts();
                let duration_ms = self.born.elapsed().as_millis() as u64;
                tracing::info!(server, pid, protocol, duration_ms, "{server} started in {duration_ms} ms");
                self.usage().last_used = Instant::now();
                self.enter(&pool, State::Ready(source.clone(), catalog));
                let reason = tokio::select! {
                    () = self.stop.cancelled() => "stopped",
                    () = source.ended() => "exited",
                    () = self.idle() => "idle",
                    never = self.follow(&pool, &*source) => match never {},
                };
                self.enter(&pool, State::Ending);
                source.stop().await;
                tracing::info!(server, reason, "{server} ended: {reason}");
                None
            }
            // Whoever waits for it goes on to its successor.
            Err(_) if self.stop.is_cancelled() => None,
            Err(error) => {
                tracing::warn!(server, "{}", error.message);
                pool.catalogs.failed(&self.definition, &error);
                Some(error)
            }
        };
        pool.table().remove(&self.definition.fingerprint);
        self.enter(&pool, State::Gone(failure));
    }

    async fn open(&self, pool: &Pool, base: &Env) -> Result<(Arc<dyn Source>, Arc<Catalog>)> {
        let context = Context::new(self.start_timeout, self.stop.clone(), None);
        let explain = |error: Error| {
            let hint = match error.kind {
                Kind::Timeout => "if it needs longer, raise mcpx.startTimeout for it in",
                _ => "check its entry in",
            };
            self.definition
                .blame(error.about("cannot start"))
                .or_hint(format!("{hint} {}", self.file.display()))
        };
        let memo = pool.catalogs.memo(&self.definition);
        let source =
            source::start(&self.definition, base, memo.as_deref(), &context).await.map_err(explain)?;
        match source.list(&context).await {
            Ok(listing) => {
                Ok((source.clone(), pool.catalogs.put(&self.definition, listing, source.facts().memo)))
            }
            Err(error) => {
                source.stop().await;
                Err(explain(error))
            }
        }
    }

    /// Keeps the catalog current, for ever.
    async fn follow(&self, pool: &Pool, source: &dyn Source) -> Infallible {
        loop {
            source.catalog_changed().await;
            if let Err(error) = self.relist(pool, source).await {
                tracing::warn!(server = self.definition.name, "{}", error.message);
            }
            sleep(PAUSE).await;
        }
    }

    async fn relist(&self, pool: &Pool, source: &dyn Source) -> Result<Arc<Catalog>> {
        let context = Context::new(self.start_timeout, self.stop.clone(), None);
        let listing = source.list(&context).await.map_err(|error| self.definition.blame(error))?;
        let fresh = pool.catalogs.put(&self.definition, listing, source.facts().memo);
        self.state.send_modify(|state| {
            if let State::Ready(_, catalog) = state {
                *catalog = fresh.clone();
            }
        });
        Ok(fresh)
    }

    /// Returns once there has been no lease for the idle timeout. Calls do not wake it: it sleeps
    /// until the earliest time that this could be so, and looks again.
    async fn idle(&self) {
        loop {
            let deadline = match &*self.usage() {
                Usage { leases: 0, is_retired: true, .. } => return,
                Usage { leases: 0, last_used, idle_timeout, .. } => *last_used + idle_timeout.limit(),
                Usage { idle_timeout, .. } => Instant::now() + idle_timeout.limit().max(PAUSE),
            };
            if deadline <= Instant::now() {
                return;
            }
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = self.usage_changed.notified() => {}
            }
        }
    }
}

impl Lease {
    pub fn definition(&self) -> &Definition {
        &self.hold.0.definition
    }

    pub async fn call(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        let instance = &self.hold.0;
        instance.usage().calls += 1;
        self.source.call(request, context).await.map_err(|error| match error.kind {
            Kind::Failed if instance.stop.is_cancelled() => {
                instance.definition.blame(Error::failed("it was stopped during the call, which may have run"))
            }
            _ => instance.definition.blame(error),
        })
    }

    /// Lists the server again, unless it has only just been.
    pub async fn freshen(&mut self, pool: &Pool) -> Result<()> {
        if !self.is_fresh {
            self.catalog = self.hold.0.relist(pool, &*self.source).await?;
            self.is_fresh = true;
        }
        Ok(())
    }
}

//! An instance's own task: it starts the source, keeps its catalog current, and ends it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::instance::State;
use super::ledger::Ledger;
use super::scratch::Scratch;
use super::{Ending, Instance, LeaseRequest, ListChange, Pool, ScopeKey};
use crate::api::operations::{Event, EventKind};
use crate::catalog::{Catalog, Listing};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::resolve::base_environment;
use crate::source::{self, Context, Launch, Source};

/// The least time between two listings that a server asks for, and between two looks at a busy one.
const PAUSE: Duration = Duration::from_millis(200);
/// How long the calls on a source that has ended get to learn why.
const LAST_CALLS: Duration = Duration::from_secs(2);
/// Even an instance that `min` keeps warm goes in the end, or every old token would keep one.
const KEPT_WARM_FOR: Duration = Duration::from_secs(4 * 60 * 60);

impl Instance {
    pub(super) async fn live(self: Arc<Self>, pool: Arc<Pool>, request: LeaseRequest) {
        self.enter(&pool, State::Starting);
        let mut scratch = Scratch::default();
        let failure = match self.open(&pool, &request, &mut scratch).await {
            Ok((source, catalog)) => {
                self.serve(&pool, source, catalog).await;
                None
            }
            // Whoever waits for it goes on to its successor.
            Err(_) if self.is_stopping() => None,
            Err(error) => {
                tracing::warn!(server = self.definition.name, "{}", error.message);
                pool.catalogs.failed(&self.definition, &error);
                // A missing program costs nothing to look for again, and a missing login or value is no crash.
                if !matches!(error.kind, Kind::MissingProgram | Kind::LoginNeeded | Kind::MissingVariable) {
                    lock(&pool.backoff).failed(&self, &error.message);
                }
                self.announce(&pool, EventKind::Crash, None, Some(error.message.clone()));
                Some(error)
            }
        };
        drop(scratch);
        let has_made_room =
            failure.is_none() && matches!(self.expect(Ending::Unneeded), Ending::Unneeded | Ending::Asked);
        pool.update(&self.definition.fingerprint, |family| {
            family.instances.remove(&self.index);
            family.ledger.gone(self.index);
        });
        self.enter(&pool, State::Gone(failure));
        if has_made_room && request.takes_spare() {
            pool.warm(&request);
        }
    }

    async fn open(
        &self,
        pool: &Pool,
        request: &LeaseRequest,
        scratch: &mut Scratch,
    ) -> Result<(Arc<dyn Source>, Arc<Catalog>)> {
        let definition = &self.definition;
        let context = Context::new(definition.policy.start_timeout, self.stopping.clone(), None);
        let explain = |error: Error| {
            let hint = match error.kind {
                Kind::Timeout => "if it needs longer, raise mcpx.startTimeout for it in",
                _ => "check its entry in",
            };
            definition
                .redact_error(error.about("cannot start"))
                .or_hint(format!("{hint} {}", definition.file.display()))
        };
        context.bound(std::future::ready(())).await?;
        let endpoint = scratch.endpoint(pool, self, request).map_err(explain)?;
        let base = base_environment(&request.caller.env);
        let memo = pool.catalogs.memo(definition);
        let filled = context.bound(definition.deferred.fill(endpoint, &base)).await;
        let endpoint = filled.flatten().map_err(explain)?;
        let launch = Launch {
            definition,
            endpoint: &endpoint,
            base: &base,
            memo: memo.as_deref(),
            vault: &pool.vault,
        };
        let source = source::start(&launch, &context).await.map_err(explain)?;
        match source.list(&context).await {
            Ok(listing) => Ok((source.clone(), self.publish(pool, listing, &*source))),
            Err(error) => {
                source.stop().await;
                Err(explain(error))
            }
        }
    }

    async fn serve(&self, pool: &Arc<Pool>, source: Arc<dyn Source>, catalog: Arc<Catalog>) {
        let server = &self.definition.name;
        let facts = source.facts();
        let duration_ms = self.born.elapsed().as_millis() as u64;
        tracing::info!(
            server,
            pid = facts.pid,
            protocol = facts.protocol,
            duration_ms,
            "{server} started in {duration_ms} ms"
        );
        lock(&self.usage).last_used = Instant::now();
        self.enter(pool, State::Ready(source.clone(), catalog));
        self.announce(pool, EventKind::Start, facts.pid, None);
        let why = self.expect(tokio::select! {
            biased;
            () = self.stopping.cancelled() => Ending::DaemonStopped,
            () = source.ended() => Ending::Crashed,
            () = self.idle(pool) => Ending::Idle,
            never = self.follow(pool, &*source) => match never {},
        });
        self.enter(pool, State::Ending);
        lock(&pool.losses).ended(self, why);
        let is_crash = matches!(why, Ending::Crashed | Ending::Unresponsive);
        if is_crash {
            lock(&pool.backoff).failed(self, &why.to_string());
        }
        pool.update_slot(self, Ledger::ending);
        self.calls.close();
        if !self.is_stopping() {
            let _ = timeout(LAST_CALLS, self.calls.wait()).await;
        }
        source.stop().await;
        let reason = why.to_string();
        tracing::info!(server, reason, "{server} ended: {reason}");
        self.announce(
            pool,
            if is_crash { EventKind::Crash } else { EventKind::Stop },
            facts.pid,
            Some(reason),
        );
    }

    fn enter(&self, pool: &Pool, state: State) {
        self.state.send_replace(state);
        pool.changed.send_replace(Instant::now());
    }

    fn announce(&self, pool: &Pool, event: EventKind, pid: Option<u32>, reason: Option<String>) {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let report = self.report();
        let _ = pool.events.send(Event {
            time,
            event,
            namespace: report.namespace,
            server: report.server,
            key: report.key,
            pid,
            reason,
        });
    }

    /// Shares the listing with the definition's other callers, and gives this instance's own catalog.
    fn publish(&self, pool: &Pool, listing: Listing, source: &dyn Source) -> Arc<Catalog> {
        let before = pool.catalogs.get(&self.definition);
        // A session's or a directory's resources are what its own callers made, and no one else's business.
        let own = self.key().filter(|key| *key != ScopeKey::Global).map(|_| Catalog::new(listing.clone()));
        let listing = match own {
            Some(_) => Listing {
                resources: before.iter().flat_map(|shared| shared.resources.clone()).collect(),
                ..listing
            },
            None => listing,
        };
        let catalog = pool.catalogs.put(&self.definition, listing, source.facts().memo);
        let schemas: Vec<_> =
            catalog.tools.iter().map(|tool| (tool.name.as_str(), tool.input_text())).collect();
        pool.history().record(&self.definition.lineage(), &schemas);
        if let Some(change) = before.as_ref().and_then(|before| catalog.changes_since(before)) {
            self.announce(pool, EventKind::Schema, source.facts().pid, Some(change));
        }
        let key = self.key().filter(|_| own.is_some());
        let catalog = own.map_or(catalog, Arc::new);
        for list in self.catalog().or(before).iter().flat_map(|before| catalog.lists_changed_since(before)) {
            let _ = pool.list_changes.send(ListChange {
                fingerprint: self.definition.fingerprint.clone(),
                key: key.clone(),
                list,
            });
        }
        catalog
    }

    /// Keeps the catalog current, for ever.
    async fn follow(&self, pool: &Pool, source: &dyn Source) -> Infallible {
        loop {
            sleep(PAUSE).await;
            source.catalog_changed().await;
            if let Err(error) = self.refresh(pool).await {
                tracing::warn!(server = self.definition.name, "{}", error.message);
            }
        }
    }

    /// Lists it again. `None` if it is not ready.
    pub async fn refresh(&self, pool: &Pool) -> Result<Option<Arc<Catalog>>> {
        let State::Ready(source, _) = self.state.borrow().clone() else { return Ok(None) };
        let context = Context::new(self.definition.policy.start_timeout, self.stopping.clone(), None);
        let listing = source.list(&context).await.map_err(|error| self.definition.redact_error(error))?;
        let fresh = self.publish(pool, listing, &*source);
        self.state.send_modify(|state| {
            if let State::Ready(_, catalog) = state {
                *catalog = fresh.clone();
            }
        });
        Ok(Some(fresh))
    }

    /// Returns once it has been idle for its time. Calls do not wake it: it sleeps until the
    /// earliest time that this could be so, and looks again.
    async fn idle(&self, pool: &Pool) {
        loop {
            let key = self.key();
            let limit = pool.idle_timeout(self).limit();
            let last_used = lock(&self.usage).last_used;
            let (is_idle, unowned) =
                lock(&pool.families).get(&self.definition.fingerprint).map_or((true, 0), |family| {
                    (
                        family.ledger.slot(self.index).is_none_or(|slot| slot.is_idle()),
                        family.ledger.unowned(),
                    )
                });
            let is_kept_warm =
                unowned <= self.definition.policy.min && !key.is_some_and(|key| key.is_owned());
            let deadline = match last_used + limit {
                _ if !is_idle => Instant::now() + limit.max(PAUSE),
                due if due > Instant::now() || !is_kept_warm => due,
                // Another may take its place among those that are kept, so it keeps looking.
                _ => (last_used + KEPT_WARM_FOR).min(Instant::now() + limit.max(PAUSE * 300)),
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

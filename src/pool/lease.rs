//! Gets a lease on an instance for a caller. If the wait is too long, the error says who holds the instance.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::instance::State;
use super::ledger::{Claim, Purpose, Ticket};
use super::{Ending, Instance, LeaseRequest, Pool, RelistReason, ScopeKey};
use crate::api::ANONYMOUS;
use crate::catalog::Catalog;
use crate::config::Span;
use crate::config::choices::Sharing;
use crate::display::count;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::panics;
use crate::source::Definition;
use crate::source::{Context, Request, Source, SourceInfo};

/// The right to use an instance. An instance is not idle while it has a lease.
pub struct Lease {
    instance: Arc<Instance>,
    source: Arc<dyn Source>,
    catalog: Mutex<Arc<Catalog>>,
    /// Whether the instance started while this lease was awaited. Its catalog is then up to date.
    is_fresh: bool,
    /// How long the caller waited for its turn at an exclusive instance.
    pub waited_for_turn: Duration,
    /// How long the caller waited for a silent instance to answer, or to be replaced.
    pub waited_for_answer: Duration,
    claim: ClaimGuard,
}

/// A claim in the ledger, granted or still waiting. Dropping this finishes the claim.
struct ClaimGuard {
    pool: Arc<Pool>,
    definition: Arc<Definition>,
    ticket: Ticket,
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        self.pool.update(&self.definition.fingerprint, |group| {
            group.waiters.remove(&self.ticket);
            group.ledger.finish(self.ticket);
        });
    }
}

impl Pool {
    /// A lease on the caller's own instance, which is started if need be. A start goes on even if this future
    /// is dropped. `max_wait` limits the wait for a turn at an exclusive instance, and for a silent one.
    pub async fn lease(self: &Arc<Self>, request: &LeaseRequest, max_wait: Span) -> Result<Lease> {
        let pool_options = &request.definition.pool_options;
        let purpose =
            if pool_options.sharing == Sharing::Exclusive { Purpose::Exclusive } else { Purpose::Share };
        lock(&self.lost_states).report_lost_state(request)?;
        let lease = self.obtain(request, purpose, max_wait).await?;
        lock(&self.lost_states).report_lost_state(request)?;
        for dependant in request.dependants() {
            lock(&self.lost_states).add_dependant(&dependant, &lease.instance);
        }
        self.warm(request);
        Ok(lease)
    }

    /// A lease for reading the catalog. It may be on any caller's instance, and does not wait for a turn.
    pub async fn lease_any(self: &Arc<Self>, request: &LeaseRequest) -> Result<Lease> {
        let pool_options = &request.definition.pool_options;
        // A listing must not leave the session with an instance that it never used.
        let key = if pool_options.scope.is_owned() && !request.takes_spare() {
            ScopeKey::Call(self.next_number())
        } else {
            request.key.clone()
        };
        self.obtain(&LeaseRequest { key, ..request.clone() }, Purpose::List, pool_options.start_timeout).await
    }

    /// Starts instances in advance, until there are `min` that belong to no session.
    pub fn warm(self: &Arc<Self>, request: &LeaseRequest) {
        let definition = &request.definition;
        let pool_options = &request.definition.pool_options;
        let key = (!request.takes_spare()).then(|| request.key.clone());
        let is_shared = key.as_ref().is_none_or(ScopeKey::is_shared);
        if pool_options.min == 0
            || !is_shared
            || self.closed.is_cancelled()
            || self.catalogs.recent_failure(definition).is_some()
        {
            return;
        }
        if lock(&self.backoff).delay(definition, key.as_ref()).is_ok() {
            self.update(&definition.fingerprint, |group| {
                while group.ledger.shared_count() < pool_options.min
                    && let Some(index) = group.ledger.add_warm_slot(key.clone(), pool_options.max)
                {
                    group.instances.insert(index, Instance::start(self, index, key.clone(), request));
                }
            });
        }
    }

    async fn obtain(
        self: &Arc<Self>,
        request: &LeaseRequest,
        purpose: Purpose,
        max_wait: Span,
    ) -> Result<Lease> {
        let definition = &request.definition;
        let mut waited_for_answer = Duration::ZERO;
        loop {
            if self.closed.is_cancelled() {
                return Err(Error::new(Kind::Stopping, "the daemon is stopping"));
            }
            let delay = lock(&self.backoff).delay(definition, Some(&request.key));
            if !matches!(delay, Ok(None)) && !self.has_own(request) {
                sleep(delay.map_err(|error| definition.redact_error(error))?.unwrap_or_default()).await;
            }
            let (claim, instance, waited_for_turn) = self.wait_for_slot(request, purpose, max_wait).await?;
            let is_fresh = matches!(*instance.state.borrow(), State::Starting);
            match instance.wait_for_start().await {
                State::Ready(source, catalog) if !instance.is_stopping() => {
                    if !is_fresh && instance.idle_for() >= definition.pool_options.ping_after.limit() {
                        instance.health.probe();
                    }
                    if !instance.health.is_answering() {
                        let began = Instant::now();
                        let time_left = max_wait.limit().saturating_sub(waited_for_turn + waited_for_answer);
                        let answer = timeout(time_left, instance.answers_before_it_ends()).await;
                        waited_for_answer += began.elapsed();
                        if !answer.map_err(|_| unresponsive_error(request, max_wait))? {
                            instance.gone().await;
                            continue;
                        }
                    }
                    return Ok(Lease {
                        instance,
                        source,
                        catalog: catalog.into(),
                        is_fresh,
                        waited_for_turn,
                        waited_for_answer,
                        claim,
                    });
                }
                State::Gone(Some(error)) => return Err(error),
                // A server that exits as soon as it is ready must not be restarted in a loop.
                _ if is_fresh && !instance.is_stopping() => {
                    return Err(definition.redact_error(Error::failed("it exited as soon as it had started")));
                }
                _ => instance.gone().await,
            }
        }
    }

    fn has_own(&self, request: &LeaseRequest) -> bool {
        self.instances_of(&request.definition)
            .iter()
            .any(|instance| instance.is_ready() && instance.belongs_to(&request.key))
    }

    async fn wait_for_slot(
        self: &Arc<Self>,
        request: &LeaseRequest,
        purpose: Purpose,
        max_wait: Span,
    ) -> Result<(ClaimGuard, Arc<Instance>, Duration)> {
        let definition = &request.definition;
        let ticket = self.next_number();
        let (grant, mut granted) = oneshot::channel();
        let key = request.key.clone();
        let invocation = request.invocation.clone();
        let pool_options = &definition.pool_options;
        let claim = Claim {
            ticket,
            key,
            invocation,
            purpose,
            max: pool_options.max,
            takes_spare: request.takes_spare(),
        };
        let pending = ClaimGuard { pool: self.clone(), definition: definition.clone(), ticket };
        self.update(&definition.fingerprint, |group| {
            group.waiters.insert(ticket, (request.clone(), grant));
            group.ledger.claim(claim);
        });
        if let Ok(instance) = granted.try_recv() {
            return Ok((pending, instance, Duration::ZERO));
        }
        if let Some(holder) = self.deadlock(&request.invocation, definition) {
            let cause =
                format!("session {holder} has it, and is waiting for an exclusive server that you have");
            return Err(definition.redact_error(
                Error::new(Kind::Busy, cause)
                    .hint("call exclusive servers in the same order in every script"),
            ));
        }
        let has_instance =
            self.instances_of(definition).iter().any(|instance| instance.belongs_to(&request.key));
        // A wait for a free slot counts as a part of the start, and has the start's time limit.
        let waits_for_turn = has_instance && pool_options.sharing == Sharing::Exclusive;
        let limit = if waits_for_turn { max_wait } else { pool_options.start_timeout };
        let began = Instant::now();
        match timeout(limit.limit(), granted).await {
            Ok(Ok(instance)) if waits_for_turn => Ok((pending, instance, began.elapsed())),
            Ok(Ok(instance)) => Ok((pending, instance, Duration::ZERO)),
            _ => Err(definition.redact_error(self.busy_error(request, limit))),
        }
    }

    /// Detects a deadlock. It returns the session that holds the instance, if that session is itself waiting,
    /// directly or not, for this invocation.
    fn deadlock(&self, invocation: &str, definition: &Definition) -> Option<String> {
        let groups = lock(&self.groups);
        let waits: Vec<_> = groups.values().flat_map(|group| group.ledger.waits()).collect();
        let group = groups.get(&definition.fingerprint)?;
        let (_, holder, index) = group.ledger.waits().find(|(waiter, ..)| *waiter == invocation)?;
        let mut reached = vec![holder];
        while let Some((_, next, _)) =
            waits.iter().find(|(waiter, next, _)| reached.contains(waiter) && !reached.contains(next))
        {
            reached.push(next);
        }
        reached.contains(&invocation).then(|| group.instances[&index].report().owner).flatten()
    }

    /// What a request of this invocation is waiting for, while it has no lease.
    pub fn reason_for_waiting(&self, definition: &Definition, invocation: &str) -> String {
        let groups = lock(&self.groups);
        let waiting = groups.get(&definition.fingerprint).and_then(|group| {
            let (request, _) =
                group.waiters.values().find(|(request, _)| request.invocation == invocation)?;
            Some((group, request))
        });
        let Some((group, request)) = waiting else { return "its server to be ready".into() };
        let Some(own) = group.instances.values().find(|instance| instance.belongs_to(&request.key)) else {
            return format!("a free instance; all {} are taken", group.instances.len());
        };
        match lock(&own.usage).owner.as_ref().filter(|owner| !owner.starts_with(ANONYMOUS)) {
            _ if definition.pool_options.sharing == Sharing::Shared => {
                "the old instance's calls to end".into()
            }
            Some(owner) => format!("its turn, after session {owner}"),
            None => "its turn, after another command".into(),
        }
    }

    /// The error for a wait that timed out. It names who holds the instances.
    fn busy_error(&self, request: &LeaseRequest, waited: Span) -> Error {
        let mut instances = self.instances_of(&request.definition);
        instances.sort_by_key(|instance| instance.started_at);
        let file = request.definition.file.display();
        if let Some(own) = instances.iter().find(|instance| instance.belongs_to(&request.key)) {
            if request.definition.pool_options.sharing == Sharing::Shared {
                return Error::new(
                    Kind::Timeout,
                    format!("its last instance is still finishing its calls after {waited}"),
                )
                .hint(format!("`mcpx restart {}` cuts them short", request.namespace));
            }
            let owner = own.report().owner.unwrap_or_default();
            return Error::new(
                Kind::Timeout,
                format!("it is still in use by session {owner} after {waited}"),
            )
            .hint(format!(
                "wait longer with --timeout, or give each session its own with mcpx.scope in {file}"
            ));
        }
        let holders: Vec<_> = instances.iter().map(|instance| instance.report().key).collect();
        let all = count(request.definition.pool_options.max, "instance");
        Error::new(
            Kind::Busy,
            format!("it may have {all}, and none came free within {waited}; held by {}", holders.join(", ")),
        )
        .hint(format!("end one with `mcpx session stop ID`, or raise mcpx.max for it in {file}"))
    }
}

fn unresponsive_error(request: &LeaseRequest, waited: Span) -> Error {
    let hang_timeout = request.definition.pool_options.hang_timeout;
    let error =
        Error::new(Kind::Timeout, format!("it is busy or has hung, and has answered nothing for {waited}"));
    request.definition.redact_error(error.hint(format!(
        "this request was not sent; the server is replaced once no call has awaited it for {hang_timeout}, \
         or at once by `mcpx restart {}`",
        request.namespace
    )))
}

impl Lease {
    pub fn definition(&self) -> &Definition {
        &self.claim.definition
    }

    pub fn instance_id(&self) -> u64 {
        self.instance.id
    }

    pub fn source_info(&self) -> SourceInfo {
        self.source.info()
    }

    /// Whether no call has been made on the instance yet.
    pub fn is_unused(&self) -> bool {
        lock(&self.instance.usage).calls == 0
    }

    pub fn is_stopping(&self) -> bool {
        self.instance.is_stopping()
    }

    pub fn key(&self) -> Option<ScopeKey> {
        self.instance.key()
    }

    /// Notes a session's call on a shared instance. Returns why the last one ended, if the session may have
    /// had state there and has not been told.
    pub fn note_shared_use(&self, session: Option<String>, may_leave_state: bool) -> Option<Ending> {
        let key = self.key().filter(ScopeKey::is_shared)?;
        lock(&self.claim.pool.lost_states).shared_use(&self.instance, &key, session, may_leave_state)
    }

    pub async fn call(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        let instance = &self.instance;
        let _in_flight = self.instance.calls.token();
        lock(&instance.usage).calls += 1;
        // A watch never ends, so it says nothing about the instance's health.
        let is_watch = matches!(request, Request::Watch { .. });
        let answer = self.source.call(request, context);
        let began = Instant::now();
        let outcome = if is_watch { answer.await } else { instance.health.await_answer(answer).await };
        if !is_watch {
            let (count, time) = &mut lock(&instance.usage).ended_calls;
            *count = count.saturating_add(1);
            *time += began.elapsed();
        }
        outcome
            .map_err(|error| match error.kind {
                Kind::Failed if instance.is_stopping() => {
                    Error::failed("it was stopped during the call, which may have run")
                }
                _ => error,
            })
            .map_err(|error| self.definition().redact_error(error))
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.catalog).clone()
    }

    /// Lists the server again, unless it has only just started. The listing goes on even if this future is
    /// dropped, so that the next caller gets the new catalog.
    pub async fn refresh_catalog(&self, reason: RelistReason) -> Result<()> {
        if self.is_fresh {
            return Ok(());
        }
        let instance = self.instance.clone();
        let pool = self.claim.pool.clone();
        let listing = tokio::spawn(async move { instance.refresh(&pool, reason).await });
        listing.await.map_err(|_| panics::error())??;
        if let Some(catalog) = self.instance.catalog() {
            *lock(&self.catalog) = catalog;
        }
        Ok(())
    }

    /// Gives the lease back, and waits until its instance has ended. Use it only if the instance is ending.
    pub async fn wait_for_end(self: Arc<Self>) {
        let instance = self.instance.clone();
        drop(self);
        instance.gone().await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.instance.usage).last_used = Instant::now();
    }
}

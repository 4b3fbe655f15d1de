//! Gets an instance for a caller: waits its turn, and says why if that takes too long.

use std::sync::Arc;

use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::instance::State;
use super::ledger::{Claim, Purpose, Ticket};
use super::{Ending, Instance, LeaseRequest, Pool, ScopeKey};
use crate::catalog::Catalog;
use crate::config::Span;
use crate::config::choices::Sharing;
use crate::display::count;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::resolve::Definition;
use crate::source::{Context, Request, Source};

/// The right to use an instance, which keeps it from being idle.
pub struct Lease {
    instance: Arc<Instance>,
    source: Arc<dyn Source>,
    pub catalog: Arc<Catalog>,
    /// Whether the instance started, and so was listed, while this lease was awaited.
    is_fresh: bool,
    claim: Pending,
}

/// A claim in the ledger, whether or not it has been granted. It is finished when this is dropped.
struct Pending {
    pool: Arc<Pool>,
    definition: Arc<Definition>,
    ticket: Ticket,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.pool.update(&self.definition.fingerprint, |family| {
            family.waiters.remove(&self.ticket);
            family.ledger.finish(self.ticket);
        });
    }
}

impl Pool {
    /// A lease for using the caller's own instance. One that this starts goes on starting even if
    /// the future is dropped. `patience` bounds the wait for an exclusive instance's turn.
    pub async fn lease(self: &Arc<Self>, request: &LeaseRequest, patience: Span) -> Result<Lease> {
        let policy = &request.definition.policy;
        let purpose = if policy.sharing == Sharing::Exclusive { Purpose::Monopolise } else { Purpose::Share };
        loop {
            lock(&self.losses).report_lost_state(request)?;
            let lease = self.obtain(request, purpose, patience).await?;
            lock(&self.losses).report_lost_state(request)?;
            if lease.instance.idle_for() < policy.ping_after.limit() || lease.source.is_responsive().await {
                request
                    .dependants()
                    .iter()
                    .for_each(|dependant| lock(&self.losses).depend(dependant, &lease.instance));
                self.warm(request);
                return Ok(lease);
            }
            self.end(std::slice::from_ref(&lease.instance), Ending::Unresponsive).await;
        }
    }

    /// A lease that is only for the catalog. It may be on anyone's instance, and waits for no turn.
    pub async fn look(self: &Arc<Self>, request: &LeaseRequest) -> Result<Lease> {
        let policy = &request.definition.policy;
        // A listing must not leave a session with an instance that it never asked for.
        let key = if policy.scope.is_owned() && !request.takes_spare() {
            ScopeKey::Call(self.number())
        } else {
            request.key.clone()
        };
        self.obtain(&LeaseRequest { key, ..request.clone() }, Purpose::List, policy.start_timeout).await
    }

    /// Starts instances ahead of need, until `min` of them are no one's own.
    pub fn warm(self: &Arc<Self>, request: &LeaseRequest) {
        let definition = &request.definition;
        let policy = &request.definition.policy;
        let key = (!request.takes_spare()).then(|| request.key.clone());
        let is_anyones = key.as_ref().is_none_or(ScopeKey::is_anyones);
        if policy.min == 0
            || !is_anyones
            || self.closed.is_cancelled()
            || self.catalogs.recent_failure(definition).is_some()
        {
            return;
        }
        if lock(&self.backoff).delay(definition, key.as_ref()).is_ok() {
            self.update(&definition.fingerprint, |family| {
                while family.ledger.unowned() < policy.min
                    && let Some(index) = family.ledger.add_ahead(key.clone(), policy.max)
                {
                    family.instances.insert(index, Instance::start(self, index, key.clone(), request));
                }
            });
        }
    }

    async fn obtain(
        self: &Arc<Self>,
        request: &LeaseRequest,
        purpose: Purpose,
        patience: Span,
    ) -> Result<Lease> {
        let definition = &request.definition;
        loop {
            if self.closed.is_cancelled() {
                return Err(Error::new(Kind::Stopping, "the daemon is stopping"));
            }
            let delay = lock(&self.backoff).delay(definition, Some(&request.key));
            if !matches!(delay, Ok(None)) && !self.has_own(request) {
                sleep(delay.map_err(|error| definition.redact_error(error))?.unwrap_or_default()).await;
            }
            let (claim, instance) = self.wait_for_turn(request, purpose, patience).await?;
            let is_fresh = matches!(*instance.state.borrow(), State::Starting);
            match instance.reach(|state| !matches!(state, State::Starting)).await {
                State::Ready(source, catalog) if !instance.is_stopping() => {
                    return Ok(Lease { instance, source, catalog, is_fresh, claim });
                }
                State::Gone(Some(error)) => return Err(error),
                // One that dies as soon as it is ready must not be started over and over.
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

    async fn wait_for_turn(
        self: &Arc<Self>,
        request: &LeaseRequest,
        purpose: Purpose,
        patience: Span,
    ) -> Result<(Pending, Arc<Instance>)> {
        let definition = &request.definition;
        let ticket = self.number();
        let (grant, mut granted) = oneshot::channel();
        let key = request.key.clone();
        let invocation = request.invocation.clone();
        let policy = &definition.policy;
        let claim =
            Claim { ticket, key, invocation, purpose, max: policy.max, takes_spare: request.takes_spare() };
        let pending = Pending { pool: self.clone(), definition: definition.clone(), ticket };
        self.update(&definition.fingerprint, |family| {
            family.waiters.insert(ticket, (request.clone(), grant));
            family.ledger.claim(claim);
        });
        if let Ok(instance) = granted.try_recv() {
            return Ok((pending, instance));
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
        let limit = if has_instance && policy.sharing == Sharing::Exclusive {
            patience
        } else {
            policy.start_timeout
        };
        match timeout(limit.limit(), granted).await {
            Ok(Ok(instance)) => Ok((pending, instance)),
            _ => Err(definition.redact_error(self.in_the_way(request, limit))),
        }
    }

    /// The session that this invocation waits for, if that one is in turn waiting for it.
    fn deadlock(&self, invocation: &str, definition: &Definition) -> Option<String> {
        let families = lock(&self.families);
        let waits: Vec<_> = families.values().flat_map(|family| family.ledger.waits()).collect();
        let family = families.get(&definition.fingerprint)?;
        let (_, holder, index) = family.ledger.waits().find(|(waiter, ..)| *waiter == invocation)?;
        let mut reached = vec![holder];
        while let Some((_, next, _)) =
            waits.iter().find(|(waiter, next, _)| reached.contains(waiter) && !reached.contains(next))
        {
            reached.push(next);
        }
        reached.contains(&invocation).then(|| family.instances[&index].report().owner).flatten()
    }

    /// Who has what the caller has waited for.
    fn in_the_way(&self, request: &LeaseRequest, waited: Span) -> Error {
        let mut instances = self.instances_of(&request.definition);
        instances.sort_by_key(|instance| instance.born);
        let file = request.definition.file.display();
        if let Some(own) = instances.iter().find(|instance| instance.belongs_to(&request.key)) {
            if request.definition.policy.sharing == Sharing::Shared {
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
        let all = count(request.definition.policy.max, "instance");
        Error::new(
            Kind::Busy,
            format!("it may have {all}, and none came free within {waited}; held by {}", holders.join(", ")),
        )
        .hint(format!("end one with `mcpx session stop ID`, or raise mcpx.max for it in {file}"))
    }
}

impl Lease {
    pub fn definition(&self) -> &Definition {
        &self.claim.definition
    }

    /// Whether no call has been made on the instance yet.
    pub fn is_unused(&self) -> bool {
        lock(&self.instance.usage).calls == 0
    }

    pub fn key(&self) -> Option<ScopeKey> {
        self.instance.key()
    }

    pub async fn call(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        let instance = &self.instance;
        let _in_flight = self.instance.calls.token();
        lock(&instance.usage).calls += 1;
        self.source
            .call(request, context)
            .await
            .map_err(|error| match error.kind {
                Kind::Failed if instance.is_stopping() => {
                    Error::failed("it was stopped during the call, which may have run")
                }
                _ => error,
            })
            .map_err(|error| self.definition().redact_error(error))
    }

    /// Lists the server again, unless it has only just been.
    pub async fn freshen(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_fresh, true)
            && let Some(catalog) = self.instance.refresh(&self.claim.pool).await?
        {
            self.catalog = catalog;
        }
        Ok(())
    }

    /// Gives the lease back, and waits for its instance, which is ending, to go.
    pub async fn outlive(self) {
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

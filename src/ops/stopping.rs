//! Ends instances at a caller's request: `restart`, `stop NS`, and the keys of `top`.
//!
//! Whoever asks is told whose calls that has ended, and the callers of those are told who did it.

use std::sync::Arc;

use super::{RequestContext, Run};
use crate::api::lines::age;
use crate::api::operations::{CallInFlight, Namespace, Restart, StopInstance, StopServer, StoppedServer};
use crate::config::ONE_OFF;
use crate::display::count;
use crate::error::{Error, Kind, Result};
use crate::pool::{Instance, LeaseRequest, ScopeKey};
use crate::resolve::Server;

impl RequestContext {
    /// The caller's own instance of a server, and the spares.
    fn own_instances(&self, request: &LeaseRequest) -> Vec<Arc<Instance>> {
        let mut instances = self.core.pool.instances_of(&request.definition);
        instances.retain(|instance| instance.key().is_none_or(|key| key == request.key));
        instances
    }

    /// The servers that were given with `--stdio` in the caller's directory, except those of other sessions.
    fn one_off_instances(&self) -> Vec<Arc<Instance>> {
        let own_key = ScopeKey::Session(self.session());
        self.core.pool.instances(|instance| {
            let process = instance.definition.endpoint.server_process();
            instance.definition.is_one_off
                && process.is_some_and(|process| process.dir == self.caller.cwd)
                && instance.key().is_none_or(|key| !key.is_owned() || key == own_key)
        })
    }

    /// Returns the calls that this has ended. The callers in `own` get no `state-lost` error.
    async fn end_instances(&self, instances: &[Arc<Instance>], own: &[LeaseRequest]) -> Vec<CallInFlight> {
        let calls = self
            .core
            .activity
            .calls(|progress| instances.iter().any(|instance| Some(instance.id) == progress.instance));
        let mut ended = Vec::new();
        for call in calls {
            call.progress().interruption =
                Some(format!("another caller stopped its server ({})", self.origin().description()));
            ended.push(call.report());
        }
        let is_requester = |dependant: &str| {
            own.iter().any(|request| request.is_from(dependant) || request.session == dependant)
        };
        self.core.pool.end_for(instances, is_requester).await;
        for CallInFlight { call, origin, age_ms, .. } in &ended {
            self.warn(format!("ended {call} after {} ({})", age(*age_ms), origin.description())).await;
        }
        ended
    }
}

impl Run for Restart {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Namespace>> {
        let servers = ctx.servers().await?;
        let means_one_offs =
            self.namespace.as_ref().is_none_or(|name| name == ONE_OFF) && servers.get(ONE_OFF).is_none();
        let one_offs = if means_one_offs { ctx.one_off_instances() } else { Vec::new() };
        if !one_offs.is_empty() {
            ctx.end_instances(&one_offs, &[]).await;
            ctx.warn(format!(
                "stopped {}; the next call starts it afresh",
                count(one_offs.len(), "--stdio server")
            ))
            .await;
            if self.namespace.is_some() {
                return Ok(Vec::new());
            }
        }
        let mut chosen = servers.choose(self.namespace.as_deref())?;
        // Another session's instance is left alone.
        chosen.retain(|server| {
            self.namespace.is_some()
                || ctx.lease_request(server).is_ok_and(|request| !ctx.own_instances(&request).is_empty())
        });
        let before = ctx.stored_catalogs(&chosen).await;
        let end = async |server: &Server| {
            let Ok(request) = ctx.lease_request(server) else { return Vec::new() };
            let own = ctx.own_instances(&request);
            let others = ctx.core.pool.instances_of(&request.definition).len() - own.len();
            if others > 0 && ctx.caller.session().is_none() {
                let Server { namespace, .. } = server;
                let left = count(others, "instance");
                ctx.warn(format!(
                    "left {left} of {namespace} that others use; `mcpx stop {namespace}` ends all"
                ))
                .await;
            }
            ctx.end_instances(&own, &[request]).await
        };
        let ending: Vec<_> = chosen.iter().map(|server| end(server)).collect();
        let ended = futures_util::future::join_all(ending).await;
        let listed = ctx.relist(chosen, self.namespace.is_some()).await?;
        let namespaces = ctx.describe_changes(&listed, before).await;
        Ok(namespaces
            .into_iter()
            .zip(ended)
            .map(|(namespace, ended_calls)| Namespace { ended_calls, ..namespace })
            .collect())
    }
}

impl Run for StopServer {
    async fn run(self, ctx: &RequestContext) -> Result<StoppedServer> {
        let servers = ctx.servers().await?;
        let server = match servers.find(&self.namespace) {
            Err(_) if self.namespace == ONE_OFF => None,
            server => Some(server?),
        };
        let own = Vec::from_iter(server.and_then(|server| ctx.lease_request(server).ok()));
        let all = match server {
            Some(server) => ctx.core.pool.instances(|instance| {
                let definition = &instance.definition;
                (definition.name == server.name && definition.file == server.file)
                    || own.iter().any(|request| request.definition.fingerprint == definition.fingerprint)
            }),
            None => ctx.one_off_instances(),
        };
        let is_limited = server.is_some() && ctx.caller.session().is_some();
        let instances = if is_limited {
            own.iter().flat_map(|request| ctx.own_instances(request)).collect()
        } else {
            all.clone()
        };
        Ok(StoppedServer {
            stopped: !instances.is_empty(),
            instances: instances.len(),
            kept: all.len().saturating_sub(instances.len()),
            ended_calls: ctx.end_instances(&instances, &own).await,
        })
    }
}

impl Run for StopInstance {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<CallInFlight>> {
        let pool = &ctx.core.pool;
        let instances = pool.instances(|instance| instance.id == self.id);
        let instance =
            instances.first().ok_or_else(|| Error::new(Kind::NotFound, "that instance has ended already"))?;
        let ended = ctx.end_instances(&instances, &[]).await;
        if self.restart {
            pool.start_again(instance);
        }
        Ok(ended)
    }
}

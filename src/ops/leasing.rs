//! Works out which instance is the caller's, and sends requests to it.

use serde_json::value::RawValue;

use super::RequestContext;
use crate::config::Span;
use crate::config::choices::{Scope, Sharing};
use crate::error::{Error, Kind, Result};
use crate::pool::{Lease, LeaseRequest, ScopeKey};
use crate::resolve::{Endpoint, Server, Servers};
use crate::source::{Context, Request};

impl RequestContext {
    /// By its present name.
    pub(super) fn session(&self) -> String {
        self.core.pool.session(&self.session_id)
    }

    pub(super) fn lease_request(&self, server: &Server) -> Result<LeaseRequest> {
        let definition = server.definition.clone()?;
        let pool = &self.core.pool;
        let session = self.session();
        let key = match (definition.policy.scope, &definition.root) {
            (_, Some(dir)) => ScopeKey::Directory(dir.clone()),
            (Scope::Session, _) => ScopeKey::Session(session.clone()),
            (Scope::ParentSession, _) => ScopeKey::Session(
                self.caller.parent_session().map_or_else(|| session.clone(), |id| pool.session(&id)),
            ),
            (Scope::Pid, _) => pool.process(self.caller.pid.ok_or_else(|| {
                Error::usage("its scope is pid, and the caller gave none").about(&server.name)
            })?)?,
            (Scope::Call, _) => ScopeKey::Call(pool.number()),
            _ => ScopeKey::Global,
        };
        Ok(LeaseRequest {
            definition,
            namespace: server.namespace.clone(),
            key,
            session,
            invocation: self.invocation.id.clone(),
            caller: self.caller.clone(),
        })
    }

    /// The caller's own instance. `patience` bounds the wait for its turn at an exclusive one.
    pub(super) async fn lease(&self, server: &Server, patience: Span) -> Result<Lease> {
        let request = self.lease_request(server)?;
        let policy = &server.policy;
        if self.core.is_stand_in && (policy.scope.is_owned() || policy.sharing == Sharing::Exclusive) {
            return Err(Error::failed(format!(
                "{}: only the daemon can keep its state for you, or keep others out",
                server.name
            ))
            .hint(format!("leave out --no-daemon, and {}", self.caller.sandbox_fix())));
        }
        let lease = self.unless_cancelled(self.core.pool.lease(&request, patience)).await?;
        if request.key.is_owned() && lease.is_unused() {
            self.warn_of_other_instances(&request).await;
        }
        Ok(lease)
    }

    /// A session that changes a token or a worktree gets a second instance, and may not expect that.
    async fn warn_of_other_instances(&self, request: &LeaseRequest) {
        let ours = &request.definition;
        let namespace = &request.namespace;
        for other in self.core.pool.owned_by(&request.key) {
            if other.definition.name == ours.name && other.definition.fingerprint != ours.fingerprint {
                let parts = ours.differences(&other.definition).join(", ");
                self.warn(format!("this is a new instance of {namespace}, with none of the state of your other one, which differs in {parts}")).await;
            }
        }
    }

    /// Any instance, for its catalog.
    pub(super) async fn look(&self, server: &Server) -> Result<Lease> {
        self.unless_cancelled(self.core.pool.look(&self.lease_request(server)?)).await
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::failed("cancelled")))
    }

    /// Sends the request. If an HTTP server refuses it for an expired session, it is sent once more
    /// on a new one; a caller that had state in the old one is told so instead.
    pub(super) async fn send(
        &self,
        server: &Server,
        lease: Lease,
        request: Request,
        context: &Context,
    ) -> Result<(Box<RawValue>, Lease)> {
        let again = matches!(lease.definition().endpoint, Endpoint::Http(_)).then(|| request.clone());
        match (lease.call(request, context).await, again) {
            (Err(error), Some(request)) if error.kind == Kind::Stopping => {
                lease.outlive().await;
                let lease = self.lease(server, server.policy.call_timeout).await?;
                let outcome = lease.call(request, context).await.map(|result| (result, lease));
                outcome.map_err(|error| {
                    if error.kind == Kind::Stopping { Error { kind: Kind::Failed, ..error } } else { error }
                })
            }
            (outcome, _) => outcome.map(|result| (result, lease)),
        }
    }

    /// Sends a request that is no tool's call, on the caller's own instance.
    pub(super) async fn request(
        &self,
        servers: &Servers,
        server: &Server,
        request: Request,
    ) -> Result<Box<RawValue>> {
        let limit = server.policy.call_timeout;
        let lease = self.lease(server, limit).await?;
        let context =
            Context::new(limit, self.cancel.clone(), Some(self.audience(servers, Default::default())));
        Ok(self.send(server, lease, request, &context).await?.0)
    }
}

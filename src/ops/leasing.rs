//! Works out which instance of a server is the caller's.

use super::RequestContext;
use crate::config::choices::Scope;
use crate::error::{Error, Result};
use crate::pool::{Lease, LeaseRequest, ScopeKey};
use crate::resolve::Server;

impl RequestContext {
    pub(super) fn lease_request(&self, server: &Server) -> Result<LeaseRequest> {
        let definition = server.definition.clone()?;
        let pool = &self.core.pool;
        let session = self.session();
        let key = match (definition.pool_options.scope, &definition.root) {
            (_, Some(dir)) => ScopeKey::Directory(dir.clone()),
            (Scope::Session, _) => ScopeKey::Session(session.clone()),
            (Scope::ParentSession, _) => match self.caller.parent_session() {
                Some(parent) => ScopeKey::Session(pool.session_name(&parent)),
                None => ScopeKey::Session(session.clone()),
            },
            (Scope::Pid, _) => match self.caller.pid {
                Some(pid) => pool.process_key(pid)?,
                None => {
                    return Err(
                        Error::usage("its scope is pid, and the caller gave none").about(&server.name)
                    );
                }
            },
            (Scope::Call, _) => ScopeKey::Call(pool.next_number()),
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

    /// A lease for reading the server's catalog. It may be on another caller's instance.
    pub(super) async fn lease_any_instance(&self, server: &Server) -> Result<Lease> {
        self.unless_cancelled(self.core.pool.lease_any(&self.lease_request(server)?)).await
    }
}

//! Works out which instance of a server is the caller's.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::RequestContext;
use crate::api::Notice;
use crate::blocking;
use crate::config::choices::Scope;
use crate::error::{Error, Result};
use crate::pool::{Lease, LeaseRequest, ScopeKey};
use crate::resolve::Server;
use crate::source::{Definition, pinning};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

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
            tracer: self.tracer(server),
        })
    }

    /// A lease for reading the server's catalog. It may be on another caller's instance.
    pub(super) async fn lease_any_instance(&self, server: &Server) -> Result<Lease> {
        let request = self.lease_request(server)?;
        let lease = self.unless_cancelled(self.core.pool.lease_any(&request));
        self.with_install_progress(&request.definition, lease).await
    }

    /// A lease on an instance that is started for it, since a running one may have old code. A server that may
    /// have only one instance is not started twice.
    pub(super) async fn lease_new_instance(&self, server: &Server) -> Result<Lease> {
        if server.pool_options.max == 1 {
            return self.lease_any_instance(server).await;
        }
        let pool = &self.core.pool;
        let request = LeaseRequest { key: ScopeKey::Call(pool.next_number()), ..self.lease_request(server)? };
        let lease = self.unless_cancelled(pool.lease(&request, server.pool_options.start_timeout));
        self.with_install_progress(&request.definition, lease).await
    }

    /// While the caller waits for a lease, tells it if the server's package is being installed.
    pub(super) async fn with_install_progress<T>(
        &self,
        definition: &Arc<Definition>,
        wait: impl Future<Output = T>,
    ) -> T {
        let report = async {
            let began = Instant::now();
            loop {
                sleep(PROGRESS_INTERVAL).await;
                let server = definition.clone();
                if let Some(package) = blocking::run(move || pinning::being_installed(&server)).await {
                    let message = format!("installing {package} ({} s)", began.elapsed().as_secs());
                    let _ = self.notices.try_send(Notice::Status { message });
                }
            }
        };
        tokio::select! {
            biased;
            done = wait => done,
            never = report, if definition.pinned.is_some() => never,
        }
    }
}

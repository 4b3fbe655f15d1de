//! A request for a lease: which instance is wanted, and by whom.

use std::sync::Arc;

use super::{ScopeKey, anonymous_session};
use crate::api::{ANONYMOUS, Caller};
use crate::config::choices::{Scope, Sharing};
use crate::source::{Definition, Tracer};

#[derive(Clone)]
pub struct LeaseRequest {
    pub definition: Arc<Definition>,
    pub namespace: String,
    pub key: ScopeKey,
    /// The caller's session, by its current name.
    pub session: String,
    pub invocation: String,
    /// A new instance gets its base variables from this caller.
    pub caller: Arc<Caller>,
    /// Gets the handshake, if this request starts an instance.
    pub tracer: Option<Tracer>,
}

impl LeaseRequest {
    /// Whether a spare will do. A spare is an instance that was started before its owner was known.
    pub(super) fn takes_spare(&self) -> bool {
        let scope = self.definition.pool_options.scope;
        (scope.is_owned() || scope == Scope::Call) && !self.definition.endpoint.uses_template("session")
    }

    /// The ids of those who depend on the instance's state after this call: its owner, a subagent that shares
    /// it, and a script that holds it exclusively.
    pub(super) fn dependants(&self) -> Vec<String> {
        let mut dependants = Vec::new();
        if self.key.is_owned() {
            dependants.extend([self.key.owner(), self.requester_id()]);
        }
        if self.definition.pool_options.sharing == Sharing::Exclusive {
            dependants.push(anonymous_session(&self.invocation));
        }
        dependants
    }

    /// Whether `dependant` is the id of this request's caller.
    pub fn is_from(&self, dependant: &str) -> bool {
        dependant.strip_prefix(ANONYMOUS) == Some(&self.invocation) || dependant == self.requester_id()
    }

    /// The id that this caller will send with its next request, even if its session has been given a name
    /// since.
    fn requester_id(&self) -> String {
        match (&self.key, self.caller.session()) {
            (ScopeKey::Process { .. }, _) => self.key.owner(),
            (_, Some(id)) => id,
            // A subagent without an id of its own uses its parent's.
            (ScopeKey::Session(parent), None) if *parent != self.session => parent.clone(),
            (_, None) => anonymous_session(&self.invocation),
        }
    }
}

//! Which instance a caller is after, and who that caller is.

use std::sync::Arc;

use super::{ScopeKey, anonymous_session};
use crate::api::{ANONYMOUS, Caller};
use crate::config::choices::{Scope, Sharing};
use crate::resolve::Definition;

#[derive(Clone)]
pub struct LeaseRequest {
    pub definition: Arc<Definition>,
    pub namespace: String,
    pub key: ScopeKey,
    /// The caller's session, by its present name.
    pub session: String,
    pub invocation: String,
    /// Gives a new instance its base environment.
    pub caller: Arc<Caller>,
}

impl LeaseRequest {
    /// Whether an instance can be started before it is known whose it will be.
    pub(super) fn takes_spare(&self) -> bool {
        let scope = self.definition.policy.scope;
        (scope.is_owned() || scope == Scope::Call) && !self.definition.endpoint.uses("session")
    }

    /// Who comes to count on the instance's state through this call: its owner, a subagent that
    /// shares it, and the script that has it to itself.
    pub(super) fn dependants(&self) -> Vec<String> {
        let mut dependants = Vec::new();
        if self.key.is_owned() {
            dependants.extend([self.key.owner(), self.asker()]);
        }
        if self.definition.policy.sharing == Sharing::Exclusive {
            dependants.push(anonymous_session(&self.invocation));
        }
        dependants
    }

    /// Whether a dependant is this very caller.
    pub fn is(&self, dependant: &str) -> bool {
        dependant.strip_prefix(ANONYMOUS) == Some(&self.invocation) || dependant == self.asker()
    }

    /// What this caller will be called again: the id that it gave, even if its session has been named since.
    fn asker(&self) -> String {
        match (&self.key, self.caller.session()) {
            (ScopeKey::Process { .. }, _) => self.key.owner(),
            (_, Some(id)) => id,
            // A subagent with no id of its own stands for its parent.
            (ScopeKey::Session(parent), None) if *parent != self.session => parent.clone(),
            (_, None) => anonymous_session(&self.invocation),
        }
    }
}

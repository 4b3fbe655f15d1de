//! One connection as its requests see it: who is at the other end.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::api::Caller;
use crate::gateway::http::listener::Guard;
use crate::lock::lock;
use crate::ops::{Core, Invocation};

pub struct Line {
    /// Only a connection over TCP has one.
    pub guard: Option<Arc<Guard>>,
    attendee: Mutex<Option<Attendee>>,
}

/// Who made the last request, and most likely makes the next.
struct Attendee {
    /// The caller as it was written.
    written: Option<String>,
    caller: Arc<Caller>,
    /// It lasts at least as long as the connection.
    invocation: (Arc<Invocation>, watch::Receiver<()>),
}

impl Line {
    pub fn new(guard: Option<Arc<Guard>>) -> Arc<Self> {
        Arc::new(Self { guard, attendee: Mutex::default() })
    }

    pub fn identify(
        &self,
        core: &Arc<Core>,
        written: Option<&RawValue>,
    ) -> serde_json::Result<(Arc<Caller>, Arc<Invocation>)> {
        let written = written.map(RawValue::get);
        let mut last = lock(&self.attendee);
        if let Some(last) = last.as_ref().filter(|last| last.written.as_deref() == written) {
            return Ok((last.caller.clone(), last.invocation.0.clone()));
        }
        let caller = Arc::new(match written.map(serde_json::from_str::<Caller>).transpose()? {
            None => core.resolver.stranger(),
            Some(caller) if self.guard.is_none() && caller.cwd != Path::new("") => caller,
            // What comes over TCP chooses nothing of this machine: no directory, variable, file or program.
            Some(caller) => {
                let Caller { cwd, env, config, .. } = core.resolver.stranger();
                Caller { cwd, env, config, pid: None, server: None, ..caller }
            }
        });
        let id = caller.invocation.as_deref();
        let kept =
            last.take().map(|last| last.invocation).filter(|(last, _)| id.is_none_or(|id| id == last.id));
        let invocation = kept.unwrap_or_else(|| {
            let invocation = core.invocation(id);
            (invocation.clone(), invocation.connections.subscribe())
        });
        let known = (caller.clone(), invocation.0.clone());
        *last = Some(Attendee { written: written.map(str::to_owned), caller, invocation });
        Ok(known)
    }
}

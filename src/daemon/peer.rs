//! Identifies the caller at the other end of a connection.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::value::RawValue;
use tokio::sync::watch;

use super::admission::Admission;
use crate::api::Caller;
use crate::gateway::http::listener::Guard;
use crate::lock::lock;
use crate::ops::{Core, Invocation};

/// How a connection has come in.
pub enum Channel {
    /// By the daemon's socket, or from inside this process.
    Local,
    /// With the check for the token, host and origin of each request.
    Tcp(Arc<Guard>),
    /// With the identity that the peer has proved.
    Iroh(String),
}

pub struct Peer {
    pub channel: Channel,
    /// The process that connected. Only a connection to the unix socket has one.
    pub pid: Option<u32>,
    /// The entry of the config that let in its last request, if one did.
    pub admission: Mutex<Option<Admission>>,
    last_caller: Mutex<Option<LastCaller>>,
}

/// The caller of the connection's last request. It is kept, since the next request usually has the same one.
struct LastCaller {
    /// The caller's JSON, as the request had it.
    json: Option<String>,
    caller: Arc<Caller>,
    /// Holding this keeps the invocation alive while the connection is open.
    invocation: Arc<Invocation>,
    /// Counts this connection among those of the invocation.
    _connection: watch::Receiver<()>,
}

impl Peer {
    pub fn new(channel: Channel, pid: Option<u32>) -> Arc<Self> {
        Arc::new(Self { channel, pid, admission: Mutex::default(), last_caller: Mutex::default() })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.channel, Channel::Local)
    }

    /// The caller of a request, and the invocation that the request belongs to.
    pub fn identify(
        &self,
        core: &Arc<Core>,
        caller_json: Option<&RawValue>,
    ) -> serde_json::Result<(Arc<Caller>, Arc<Invocation>)> {
        let json = caller_json.map(RawValue::get);
        let mut last = lock(&self.last_caller);
        if let Some(last) = last.as_ref().filter(|last| last.json.as_deref() == json) {
            return Ok((last.caller.clone(), last.invocation.clone()));
        }
        let caller = Arc::new(self.parse_caller(core, json)?);
        let invocation = match (&caller.invocation, &*last) {
            // A caller without an invocation id has one invocation for each connection.
            (None, Some(last)) => last.invocation.clone(),
            (id, _) => core.invocation(id.as_deref()),
        };
        *last = Some(LastCaller {
            json: json.map(str::to_owned),
            caller: caller.clone(),
            _connection: invocation.connections.subscribe(),
            invocation: invocation.clone(),
        });
        Ok((caller, invocation))
    }

    fn parse_caller(&self, core: &Core, json: Option<&str>) -> serde_json::Result<Caller> {
        let Some(json) = json else { return Ok(core.resolver.default_caller()) };
        let caller: Caller = serde_json::from_str(json)?;
        if self.is_local() && caller.cwd != Path::new("") {
            return Ok(caller);
        }
        // A remote caller may not choose a directory, variable, file or program on this machine.
        let Caller { cwd, env, config, .. } = core.resolver.default_caller();
        Ok(Caller { cwd, env, config, pid: None, umask: None, server: None, ..caller })
    }
}

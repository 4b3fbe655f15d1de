//! Decides whether a request from another machine is let in, and what it may do.

use std::time::Duration;

use http::{HeaderMap, Response};

use super::peer::{Channel, Peer};
use super::reply;
use crate::api::operations::*;
use crate::api::{Body, Caller, Operation};
use crate::auth::token::Holder;
use crate::config::access::Access;
use crate::config::settings::{self, Pairs, Setting};
use crate::error::{Error, Kind, Result};
use crate::gateway::http::listener::unauthorized;
use crate::lock::lock;
use crate::ops::Core;

/// A guest's sessions are named after the start of its iroh identity.
const SHORT_ID_LENGTH: usize = 10;
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What a guest may do: find and use tools, resources and prompts. All else would show or change what others do.
const GUEST_OPERATIONS: [&str; 31] = [
    Ls::NAME,
    Search::NAME,
    Compare::NAME,
    ListTools::NAME,
    Types::NAME,
    RawTools::NAME,
    Overview::NAME,
    Call::NAME,
    ListResources::NAME,
    ReadResource::NAME,
    ListPrompts::NAME,
    GetPrompt::NAME,
    WatchResource::NAME,
    Complete::NAME,
    Offers::NAME,
    Changes::NAME,
    ListQuestions::NAME,
    Answer::NAME,
    Resume::NAME,
    ListTasks::NAME,
    GetTask::NAME,
    TaskResult::NAME,
    CancelTask::NAME,
    Exec::NAME,
    ResultLimit::NAME,
    SaveArtifact::NAME,
    ReadArtifact::NAME,
    ScriptGlobals::NAME,
    Functions::NAME,
    Diagnose::NAME,
    RecordScript::NAME,
];

/// The holder of a token or an identity that may not do everything.
pub struct Guest {
    name: String,
    access: Access,
}

impl Guest {
    pub fn limit(guest: Option<&Self>, caller: Caller) -> Caller {
        match guest {
            Some(Self { name, access }) => caller.limited(name, access),
            None => caller,
        }
    }
}

/// An entry of `daemon.tokens` or `daemon.irohPeers`, as it was when it let a request in.
#[derive(Clone)]
pub struct Admission {
    setting: &'static Setting<Pairs>,
    key: String,
    access: Access,
}

/// Returns `None` for a caller who may do everything. The config is read each time, so a removal holds at once.
pub async fn admit(
    core: &Core,
    peer: &Peer,
    headers: &HeaderMap,
) -> Result<Option<Guest>, Box<Response<Body>>> {
    let (name, admission) = match &peer.channel {
        Channel::Local => return Ok(None),
        Channel::Tcp(guard) => match guard.admit(headers)? {
            Holder::Owner => return Ok(None),
            Holder::Named(name) => {
                let access = listed(core, &settings::TOKENS, &name).await.ok().flatten();
                let access = access.ok_or_else(unauthorized)?;
                (name.clone(), Admission { setting: &settings::TOKENS, key: name, access })
            }
        },
        Channel::Iroh(id) => {
            let access = access_of_peer(core, id).await.map_err(reply::refusal)?;
            let name = id.chars().take(SHORT_ID_LENGTH).collect();
            (name, Admission { setting: &settings::IROH_PEERS, key: id.clone(), access })
        }
    };
    let access = admission.access.clone();
    *lock(&peer.admission) = Some(admission);
    Ok((!access.is_unlimited()).then_some(Guest { name, access }))
}

/// Returns once the entry that let in the peer's request has been changed or removed. A script or a stream of events
/// would otherwise go on with the old access.
pub async fn revoked(core: &Core, peer: &Peer) {
    loop {
        tokio::time::sleep(RECHECK_INTERVAL).await;
        let Some(Admission { setting, key, access }) = lock(&peer.admission).clone() else { continue };
        // A config with a typo in it keeps new requests out, and ends none.
        if listed(core, setting, &key).await.is_ok_and(|now| now != Some(access)) {
            return;
        }
    }
}

pub async fn access_of_peer(core: &Core, id: &str) -> Result<Access> {
    listed(core, &settings::IROH_PEERS, id).await?.ok_or_else(|| {
        Error::new(Kind::LoginNeeded, "the daemon does not know this machine's identity")
            .hint(format!("add \"{id}\": \"all\" to daemon.irohPeers in the config there"))
    })
}

async fn listed(core: &Core, setting: &Setting<Pairs>, name: &str) -> Result<Option<Access>> {
    let own = core.resolver.daemon_settings().await?;
    let access = Access::listed(&own.settings, setting, name)?;
    if access.is_none() && own.is_config_broken {
        return Err(Error::config("the daemon cannot read its config").hint("run `mcpx doctor` there"));
    }
    Ok(access)
}

pub fn check_operation(caller: &Caller, operation: &str) -> Result<()> {
    match &caller.guest {
        Some(name) if !GUEST_OPERATIONS.contains(&operation) => Err(Error::new(
            Kind::Denied,
            format!("{name} may only find and use tools here, so the request {operation:?} is refused"),
        )
        .hint("the daemon's user can give it the access \"all\"")),
        _ => Ok(()),
    }
}

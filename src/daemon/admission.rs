//! Decides whether a request from another machine is let in, and what it may do.

use http::{HeaderMap, Response};

use super::peer::{Door, Peer};
use super::reply;
use crate::api::operations::*;
use crate::api::{Body, Caller, Operation};
use crate::auth::token::Holder;
use crate::config::access::Access;
use crate::config::settings::{self, Pairs, Setting};
use crate::error::{Error, Kind, Result};
use crate::gateway::http::listener::unauthorized;
use crate::ops::Core;

/// A guest's sessions are named after the start of its iroh identity.
const SHORT_ID_LENGTH: usize = 10;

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

/// Returns `None` for a caller who may do everything. The config is read each time, so a removal holds at once.
pub async fn admit(
    core: &Core,
    peer: &Peer,
    headers: &HeaderMap,
) -> Result<Option<Guest>, Box<Response<Body>>> {
    let (name, access) = match &peer.door {
        Door::Local => return Ok(None),
        Door::Tcp(guard) => match guard.admit(headers)? {
            Holder::Owner => return Ok(None),
            Holder::Named(name) => {
                let access = listed(core, &settings::TOKENS, &name).await.ok().flatten();
                (name, access.ok_or_else(unauthorized)?)
            }
        },
        Door::Iroh(id) => (
            id.chars().take(SHORT_ID_LENGTH).collect(),
            access_of_peer(core, id).await.map_err(reply::refusal)?,
        ),
    };
    Ok((!access.is_unlimited()).then_some(Guest { name, access }))
}

pub async fn access_of_peer(core: &Core, id: &str) -> Result<Access> {
    listed(core, &settings::IROH_PEERS, id).await?.ok_or_else(|| {
        Error::new(Kind::LoginNeeded, "the daemon does not know this machine's identity")
            .hint(format!("add \"{id}\": \"all\" to daemon.irohPeers in the config there"))
    })
}

async fn listed(core: &Core, setting: &Setting<Pairs>, name: &str) -> Result<Option<Access>> {
    Access::listed(&core.resolver.daemon_settings().await?.settings, setting, name)
}

pub fn check_operation(caller: &Caller, operation: &str) -> Result<()> {
    match &caller.guest {
        Some(name) if !GUEST_OPERATIONS.contains(&operation) => Err(Error::new(
            Kind::Denied,
            format!("{name} may only find and use tools here, and {operation} is more"),
        )
        .hint("the daemon's user can give it the access \"all\"")),
        _ => Ok(()),
    }
}

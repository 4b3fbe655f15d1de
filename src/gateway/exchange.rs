//! One request of a host: its caller, and the notices on the way to its result.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};

use super::host::{Host, Outbox};
use super::revision;
use super::rpc::{self, Fault};
use super::terms::{self, Terms};
use crate::api::questions::Answerer;
use crate::api::script::Output;
use crate::api::{Caller, Client, Notice, PARENT_SESSION};
use crate::config::choices::Revision;
use crate::lock::lock;

/// Where hosts say whose request it is: mcpx's own key, then opencode's and Codex's.
const SESSION_KEYS: [&str; 3] = ["dev.mcpx/session", "ai.opencode/sessionID", "threadId"];

pub struct Exchange {
    pub host: Arc<Host>,
    pub id: Value,
    pub params: Value,
    pub terms: Terms,
    pub out: Outbox,
    pub caller: Caller,
    pub client: Client,
    /// mcpx's warnings, and a script's output, which go with the result.
    pub remarks: Arc<Mutex<Remarks>>,
}

#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    pub output: Vec<Output>,
    size: usize,
}

/// A script's output past this is dropped.
const MAX_OUTPUT: usize = 64 << 20;

impl Exchange {
    pub async fn answer(host: &Arc<Host>, mut message: Value, out: Outbox) -> Result<Value, Fault> {
        let terms = terms::of_request(&message)?.unwrap_or_else(|| lock(&host.terms).clone());
        let params = message["params"].take();
        let template = &host.gateway.caller;
        let named = SESSION_KEYS
            .iter()
            .find_map(|key| params["_meta"][key].as_str().filter(|id| !id.is_empty()))
            .map(str::to_owned);
        let mut caller = Caller {
            session: named.or_else(|| template.session()).or_else(|| host.session.clone()),
            // Each request is a command of its own, and so takes its own turn at an exclusive server.
            invocation: Some(crate::digest::random_id()[..12].to_owned()),
            answerer: Answerer::Host(revision::capabilities(&terms)),
            log_level: terms.log_level,
            ..template.clone()
        };
        // Codex names the thread that the user started beside a subagent's own.
        let is_codexs = caller.session.as_deref().is_some_and(|id| params["_meta"]["threadId"] == id);
        caller.env.extend(
            params["_meta"]["sessionId"].as_str().filter(|_| is_codexs).map(|root| (PARENT_SESSION, root)),
        );
        let method = message["method"].as_str().unwrap_or_default();
        if caller.session.is_some()
            && caller.session == host.session
            && !["initialize", "ping", "server/discover"].contains(&method)
        {
            host.has_used_its_session.store(true, Ordering::Relaxed);
        }
        let remarks = Arc::<Mutex<Remarks>>::default();
        let heard = remarks.clone();
        let outbox = out.clone();
        let token = params["_meta"].get("progressToken").cloned();
        let revision = terms.revision;
        let client = Client::new(&caller, host.gateway.transport.clone())?.hearing(move |notice| {
            if let Some(notification) = hear(notice, token.as_ref(), revision, &mut lock(&heard)) {
                let _ = outbox.try_send(notification);
            }
        });
        let mut exchange = Self {
            host: host.clone(),
            id: message["id"].clone(),
            params,
            terms,
            out,
            caller,
            client,
            remarks,
        };
        match exchange.dispatch(method).await {
            Ok(result) => Ok(revision::result(method, result, revision)),
            Err(Fault::InputRequired(result)) => Err(Fault::InputRequired(revision::stamped(result))),
            Err(fault) => Err(fault),
        }
    }

    pub fn is_stateless(&self) -> bool {
        self.terms.revision == Revision::STATELESS
    }

    /// The host's own members of `_meta`, which are for the server.
    pub fn foreign_meta(&self) -> Map<String, Value> {
        let is_for_us = |key: &str| {
            key == "progressToken"
                || key.starts_with("io.modelcontextprotocol/")
                || key.starts_with("dev.mcpx/")
        };
        let meta = self.params["_meta"].as_object().into_iter().flatten();
        meta.filter(|(key, _)| !is_for_us(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// The notification that a notice becomes, if any.
fn hear(notice: Notice, token: Option<&Value>, revision: Revision, remarks: &mut Remarks) -> Option<Value> {
    match notice {
        Notice::Progress { progress, total, message } => {
            let mut params = json!({"progressToken": token?, "progress": progress});
            total.into_iter().for_each(|total| params["total"] = total.into());
            message
                .filter(|_| revision >= Revision::March2025)
                .into_iter()
                .for_each(|message| params["message"] = message.into());
            return Some(rpc::notification("progress", params));
        }
        Notice::Log { params } => return Some(rpc::notification("message", params)),
        Notice::Warning { message } if !remarks.warnings.contains(&message) => remarks.warnings.push(message),
        Notice::Script { output } if remarks.size < MAX_OUTPUT => {
            remarks.size += output.size();
            remarks.output.push(output);
        }
        _ => {}
    }
    None
}

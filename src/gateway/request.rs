//! One request from a host: who its caller is, and what happens to the daemon's notices while it runs.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};

use super::host::{Host, Outbox};
use super::negotiation::Negotiated;
use super::revision;
use super::rpc::{Notification, Outgoing, Request, RequestError};
use crate::api::questions::Answerer;
use crate::api::script::Output;
use crate::api::{Caller, Client, Notice, PARENT_SESSION};
use crate::config::choices::Revision;
use crate::digest::random_id;
use crate::lock::lock;

/// The members of `_meta` in which a host may name the session: mcpx's own, opencode's and Codex's.
const SESSION_KEYS: [&str; 3] = ["dev.mcpx/session", "ai.opencode/sessionID", "threadId"];
/// These methods never start an instance.
const METHODS_WITHOUT_INSTANCES: [&str; 3] = ["initialize", "ping", "server/discover"];
/// A script's output after this many bytes is dropped.
const MAX_OUTPUT_SIZE: usize = 64 << 20;

/// A request that is being handled. The methods for each kind of request are in the other files here.
pub struct HostRequest {
    pub host: Arc<Host>,
    pub id: Value,
    pub params: Value,
    pub negotiated: Negotiated,
    pub outbox: Outbox,
    pub caller: Caller,
    /// The client for the daemon.
    pub client: Client,
    pub collected: Arc<Mutex<Collected>>,
}

/// The notices that are kept until the request ends, to be added to its result.
#[derive(Default)]
pub struct Collected {
    pub warnings: Vec<String>,
    /// Those of the `warnings` that say that mcpx declined a question.
    pub declined_questions: Vec<String>,
    pub script_output: Vec<Output>,
    script_output_size: usize,
}

impl HostRequest {
    /// Runs a request, and returns its result in the form that the host's revision expects.
    pub async fn handle(host: &Arc<Host>, request: Request, outbox: Outbox) -> Result<Value, RequestError> {
        let Request { id, method, params } = request;
        let negotiated = match Negotiated::from_stateless_request(Some(&method), &params)? {
            Some(negotiated) => negotiated,
            None => lock(&host.negotiated).clone(),
        };
        let revision = negotiated.revision;
        let caller = caller_for(host, &params["_meta"], &negotiated);
        let is_in_host_session = caller.session.is_some() && caller.session == host.session;
        if is_in_host_session && !METHODS_WITHOUT_INSTANCES.contains(&method.as_str()) {
            host.has_used_session.store(true, Ordering::Relaxed);
        }

        // A subscription never ends, so it must not take a permit.
        let needs_permit =
            method != "subscriptions/listen" && !METHODS_WITHOUT_INSTANCES.contains(&method.as_str());
        let _permit = if needs_permit { host.gateway.permits.acquire().await.ok() } else { None };

        let collected = Arc::<Mutex<Collected>>::default();
        let notices = NoticeHandler {
            outbox: outbox.clone(),
            collected: collected.clone(),
            progress_token: params["_meta"].get("progressToken").cloned(),
            revision,
        };
        let client = Client::new(&caller, host.gateway.transport.clone())?;
        let client = client.with_notice_handler(move |notice| notices.handle(notice));

        let mut request =
            Self { host: host.clone(), id, params, negotiated, outbox, caller, client, collected };
        match request.dispatch(&method).await {
            Ok(result) => Ok(revision::adapt_result(&method, result, revision)),
            Err(RequestError::InputRequired(result)) => {
                Err(RequestError::InputRequired(revision::with_server_info(result)))
            }
            Err(error) => Err(error),
        }
    }

    pub fn is_stateless(&self) -> bool {
        self.negotiated.revision == Revision::STATELESS
    }

    /// The members of the request's `_meta` that are passed on to the server.
    pub fn meta_for_server(&self) -> Map<String, Value> {
        let mut meta = self.params["_meta"].as_object().cloned().unwrap_or_default();
        meta.retain(|key, _| {
            key != "progressToken"
                && !key.starts_with("io.modelcontextprotocol/")
                && !key.starts_with("dev.mcpx/")
        });
        meta
    }
}

fn caller_for(host: &Host, meta: &Value, negotiated: &Negotiated) -> Caller {
    let template = &host.gateway.caller;
    let named_session = SESSION_KEYS.iter().find_map(|key| meta[key].as_str().filter(|id| !id.is_empty()));
    let mut caller = Caller {
        session: named_session
            .map(str::to_owned)
            .or_else(|| template.session())
            .or_else(|| host.session.clone()),
        // Each request counts as a separate command, so each waits for its own turn at an exclusive server.
        invocation: Some(random_id()[..12].to_owned()),
        answerer: Answerer::Host(revision::capabilities(negotiated)),
        log_level: negotiated.log_level,
        ..template.clone()
    };
    // In Codex, `threadId` may be a subagent's thread. `sessionId` is the thread that the user started.
    let is_codex_thread = caller.session.as_deref().is_some_and(|id| meta["threadId"] == id);
    if is_codex_thread && let Some(parent) = meta["sessionId"].as_str() {
        caller.env.extend([(PARENT_SESSION, parent)]);
    }
    caller
}

/// Forwards progress and log messages to the host at once, and collects warnings and script output.
struct NoticeHandler {
    outbox: Outbox,
    collected: Arc<Mutex<Collected>>,
    /// `None` if the host did not ask for progress.
    progress_token: Option<Value>,
    revision: Revision,
}

impl NoticeHandler {
    fn handle(&self, notice: Notice) {
        let mut collected = lock(&self.collected);
        match notice {
            Notice::Progress { progress, total, message } => {
                let Some(token) = &self.progress_token else { return };
                let mut params = json!({"progressToken": token, "progress": progress});
                if let Some(total) = total {
                    params["total"] = total.into();
                }
                if let Some(message) = message
                    && self.revision >= Revision::March2025
                {
                    params["message"] = message.into();
                }
                self.notify("progress", params);
            }
            Notice::Log { params } => self.notify("message", params),
            Notice::Warning { message, declined } if !collected.warnings.contains(&message) => {
                if declined {
                    collected.declined_questions.push(message.clone());
                }
                collected.warnings.push(message);
            }
            Notice::Script { output } if collected.script_output_size < MAX_OUTPUT_SIZE => {
                collected.script_output_size += output.size();
                collected.script_output.push(output);
            }
            _ => {}
        }
    }

    /// Drops the notification if the host reads too slowly.
    fn notify(&self, name: &str, params: Value) {
        let _ = self.outbox.try_send(Outgoing::Notification(Notification::new(name, params)));
    }
}

//! One request from a host: who its caller is, and what happens to the daemon's notices while it runs.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Number, Value, json};
use tokio::sync::mpsc;

use super::host::{Host, OUTBOX_SIZE, Outbox};
use super::negotiation::Negotiated;
use super::revision;
use super::rpc::{Notification, Outgoing, Request, RequestError};
use super::tasks::{self, Task};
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
    /// Set if the request may become a task.
    pub task: Option<Arc<Task>>,
}

/// The notices that are kept until the request ends, to be added to its result.
#[derive(Default)]
pub struct Collected {
    pub warnings: Vec<String>,
    /// Those of the `warnings` that say that mcpx declined a question.
    pub declined_questions: Vec<String>,
    pub script_output: Vec<Output>,
    script_output_size: usize,
    /// How many waits for approval the host was told of, as progress.
    approvals: u64,
}

impl HostRequest {
    /// Runs a request, and returns its result in the form that the host's revision expects.
    pub async fn handle(host: &Arc<Host>, request: Request, outbox: Outbox) -> Result<Value, RequestError> {
        let negotiated = match Negotiated::from_stateless_request(Some(&request.method), &request.params)? {
            Some(negotiated) => negotiated,
            None => lock(&host.negotiated).clone(),
        };
        let calls_a_server = request.method == "tools/call"
            && (host.gateway.passthrough.is_some() || request.params["name"] == "mcpx_call");
        if calls_a_server
            && tasks::is_declared(&negotiated)
            && let Some(task) = host.tasks.prepare()
        {
            // A task outlives the response, so it gets an outbox that does not keep the host's stream open.
            let (own_outbox, messages) = mpsc::channel(OUTBOX_SIZE);
            let call = Self::run(host.clone(), request, negotiated, own_outbox, Some(task.clone()));
            return host.tasks.run(task, Box::pin(call), messages, outbox).await;
        }
        Self::run(host.clone(), request, negotiated, outbox, None).await
    }

    async fn run(
        host: Arc<Host>,
        request: Request,
        negotiated: Negotiated,
        outbox: Outbox,
        task: Option<Arc<Task>>,
    ) -> Result<Value, RequestError> {
        let Request { id, method, params } = request;
        let revision = negotiated.revision;
        let capabilities = capabilities_for(&host, &negotiated, task.is_some());
        let caller = caller_for(&host, &params["_meta"], &negotiated, capabilities);
        let is_in_host_session = caller.session.is_some() && caller.session == host.session;
        if is_in_host_session && !METHODS_WITHOUT_INSTANCES.contains(&method.as_str()) {
            host.has_used_session.store(true, Ordering::Relaxed);
        }

        // A subscription never ends, so it must not take a permit. Running tasks may hold all the permits.
        let needs_permit = method != "subscriptions/listen"
            && !tasks::METHODS.contains(&method.as_str())
            && !METHODS_WITHOUT_INSTANCES.contains(&method.as_str());
        let _permit = if needs_permit { host.gateway.permits.acquire().await.ok() } else { None };

        let collected = Arc::<Mutex<Collected>>::default();
        let notices = NoticeHandler {
            outbox: outbox.clone(),
            collected: collected.clone(),
            progress_token: params["_meta"].get("progressToken").cloned(),
            revision,
            task: task.clone(),
        };
        let client = Client::new(&caller, host.gateway.transport.clone())?;
        let on_capture = host.gateway.on_capture;
        let client = client.with_notice_handler(move |notice| match notice {
            Notice::Trace { .. } | Notice::Tape { .. } => on_capture(notice),
            notice => notices.handle(notice),
        });

        let mut request =
            Self { host: host.clone(), id, params, negotiated, outbox, caller, client, collected, task };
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

/// The host's capabilities, for the daemon. The tasks extension is an object if the host will follow this call's
/// task, `false` if the server must not start one, and absent if the gateway will wait for it.
fn capabilities_for(host: &Host, negotiated: &Negotiated, may_become_task: bool) -> Value {
    let mut capabilities = revision::capabilities(negotiated);
    if may_become_task {
        return capabilities;
    }
    let mut extensions = capabilities["extensions"].as_object().cloned().unwrap_or_default();
    extensions.shift_remove(tasks::EXTENSION);
    if !host.gateway.waits_for_tasks && !tasks::is_declared(negotiated) {
        extensions.insert(tasks::EXTENSION.into(), false.into());
    }
    if !extensions.is_empty() || capabilities.get("extensions").is_some() {
        capabilities["extensions"] = extensions.into();
    }
    capabilities
}

fn caller_for(host: &Host, meta: &Value, negotiated: &Negotiated, capabilities: Value) -> Caller {
    let template = &host.gateway.caller;
    let named_session = SESSION_KEYS.iter().find_map(|key| meta[key].as_str().filter(|id| !id.is_empty()));
    let mut caller = Caller {
        session: named_session
            .map(str::to_owned)
            .or_else(|| template.session())
            .or_else(|| host.session.clone()),
        // Each request counts as a separate command, so each waits for its own turn at an exclusive server.
        invocation: Some(random_id()[..12].to_owned()),
        answerer: Answerer::Host(capabilities),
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
    task: Option<Arc<Task>>,
}

impl NoticeHandler {
    fn handle(&self, notice: Notice) {
        let mut collected = lock(&self.collected);
        match notice {
            // Progress must increase, and the wait for approval has taken the value 0.
            Notice::Progress { progress, .. }
                if collected.approvals > 0 && progress.as_f64() == Some(0.0) => {}
            Notice::Progress { progress, total, message } => self.report_progress(progress, total, message),
            Notice::Approval { message, .. } => {
                self.report_progress(collected.approvals.into(), None, Some(message));
                collected.approvals += 1;
            }
            Notice::Task => {
                if let Some(task) = &self.task {
                    task.start();
                }
            }
            Notice::Status { message } => {
                if let Some(task) = &self.task {
                    task.set_message(message);
                }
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

    fn report_progress(&self, progress: Number, total: Option<Number>, message: Option<String>) {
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

    /// Drops the notification if the host reads too slowly.
    fn notify(&self, name: &str, params: Value) {
        let _ = self.outbox.try_send(Outgoing::Notification(Notification::new(name, params)));
    }
}

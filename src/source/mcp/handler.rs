//! Handles the notifications and the requests that a server sends to mcpx.
//!
//! The decoder passes each notification here as soon as it reads it. A notification therefore reaches
//! the caller before the result that follows it. The server's requests (its questions) come through
//! rmcp, each inside a `WrappedRequest`.

use std::sync::{Arc, Mutex, MutexGuard};

use rmcp::model::{ClientConfig, CustomRequest, CustomResult, ErrorCode, Implementation, ProtocolVersion};
use rmcp::service::{RequestContext, RoleClient};
use rmcp::{ClientHandler, ErrorData};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::in_flight::{InFlightRequest, InFlightRequests, related_task};
use super::wire::Wire;
use crate::api::Notice;
use crate::api::questions::{Action, Answers, Method, Question, Questions};
use crate::config::choices::LogLevel;
use crate::error::Result;
use crate::lock::lock;
use crate::source::Definition;
use crate::source::{Context, MAX_TASK_LIFE, Tracer};

/// The method of a request whose params are a `WrappedRequest`.
pub const WRAPPED_REQUEST: &str = "dev.mcpx/question";

/// A server's request, wrapped so that rmcp does not parse it and drop the members it does not know.
#[derive(Serialize)]
pub struct WrappedRequest {
    pub method: String,
    pub params: Value,
    /// Over HTTP, the id of the request whose response carried this one.
    pub origin: Option<i64>,
}

impl WrappedRequest {
    /// Moves the params out unchanged. Deserializing them would rewrite some numbers.
    fn from_params(mut wrapper: Value) -> Self {
        Self {
            method: wrapper["method"].as_str().unwrap_or_default().to_owned(),
            origin: wrapper["origin"].as_i64(),
            params: wrapper.get_mut("params").map(Value::take).unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub struct Handler(Arc<HandlerState>);

pub struct HandlerState {
    pub definition: Arc<Definition>,
    /// Notified when the server's tools, prompts or resources may have changed.
    pub list_changed: Notify,
    /// Notified when a request is added to `in_flight`.
    request_added: Notify,
    pub in_flight: Mutex<InFlightRequests>,
    pub wire: Wire,
    watchers: Mutex<Vec<Watcher>>,
}

/// A caller who wants to know when a resource changes.
pub struct Watcher {
    pub uri: String,
    pub context: Context,
    /// Unique among the watchers. With a stateless server, it is the id of the `subscriptions/listen` request.
    pub id: i64,
}

impl Watcher {
    /// Whether `uri` names the watched resource or a part of it.
    fn covers(&self, uri: &str) -> bool {
        let Some(rest) = uri.strip_prefix(self.uri.trim_end_matches('/')) else { return false };
        rest.is_empty() || rest.starts_with(['/', '#'])
    }
}

impl std::ops::Deref for Handler {
    type Target = HandlerState;

    fn deref(&self) -> &HandlerState {
        &self.0
    }
}

impl Handler {
    /// `starter` is the tracer of the caller that starts the instance.
    pub fn new(definition: &Arc<Definition>, starter: Option<Tracer>) -> Self {
        Self(Arc::new(HandlerState {
            definition: definition.clone(),
            list_changed: Notify::new(),
            request_added: Notify::new(),
            in_flight: Mutex::default(),
            wire: Wire::new(starter),
            watchers: Mutex::default(),
        }))
    }

    pub fn in_flight(&self) -> MutexGuard<'_, InFlightRequests> {
        lock(&self.in_flight)
    }

    pub fn add_request(&self, id: i64, request: InFlightRequest) {
        self.in_flight().add(id, request);
        self.request_added.notify_waiters();
    }

    pub fn watchers(&self) -> MutexGuard<'_, Vec<Watcher>> {
        lock(&self.watchers)
    }

    /// Adds the `roots` capability, but only if the instance has a root directory. Some servers, such
    /// as server-filesystem, replace their configured directories with the client's roots.
    pub fn with_roots(&self, mut capabilities: Value) -> Value {
        if self.definition.root.is_some() {
            capabilities["roots"] = json!({});
        }
        capabilities
    }

    /// Gets the answers to a stateless server's questions. The caller answers them, except that mcpx
    /// answers `roots/list` if the instance has a root directory or the caller has no roots.
    pub async fn answer_questions(&self, questions: Questions, context: &Context) -> Result<Answers> {
        let caller_has_roots =
            context.requester.as_ref().is_some_and(|requester| !requester.capabilities()["roots"].is_null());
        let uses_own_roots = self.definition.root.is_some() || !caller_has_roots;
        let mut answers = Answers::new();
        let mut for_caller = Questions::new();
        for (key, question) in questions {
            if uses_own_roots && Question::of(&question).method == Method::Roots {
                answers.insert(key, self.roots());
            } else {
                for_caller.insert(key, question);
            }
        }
        if !for_caller.is_empty() {
            answers.extend(context.ask(for_caller).await?);
        }
        Ok(answers)
    }

    /// The result of `roots/list`.
    fn roots(&self) -> Value {
        match self.definition.root.as_ref().map(url::Url::from_file_path) {
            Some(Ok(uri)) => json!({"roots": [{"uri": uri.as_str()}]}),
            _ => json!({"roots": []}),
        }
    }

    pub fn on_notification(&self, method: &str, params: &Value, origin: Option<i64>) {
        match method.trim_start_matches("notifications/") {
            "progress" => self.forward_progress(params),
            "message" => self.forward_log_message(params, origin),
            "tools/list_changed" | "resources/list_changed" | "prompts/list_changed" => {
                self.list_changed.notify_one()
            }
            "subscriptions/acknowledged" => self.notify_watchers(Notice::Listening, params, None),
            "resources/updated" => {
                let uri = params["uri"].as_str().unwrap_or_default();
                self.notify_watchers(Notice::Updated { uri: uri.to_owned() }, params, Some(uri));
            }
            _ => {}
        }
    }

    /// Notifies the watcher whose subscription `params` names. If they name none, notifies the watchers of `uri`.
    fn notify_watchers(&self, notice: Notice, params: &Value, uri: Option<&str>) {
        let subscription_id = params["_meta"]["io.modelcontextprotocol/subscriptionId"].as_i64();
        for watcher in self.watchers().iter() {
            let is_recipient = match subscription_id {
                Some(id) => id == watcher.id,
                None => uri.is_some_and(|uri| watcher.covers(uri)),
            };
            if is_recipient {
                watcher.context.notify(notice.clone());
            }
        }
    }

    fn forward_progress(&self, params: &Value) {
        let Some(progress) = params["progress"].as_number().cloned() else { return };
        let total = params["total"].as_number().cloned();
        let message = params["message"].as_str().map(str::to_owned);
        let in_flight = self.in_flight();
        if let Some(request) =
            in_flight.iter().find(|request| request.progress_token == params["progressToken"])
        {
            request.context.notify(Notice::Progress { progress, total, message });
        }
    }

    /// Writes the message to the daemon's log, and passes it to the caller if they asked for its level.
    fn forward_log_message(&self, params: &Value, origin: Option<i64>) {
        let level = LogLevel::deserialize(&params["level"]).unwrap_or(LogLevel::Info);
        let data = &params["data"];
        self.definition.log(level, "log", &data.as_str().map_or_else(|| data.to_string(), str::to_owned));

        let mut in_flight = self.in_flight();
        let Some(request) = in_flight.find_owner(origin, params) else { return };
        let min_level = request.context.requester.as_ref().and_then(|requester| requester.log_level);
        if min_level.is_some_and(|min_level| level >= min_level) {
            let mut params = params.clone();
            self.definition.secrets.redact_json(&mut params);
            request.context.notify(Notice::Log { params });
        }
    }

    /// Waits until a caller is waiting for the task that a question belongs to, and returns their context.
    async fn context_for_task_question(&self, params: &Value) -> Context {
        loop {
            let request_added = self.request_added.notified();
            if let Some(request) = self.in_flight().find_owner(None, params) {
                return request.context.clone();
            }
            request_added.await;
        }
    }

    /// The context of the request that a question belongs to. If that request cannot be determined,
    /// every caller with a request in flight gets a warning.
    fn context_for_question(&self, origin: Option<i64>, params: &Value) -> Option<Context> {
        let mut in_flight = self.in_flight();
        if let Some(request) = in_flight.find_owner(origin, params) {
            request.questions_asked += 1;
            return Some(request.context.clone());
        }
        let server = &self.definition.name;
        let file = self.definition.file.display();
        let message = format!(
            "{server} asked a question, and it was declined: mcpx cannot tell whose call it belongs to; \
             set mcpx.sharing to \"exclusive\" for it in {file}"
        );
        tracing::warn!(server, "{message}");
        for request in in_flight.iter() {
            request.context.notify(Notice::Warning { message: message.clone(), declined: true });
        }
        None
    }
}

/// rmcp's default methods answer `ping`.
impl ClientHandler for Handler {
    /// Callers share an instance, so this declares every capability that any caller might have.
    fn get_info(&self) -> ClientConfig {
        let capabilities = self.with_roots(json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}}));
        let pinned_version = self
            .definition
            .pool_options
            .protocol
            .and_then(|revision| serde_json::from_value(json!(revision)).ok());
        ClientConfig::new(
            serde_json::from_value(capabilities).unwrap_or_default(),
            Implementation::new("mcpx", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(pinned_version.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE))
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        rmcp_context: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        let WrappedRequest { method, params, origin } =
            WrappedRequest::from_params(request.params.unwrap_or_default());
        // rmcp cancels this token if the server withdraws its question.
        let withdrawn = rmcp_context.ct;
        let refusal = |message: String| ErrorData::new(ErrorCode::INVALID_REQUEST, message, None);

        let context = match Method::parse(&method) {
            Method::Roots => return Ok(CustomResult(self.roots())),
            Method::Unknown(_) => {
                return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Method not found", None));
            }
            Method::Elicitation | Method::Sampling if related_task(&params).is_some() => {
                let waiting = tokio::time::timeout(MAX_TASK_LIFE, self.context_for_task_question(&params));
                withdrawn.run_until_cancelled(waiting).await.and_then(Result::ok)
            }
            Method::Elicitation | Method::Sampling => self.context_for_question(origin, &params),
        };
        let Some(context) = context else {
            return match Method::parse(&method) {
                Method::Elicitation => Ok(CustomResult(Action::Decline.to_answer())),
                _ => Err(refusal("no one is there to answer".into())),
            };
        };

        let questions =
            Questions::from_iter([("question".into(), json!({"method": method, "params": params}))]);
        match withdrawn.run_until_cancelled(context.ask(questions)).await {
            Some(Ok(answers)) => Ok(CustomResult(answers.into_values().next().unwrap_or_default())),
            Some(Err(error)) => {
                // Warn the caller too: the server does not get the hint, and may not report the error.
                if !context.cancel.is_cancelled() {
                    let message = error.clone().about(&self.definition.name).to_string();
                    context.notify(Notice::Warning { message, declined: false });
                }
                Err(refusal(error.message))
            }
            None => Err(refusal("cancelled".into())),
        }
    }
}

//! Receives what a server sends unasked.
//!
//! The seam hands notifications over as they are read, so each reaches its caller before the result
//! that follows it. Questions come through rmcp, wrapped so that it leaves them as they are.

use std::sync::{Arc, Mutex, MutexGuard};

use rmcp::model::{ClientConfig, CustomRequest, CustomResult, ErrorCode, Implementation, ProtocolVersion};
use rmcp::service::{RequestContext, RoleClient};
use rmcp::{ClientHandler, ErrorData};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::flights::{Flights, related_task};
use crate::api::Notice;
use crate::api::questions::{ELICITATION, Questions, ROOTS, SAMPLING};
use crate::config::choices::LogLevel;
use crate::error::Result;
use crate::lock::lock;
use crate::resolve::Definition;
use crate::source::{Context, MAX_TASK};

/// The method of a wrapped question. Its params are the server's own `method` and `params`, and their `origin`.
pub const QUESTION: &str = "dev.mcpx/question";

/// rmcp's defaults answer `ping`.
#[derive(Clone)]
pub struct Handler(Arc<Shared>);

pub struct Shared {
    pub definition: Arc<Definition>,
    pub list_changed: Notify,
    /// Told of each new flight.
    pub took_off: Notify,
    flights: Mutex<Flights>,
    watchers: Mutex<Vec<Watcher>>,
}

/// A caller who follows a resource.
pub struct Watcher {
    pub uri: String,
    pub context: Context,
    /// Tells it from the others. In the stateless era it is the id of its `subscriptions/listen`.
    pub id: i64,
}

impl std::ops::Deref for Handler {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Handler {
    pub fn new(definition: &Arc<Definition>) -> Self {
        let (flights, watchers) = Default::default();
        Self(Arc::new(Shared {
            definition: definition.clone(),
            list_changed: Notify::new(),
            took_off: Notify::new(),
            flights,
            watchers,
        }))
    }

    pub fn flights(&self) -> MutexGuard<'_, Flights> {
        lock(&self.flights)
    }

    pub fn watchers(&self) -> MutexGuard<'_, Vec<Watcher>> {
        lock(&self.watchers)
    }

    /// Roots are claimed only where there is one: server-filesystem would swap the directories that
    /// it was configured with for ours.
    pub fn with_roots(&self, mut capabilities: Value) -> Value {
        if self.definition.root.is_some() {
            capabilities["roots"] = json!({});
        }
        capabilities
    }

    /// The scope answers for its roots, and the caller for the rest.
    pub async fn ask(&self, mut questions: Questions, context: &Context) -> Result<Questions> {
        let has_own_roots =
            |audience: &Arc<crate::source::Audience>| !audience.capabilities()["roots"].is_null();
        let are_ours = self.definition.root.is_some() || !context.audience.iter().any(has_own_roots);
        let mut answers = Questions::new();
        questions.retain(|key, question| {
            let is_answered = are_ours && question["method"] == ROOTS;
            answers.extend(is_answered.then(|| (key.clone(), self.roots())));
            !is_answered
        });
        if !questions.is_empty() {
            answers.extend(context.ask(questions).await?);
        }
        Ok(answers)
    }

    fn roots(&self) -> Value {
        let uris = self.definition.root.iter().filter_map(|dir| url::Url::from_file_path(dir).ok());
        json!({"roots": uris.map(|uri| json!({"uri": uri.as_str()})).collect::<Vec<_>>()})
    }

    pub fn notified(&self, method: &str, params: &Value, origin: Option<i64>) {
        let subscription = params["_meta"]["io.modelcontextprotocol/subscriptionId"].as_i64();
        let tell_watchers = |notice: Notice, is_meant: &dyn Fn(&Watcher) -> bool| {
            let watchers = self.watchers();
            let meant = watchers
                .iter()
                .filter(|watcher| subscription.map_or_else(|| is_meant(watcher), |id| id == watcher.id));
            meant.for_each(|watcher| watcher.context.tell(notice.clone()));
        };
        match method.trim_start_matches("notifications/") {
            "progress" => {
                let flights = self.flights();
                let flight = flights.all().find(|flight| flight.progress_token == params["progressToken"]);
                if let (Some(flight), Some(progress)) = (flight, params["progress"].as_number().cloned()) {
                    let total = params["total"].as_number().cloned();
                    let message = params["message"].as_str().map(str::to_owned);
                    flight.context.tell(Notice::Progress { progress, total, message });
                }
            }
            "message" => self.logged(params, origin),
            "tools/list_changed" | "resources/list_changed" | "prompts/list_changed" => {
                self.list_changed.notify_one()
            }
            "subscriptions/acknowledged" => tell_watchers(Notice::Listening, &|_| false),
            "resources/updated" => {
                let uri = params["uri"].as_str().unwrap_or_default();
                // It may name a part of the resource.
                let is_within = |watcher: &Watcher| {
                    uri.strip_prefix(watcher.uri.trim_end_matches('/'))
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#']))
                };
                tell_watchers(Notice::Updated { uri: uri.to_owned() }, &is_within);
            }
            _ => {}
        }
    }

    fn logged(&self, params: &Value, origin: Option<i64>) {
        let level = serde_json::from_value(params["level"].clone()).unwrap_or(LogLevel::Info);
        let data = &params["data"];
        self.definition.log(level, "log", &data.as_str().map_or_else(|| data.to_string(), str::to_owned));
        let mut flights = self.flights();
        let Some(context) = flights.owner(origin, params).map(|flight| &flight.context) else { return };
        if context.audience.iter().any(|audience| audience.log_level.is_some_and(|least| level >= least)) {
            let mut params = params.clone();
            self.definition.secrets.redact_json(&mut params);
            context.tell(Notice::Log { params });
        }
    }

    /// A task's question keeps until someone waits for that task.
    async fn asked_for_task(&self, params: &Value) -> Context {
        loop {
            let took_off = self.took_off.notified();
            if let Some(context) = self.flights().owner(None, params).map(|flight| flight.context.clone()) {
                return context;
            }
            took_off.await;
        }
    }

    /// The context of the call that a question belongs to. If that cannot be told, all who might have been meant hear why.
    fn asked(&self, origin: Option<i64>, params: &Value) -> Option<Context> {
        let mut flights = self.flights();
        if let Some(flight) = flights.owner(origin, params) {
            flight.questions += 1;
            return Some(flight.context.clone());
        }
        let server = &self.definition.name;
        let file = self.definition.file.display();
        let message = format!(
            "{server} asked a question, and it was declined: mcpx cannot tell whose call it belongs to; \
             set mcpx.sharing to \"exclusive\" for it in {file}"
        );
        tracing::warn!(server, "{message}");
        flights.all().for_each(|flight| flight.context.tell(Notice::Warning { message: message.clone() }));
        None
    }
}

impl ClientHandler for Handler {
    /// An instance is shared, so it is told of all that any caller might answer.
    fn get_info(&self) -> ClientConfig {
        let capabilities = self.with_roots(json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}}));
        let pinned =
            self.definition.policy.protocol.and_then(|revision| serde_json::from_value(json!(revision)).ok());
        ClientConfig::new(
            serde_json::from_value(capabilities).unwrap_or_default(),
            Implementation::new("mcpx", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(pinned.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE))
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        rmcp: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        let wrapped = request.params.unwrap_or_default();
        let method = wrapped["method"].as_str().unwrap_or_default();
        let params = &wrapped["params"];
        let refusal = |message: String| ErrorData::new(ErrorCode::INVALID_REQUEST, message, None);
        let context = match method {
            ROOTS => return Ok(CustomResult(self.roots())),
            ELICITATION | SAMPLING if related_task(params).is_some() => {
                let waiting = tokio::time::timeout(MAX_TASK, self.asked_for_task(params));
                rmcp.ct.run_until_cancelled(waiting).await.and_then(Result::ok)
            }
            ELICITATION | SAMPLING => self.asked(wrapped["origin"].as_i64(), params),
            _ => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Method not found", None)),
        };
        let Some(context) = context else {
            let declined = (method == ELICITATION).then(|| CustomResult(json!({"action": "decline"})));
            return declined.ok_or_else(|| refusal("no one is there to answer".into()));
        };
        let question =
            Questions::from_iter([("question".into(), json!({"method": method, "params": params}))]);
        match rmcp.ct.run_until_cancelled(context.ask(question)).await {
            Some(Ok(answers)) => Ok(CustomResult(answers.into_values().next().unwrap_or_default())),
            Some(Err(error)) => {
                // The server may not pass this on, and is not given the hint.
                let message = error.clone().about(&self.definition.name).to_string();
                if !context.cancel.is_cancelled() {
                    context.tell(Notice::Warning { message });
                }
                Err(refusal(error.message))
            }
            None => Err(refusal("cancelled".into())),
        }
    }
}

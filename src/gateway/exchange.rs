//! One request of a host: its terms, its caller, and the notices and questions on the way to its result.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::host::{Host, Outbox, Terms};
use super::revision;
use super::rpc::{self, Fault};
use crate::api::questions::{Answerer, Awaiting, Questions, Resume};
use crate::api::script::Output;
use crate::api::{Caller, Client, Notice, Operation, PARENT_SESSION};
use crate::config::choices::{LogLevel, Revision};
use crate::error::{Error, Kind};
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
const MOST_OUTPUT: usize = 64 << 20;

/// The terms that a stateless request brings, or `None` for a request of the older era.
pub fn own_terms(message: &Value) -> Result<Option<Terms>, Fault> {
    let meta = &message["params"]["_meta"];
    if meta.get(rpc::VERSION).is_none() && message["method"] != "server/discover" {
        return Ok(None);
    }
    let (Some(version), Some(capabilities)) =
        (meta[rpc::VERSION].as_str(), meta[rpc::CAPABILITIES].as_object())
    else {
        return Err(missing_meta());
    };
    if version.parse() != Ok(Revision::STATELESS) {
        return Err(unsupported_version(Some(version)));
    }
    let log_level = meta.get(rpc::LOG_LEVEL).map(log_level).transpose()?;
    Ok(Some(Terms { revision: Revision::STATELESS, capabilities: capabilities.clone().into(), log_level }))
}

pub fn unsupported_version(requested: Option<&str>) -> Fault {
    let data = json!({"supported": Revision::ALL, "requested": requested});
    Fault::with(rpc::UNSUPPORTED_VERSION, "Unsupported protocol version", data)
}

pub fn missing_meta() -> Fault {
    Fault::new(rpc::INVALID_PARAMS, format!("_meta needs {} and {}", rpc::VERSION, rpc::CAPABILITIES))
}

pub fn log_level(level: &Value) -> Result<LogLevel, Fault> {
    level
        .as_str()
        .unwrap_or_default()
        .parse()
        .map_err(|cause| Fault::new(rpc::INVALID_PARAMS, format!("the log level: {cause}")))
}

impl Exchange {
    pub async fn answer(host: &Arc<Host>, mut message: Value, out: Outbox) -> Result<Value, Fault> {
        let terms = own_terms(&message)?.unwrap_or_else(|| lock(&host.terms).clone());
        let (params, template) = (message["params"].take(), &host.gateway.caller);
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
        let (heard, outbox, token, revision) =
            (remarks.clone(), out.clone(), params["_meta"].get("progressToken").cloned(), terms.revision);
        let client = Client::new(&caller, host.gateway.way.clone())?.hearing(move |notice| {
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

    /// Runs an operation that may ask questions, or goes on with it where the host comes back with answers.
    ///
    /// The outer error ends the request. The inner one is the operation's.
    pub async fn converse(
        &self,
        operation: &impl Operation<Reply = Box<RawValue>>,
    ) -> Result<Result<Value, Error>, Fault> {
        let value = |raw: Box<RawValue>| {
            serde_json::from_str(raw.get())
                .map_err(|cause| Error::failed(format!("cannot pass on its result: {cause}")))
        };
        if !self.is_stateless() {
            let outcome = self.client.ask(operation).await;
            return Ok(self.client.follow(outcome, |awaiting| self.ask_host(awaiting)).await.and_then(value));
        }
        let given = match self.params.get("inputResponses") {
            None => Questions::new(),
            Some(Value::Object(given)) if given.values().all(Value::is_object) => given.clone(),
            Some(_) => {
                return Err(Fault::new(rpc::INVALID_PARAMS, "inputResponses must be an object of results"));
            }
        };
        let resume = async |key: String| self.client.ask(&Resume { key, answers: Some(given.clone()) }).await;
        let open = |outcome: &Result<_, Error>| Awaiting::of(outcome.as_ref().err()?)?.private;
        let outcome = match self.params.get("requestState") {
            Some(state) => match resume(state.as_str().unwrap_or_default().to_owned()).await {
                Err(error) if error.kind == Kind::NotFound => {
                    return Err(Fault::new(rpc::INVALID_PARAMS, "requestState is unknown, used or expired"));
                }
                outcome => outcome,
            },
            // A host may bring the answers that it expects to be asked for, though not to a confirmation.
            None => {
                let outcome = self.client.ask(operation).await;
                match open(&outcome).filter(|open| {
                    !open.is_confirmation && open.questions.keys().any(|key| given.contains_key(key))
                }) {
                    Some(open) => resume(open.key).await,
                    None => outcome,
                }
            }
        };
        match open(&outcome) {
            Some(open) => {
                let questions: Questions = open
                    .questions
                    .into_iter()
                    .map(|(key, question)| (key, revision::question(question, self.terms.revision)))
                    .collect();
                Err(Fault::InputRequired(
                    json!({"resultType": "input_required", "inputRequests": questions, "requestState": open.key}),
                ))
            }
            None => Ok(outcome.and_then(value)),
        }
    }

    async fn ask_host(&self, awaiting: Awaiting) -> Option<Questions> {
        let private = awaiting.private?;
        let abandon = Abandon(Some((self.client.clone(), private.key)));
        let mut answers = Questions::new();
        for (key, question) in private.questions {
            answers.insert(
                key,
                self.host.ask(&self.out, &revision::question(question, self.terms.revision)).await?,
            );
        }
        abandon.disarm();
        Some(answers)
    }
}

/// Ends a waiting call if its request is cancelled while the host is being asked.
struct Abandon(Option<(Client, String)>);

impl Abandon {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for Abandon {
    fn drop(&mut self) {
        if let Some((client, key)) = self.0.take() {
            tokio::spawn(async move { drop(client.ask(&Resume { key, answers: None }).await) });
        }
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
        Notice::Script { output } if remarks.size < MOST_OUTPUT => {
            remarks.size += output.size();
            remarks.output.push(output);
        }
        _ => {}
    }
    None
}

//! One host's connection or session: what it has agreed to, and what is under way with it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Gateway;
use super::exchange::Exchange;
use super::rpc::{self, Fault};
use super::terms::Terms;
use crate::api::operations::StopSession;
use crate::api::watchdog::SHORT_WAIT;
use crate::api::{Caller, Client};
use crate::config::choices::{LogLevel, Revision};
use crate::lock::lock;

/// The way to a host.
pub type Outbox = mpsc::Sender<Value>;
/// Messages that may wait for a host to read them.
pub const BACKLOG: usize = 1024;

pub struct Host {
    pub gateway: Arc<Gateway>,
    /// The transport's own session, for requests that name none.
    pub session: Option<String>,
    /// From `initialize`. A stateless request brings its own.
    pub terms: Mutex<Terms>,
    /// For what belongs to no request.
    pub standing: Mutex<Option<Outbox>>,
    /// By URI; and under none, the changes to lists.
    pub subscriptions: Mutex<HashMap<Option<String>, DropGuard>>,
    pub closed: CancellationToken,
    pub has_used_its_session: AtomicBool,
    /// The host's requests that are running, and ours that wait for its answer, by their ids as JSON.
    running: Mutex<HashMap<String, CancellationToken>>,
    asked: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    last_id: AtomicU64,
}

impl Host {
    pub fn new(gateway: &Arc<Gateway>, session: Option<String>, revision: Revision) -> Arc<Self> {
        Arc::new(Self {
            gateway: gateway.clone(),
            session,
            terms: Mutex::new(Terms { revision, capabilities: json!({}), log_level: Some(LogLevel::Info) }),
            standing: Mutex::default(),
            subscriptions: Mutex::default(),
            closed: CancellationToken::new(),
            has_used_its_session: AtomicBool::new(false),
            running: Mutex::default(),
            asked: Mutex::default(),
            last_id: AtomicU64::new(0),
        })
    }

    /// Takes a message or a batch of them. It gives the response, if there is to be one; all else goes to `out`.
    ///
    /// A request can be cancelled as soon as this has returned, before the future is polled.
    pub fn receive(
        self: &Arc<Self>,
        message: Value,
        out: &Outbox,
    ) -> impl Future<Output = Option<Value>> + Send + use<> {
        let (is_batch, messages) = match message {
            Value::Array(messages) if !messages.is_empty() => (true, messages),
            message => (false, vec![message]),
        };
        let each: Vec<_> =
            messages.into_iter().map(|message| self.receive_one(message, out.clone())).collect();
        async move {
            let mut responses: Vec<_> =
                futures_util::future::join_all(each).await.into_iter().flatten().collect();
            if is_batch && !responses.is_empty() { Some(responses.into()) } else { responses.pop() }
        }
    }

    fn receive_one(
        self: &Arc<Self>,
        message: Value,
        out: Outbox,
    ) -> impl Future<Output = Option<Value>> + Send + use<> {
        let host = self.clone();
        let id = message["id"].clone();
        let cancel = self.closed.child_token();
        let is_request = rpc::is_request(&message) && (id.is_string() || id.is_number());
        let mut is_valid = true;
        match (message["method"].as_str(), message.get("id")) {
            _ if is_request => drop(lock(&self.running).insert(id.to_string(), cancel.clone())),
            (Some("notifications/cancelled"), None) => {
                lock(&self.running)
                    .get(&message["params"]["requestId"].to_string())
                    .into_iter()
                    .for_each(CancellationToken::cancel);
            }
            (Some(_), None) => {}
            (None, _) if message.get("result").or(message.get("error")).is_some() => {
                let answer =
                    message.get("result").cloned().unwrap_or_else(|| json!({"error": message["error"]}));
                let _ = lock(&self.asked).remove(&id.to_string()).map(|asker| asker.send(answer));
            }
            _ => is_valid = false,
        }
        async move {
            if !is_request {
                return (!is_valid)
                    .then(|| rpc::response(&id, Err(Fault::new(rpc::INVALID_REQUEST, "Invalid request"))));
            }
            let outcome = cancel.run_until_cancelled(Exchange::answer(&host, message, out)).await;
            lock(&host.running).remove(&id.to_string());
            outcome.map(|outcome| rpc::response(&id, outcome))
        }
    }

    /// Sends the host a request, and waits for its result, or `{error}`.
    pub async fn ask(&self, out: &Outbox, question: &Value) -> Option<Value> {
        let id = json!(format!("mcpx-{}", self.last_id.fetch_add(1, Ordering::Relaxed)));
        let (asker, answer) = oneshot::channel();
        lock(&self.asked).retain(|_, asker| !asker.is_closed());
        lock(&self.asked).insert(id.to_string(), asker);
        let params = question.get("params").filter(|params| params.is_object()).cloned().unwrap_or(json!({}));
        out.send(json!({"jsonrpc": "2.0", "id": id, "method": question["method"], "params": params}))
            .await
            .ok()?;
        answer.await.ok()
    }

    /// Ends what is running, and the instances of the transport's own session.
    pub async fn close(&self) {
        self.closed.cancel();
        lock(&self.subscriptions).clear();
        lock(&self.standing).take();
        if self.has_used_its_session.load(Ordering::Relaxed) {
            let caller = Caller { session: self.session.clone(), ..self.gateway.caller.clone() };
            if let Ok(client) = Client::new(&caller, self.gateway.transport.clone()) {
                let _ = client.ask_if_running(&StopSession::default(), SHORT_WAIT).await;
            }
        }
    }
}

/// Sends the response, if there is to be one.
pub async fn respond(response: impl Future<Output = Option<Value>>, out: Outbox) {
    if let Some(response) = response.await {
        let _ = out.send(response).await;
    }
}

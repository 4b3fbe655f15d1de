//! The context of one request to a source. It gives the source a cancellation token and a deadline, and
//! lets the source send notices and questions back to the caller.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Tracer;
use crate::api::operations::Call;
use crate::api::questions::{Answerer, Answers, Questions};
use crate::api::{Caller, Notice};
use crate::config::Span;
use crate::config::choices::LogLevel;
use crate::error::{Error, Kind, Result};

#[derive(Clone)]
pub struct Context {
    pub cancel: CancellationToken,
    /// `None` for a request that mcpx makes for itself, such as a listing or a ping.
    pub requester: Option<Arc<Requester>>,
    /// Set if the caller wants to see the messages.
    pub tracer: Option<Tracer>,
    /// The time limit, for the message of a timeout error.
    limit: Span,
    /// Locked while the clock is stopped. The request cannot time out while this is locked.
    deadline: Arc<Mutex<Instant>>,
}

/// The caller that a request is made for, and the ways to reach them.
pub struct Requester {
    pub caller: Arc<Caller>,
    pub session: String,
    /// The id of the command or script that made the request.
    pub invocation: String,
    /// Whether `prompt.command` is set, so that mcpx can answer a sampling request.
    pub has_model: bool,
    /// The lowest level of the server's log messages that the caller wants to get.
    pub log_level: Option<LogLevel>,
    /// The members that the caller wants in the request's `_meta`.
    pub meta: serde_json::Map<String, Value>,
    pub notices: mpsc::Sender<Notice>,
    /// Gets the answers to a server's questions.
    pub ask: Box<dyn Fn(Questions) -> BoxFuture<'static, Result<Answers>> + Send + Sync>,
    /// Calls another tool for this caller. Only a plugin gets it.
    pub call_tool: Option<ToolCaller>,
}

pub type ToolCaller = Box<dyn Fn(Call) -> BoxFuture<'static, Result<Box<RawValue>>> + Send + Sync>;

impl Requester {
    /// The kinds of question that can be answered for this caller, as MCP client capabilities.
    pub fn capabilities(&self) -> Value {
        let mut capabilities = match &self.caller.answerer {
            Answerer::Host(Value::Object(declared)) => declared.clone(),
            Answerer::Host(_) => Default::default(),
            _ => [("elicitation".into(), json!({"form": {}, "url": {}}))].into_iter().collect(),
        };
        capabilities.retain(|name, value| {
            ["elicitation", "sampling", "roots", "extensions"].contains(&name.as_str()) && value.is_object()
        });
        if self.has_model {
            capabilities.entry("sampling").or_insert(json!({}));
        }
        capabilities.into()
    }
}

/// When dropped, moves the deadline later by the time for which the clock was stopped. This also works if
/// the work is abandoned, as when a server withdraws its question.
struct DeadlinePause<'a> {
    deadline: MutexGuard<'a, Instant>,
    started: Instant,
}

impl Drop for DeadlinePause<'_> {
    fn drop(&mut self) {
        *self.deadline += self.started.elapsed();
    }
}

impl Context {
    pub fn new(limit: Span, cancel: CancellationToken, requester: Option<Arc<Requester>>) -> Self {
        let deadline = Arc::new(Mutex::new(Instant::now() + limit.limit()));
        Self { cancel, requester, tracer: None, limit, deadline }
    }

    pub fn with_tracer(self, tracer: Option<Tracer>) -> Self {
        Self { tracer, ..self }
    }

    /// The W3C trace context to pass on, for a source that has no `_meta` to put it in.
    pub fn trace_context(&self) -> impl Iterator<Item = (&'static str, &str)> {
        ["traceparent", "tracestate"]
            .into_iter()
            .filter_map(|name| Some((name, self.requester.as_ref()?.meta.get(name)?.as_str()?)))
    }

    /// Runs `work`. Returns an error instead if the request is cancelled or the deadline passes first.
    pub async fn with_deadline<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Error::cancelled()),
            done = work => Ok(done),
            () = self.deadline_passed() => Err(Error::new(Kind::Timeout, format!("no answer within {}", self.limit))),
        }
    }

    async fn deadline_passed(&self) {
        // A question may move the deadline during the sleep, so read it again afterwards.
        loop {
            let deadline = *self.deadline.lock().await;
            if deadline <= Instant::now() {
                return;
            }
            sleep_until(deadline).await;
        }
    }

    pub async fn time_left(&self) -> std::time::Duration {
        self.deadline.lock().await.saturating_duration_since(Instant::now())
    }

    /// Asks the caller a server's questions. The wait for the answers does not count towards the time limit.
    pub async fn ask(&self, questions: Questions) -> Result<Answers> {
        let requester = self
            .requester
            .as_ref()
            .ok_or_else(|| Error::failed("it asks a question, and no one is there to answer"))?;
        let answers =
            self.with_clock_stopped(self.cancel.run_until_cancelled((requester.ask)(questions))).await;
        answers.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Runs `work`, whose time does not count toward the deadline.
    pub async fn with_clock_stopped<T>(&self, work: impl Future<Output = T>) -> T {
        let _pause = DeadlinePause { deadline: self.deadline.lock().await, started: Instant::now() };
        work.await
    }

    /// Moves the deadline earlier, to count time that passed while the clock was stopped.
    pub async fn shorten_deadline(&self, time: std::time::Duration) {
        *self.deadline.lock().await -= time;
    }

    /// Sends the caller a notice. If the caller's queue is full, the notice is dropped, so that a slow
    /// caller cannot block the server's other callers.
    pub fn notify(&self, notice: Notice) {
        if let Some(requester) = &self.requester {
            let _ = requester.notices.try_send(notice);
        }
    }
}

//! What goes with one piece of work: cancellation and a time limit on the way down, and notices and questions on the way up.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::api::questions::{Answerer, Questions};
use crate::api::{Caller, Notice};
use crate::config::Span;
use crate::config::choices::LogLevel;
use crate::error::{Error, Kind, Result};

#[derive(Clone)]
pub struct Context {
    pub cancel: CancellationToken,
    /// Work that mcpx does for itself has none.
    pub audience: Option<Arc<Audience>>,
    limit: Span,
    /// Locked while a question is out, which is what stops the clock.
    deadline: Arc<Mutex<Instant>>,
}

/// Whom a call is for.
pub struct Audience {
    pub caller: Arc<Caller>,
    pub session: String,
    /// The command or script.
    pub invocation: String,
    /// Whether a model is at hand for sampling.
    pub has_model: bool,
    /// The least level of the server's log messages that they want.
    pub log_level: Option<LogLevel>,
    /// Their own members for the request's `_meta`.
    pub meta: serde_json::Map<String, Value>,
    pub notices: mpsc::Sender<Notice>,
    pub ask: Box<dyn Fn(Questions) -> BoxFuture<'static, Result<Questions>> + Send + Sync>,
}

impl Audience {
    /// What can be answered for them, as MCP's client capabilities.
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

/// Gives the time back however a question ends, even if its server withdraws it.
struct Pause<'a> {
    deadline: MutexGuard<'a, Instant>,
    began: Instant,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        *self.deadline += self.began.elapsed();
    }
}

impl Context {
    pub fn new(limit: Span, cancel: CancellationToken, audience: Option<Arc<Audience>>) -> Self {
        Self { cancel, audience, limit, deadline: Arc::new(Mutex::new(Instant::now() + limit.limit())) }
    }

    /// Runs `work` until it is done, cancelled or out of time.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let out_of_time = async {
            while let Some(deadline) =
                { Some(*self.deadline.lock().await).filter(|time| *time > Instant::now()) }
            {
                sleep_until(deadline).await;
            }
        };
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Error::cancelled()),
            done = work => Ok(done),
            () = out_of_time => Err(Error::new(Kind::Timeout, format!("no answer within {}", self.limit))),
        }
    }

    /// The time that the answers take does not count.
    pub async fn ask(&self, questions: Questions) -> Result<Questions> {
        let audience = self
            .audience
            .as_ref()
            .ok_or_else(|| Error::failed("it asks a question, and no one is there to answer"))?;
        let _pause = Pause { deadline: self.deadline.lock().await, began: Instant::now() };
        let answers = self.cancel.run_until_cancelled((audience.ask)(questions)).await;
        answers.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// A caller that reads slowly misses some, and holds up no one.
    pub fn tell(&self, notice: Notice) {
        if let Some(audience) = &self.audience {
            let _ = audience.notices.try_send(notice);
        }
    }
}

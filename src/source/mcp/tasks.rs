//! Calls that outlast their request, in both of MCP's forms.
//!
//! In 2025-11-25 the client asks for a task, and `tasks/result` waits for it. In the stateless era
//! the server decides, and the client polls `tasks/get`.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::request::is_of_type;
use super::{Mcp, seam};
use crate::api::Notice;
use crate::error::{Error, Kind, Result};
use crate::source::{CallMode, Context, TaskVerb};

/// The bounds on what a server may ask for as the time between two looks.
const PACE: (u64, u64) = (20, 10_000);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

fn parsed(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

impl Mcp {
    pub(super) async fn call_tool(
        &self,
        name: String,
        args: Value,
        mode: CallMode,
        context: &Context,
    ) -> Result<Box<RawValue>> {
        let mut params = Value::from_iter([("name", name.into()), ("arguments", args)]);
        let asks_for_a_task = mode != CallMode::Plain && !self.greeting.is_stateless();
        if asks_for_a_task {
            if !self.greeting.offers("tasks") || mode == (CallMode::Detached { is_declared: false }) {
                return Err(Error::usage("it does not run this tool as a task").hint("leave out --task"));
            }
            params["task"] = json!({});
        }
        let result = self.request_for_caller("tools/call", params, context).await?;
        let task = match asks_for_a_task {
            true => parsed(&result)["task"].clone(),
            false if self.greeting.is_stateless() && is_of_type(&result, "task") => parsed(&result),
            false => return Ok(result),
        };
        let Some(id) = task["taskId"].as_str() else { return Ok(result) };
        if matches!(mode, CallMode::Detached { .. }) {
            return Ok(to_raw_value(&json!({"task": task})).expect("made of JSON"));
        }
        let outcome = self.task(TaskVerb::Result, id, context).await;
        if outcome.as_ref().is_err_and(|error| error.kind == Kind::Timeout || context.cancel.is_cancelled()) {
            self.give_up(id).await;
        }
        outcome
    }

    async fn give_up(&self, id: &str) {
        let briefly = Context::new(CANCEL_TIMEOUT.into(), CancellationToken::new(), None);
        let _ = self.request_for_caller("tasks/cancel", json!({"taskId": id}), &briefly).await;
    }

    pub(super) async fn task(&self, verb: TaskVerb, id: &str, context: &Context) -> Result<Box<RawValue>> {
        let method = match verb {
            TaskVerb::Get => "tasks/get",
            TaskVerb::Cancel => "tasks/cancel",
            TaskVerb::Result if self.greeting.is_stateless() => return self.poll(id, context).await,
            TaskVerb::Result => "tasks/result",
        };
        self.request_for_caller(method, json!({"taskId": id}), context).await
    }

    async fn poll(&self, id: &str, context: &Context) -> Result<Box<RawValue>> {
        let mut answered = HashSet::new();
        let mut said = Value::Null;
        loop {
            let task = parsed(&self.request_for_caller("tasks/get", json!({"taskId": id}), context).await?);
            match task["status"].as_str() {
                Some("completed") => return Ok(to_raw_value(&task["result"]).expect("made of JSON")),
                Some("failed") => return Err(seam::rejection(seam::lenient_error(&task["error"]))),
                Some("working" | "input_required") => {}
                Some("cancelled") => return Err(Error::failed("its task was cancelled")),
                _ => return Err(Error::failed("its task has no known status")),
            }
            // A question stays listed until the server has taken in its answer.
            let mut questions = task["inputRequests"].as_object().cloned().unwrap_or_default();
            questions.retain(|key, _| answered.insert(key.clone()));
            if !questions.is_empty() {
                let answers = self.handler.ask(questions, context).await;
                if answers.is_err() && !context.cancel.is_cancelled() {
                    self.give_up(id).await;
                }
                self.request_for_caller(
                    "tasks/update",
                    json!({"taskId": id, "inputResponses": answers?}),
                    context,
                )
                .await?;
            }
            if let Some(message) = task["statusMessage"].as_str().filter(|_| task["statusMessage"] != said) {
                context.tell(Notice::Status { message: message.to_owned() });
                said = message.into();
            }
            let pause = task["pollIntervalMs"].as_u64().unwrap_or(1000).clamp(PACE.0, PACE.1);
            context.bound(tokio::time::sleep(Duration::from_millis(pause))).await?;
        }
    }
}

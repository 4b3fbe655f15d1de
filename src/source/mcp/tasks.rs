//! Tasks: tool calls that keep running after their request has been answered.
//!
//! In revision 2025-11-25, a `tasks/result` request waits for the task. With a stateless server,
//! the client polls `tasks/get`.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::request::{is_abandoned, parse, to_raw};
use super::{Mcp, errors};
use crate::api::Notice;
use crate::api::questions::Questions;
use crate::error::{Error, Result};
use crate::source::{Context, MAX_TASK_LIFE, TaskVerb};

/// A server chooses the time between two polls, within these limits.
const MIN_POLL_INTERVAL_MS: u64 = 20;
const MAX_POLL_INTERVAL_MS: u64 = 10_000;
const DEFAULT_POLL_INTERVAL_MS: u64 = 1000;
const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Working,
    InputRequired,
    Completed,
    Failed,
    Cancelled,
}

/// mcpx can wait for a task on any caller's behalf. A gateway declines that with `false`.
pub(super) fn declare_extension(capabilities: &mut Value) {
    if capabilities["extensions"][EXTENSION] != false {
        capabilities["extensions"][EXTENSION] = json!({});
    } else if let Value::Object(extensions) = &mut capabilities["extensions"] {
        extensions.shift_remove(EXTENSION);
    }
}

impl Mcp {
    pub(super) async fn task_request(
        &self,
        verb: TaskVerb,
        id: &str,
        context: &Context,
    ) -> Result<Box<RawValue>> {
        let method = match verb {
            TaskVerb::Get => "tasks/get",
            TaskVerb::Cancel => "tasks/cancel",
            TaskVerb::Result if self.server.is_stateless() => return self.poll_task(id, context).await,
            TaskVerb::Result => "tasks/result",
        };
        self.request_for_caller(method, json!({"taskId": id}), context).await
    }

    /// Waits for a task's result. Cancels the task if the caller cancels or the time runs out.
    pub(super) async fn wait_for_task(&self, id: &str, context: &Context) -> Result<Box<RawValue>> {
        let requester = context.requester.as_ref();
        let is_followed =
            requester.is_some_and(|host| host.capabilities()["extensions"][EXTENSION].is_object());
        let outcome = if is_followed {
            // The gateway's host gets a task of its own, and decides how long to wait for it.
            context.notify(Notice::Task);
            let longer =
                Context::new(MAX_TASK_LIFE.into(), context.cancel.clone(), context.requester.clone())
                    .with_tracer(context.tracer.clone());
            context.with_clock_stopped(self.task_request(TaskVerb::Result, id, &longer)).await
        } else {
            self.task_request(TaskVerb::Result, id, context).await
        };
        if is_abandoned(&outcome, context) {
            self.cancel_task(id).await;
        }
        outcome
    }

    async fn cancel_task(&self, id: &str) {
        // The caller's context may be cancelled or past its deadline, so this request has its own.
        let context = Context::new(CANCEL_TIMEOUT.into(), CancellationToken::new(), None);
        let _ = self.request_for_caller("tasks/cancel", json!({"taskId": id}), &context).await;
    }

    async fn poll_task(&self, id: &str, context: &Context) -> Result<Box<RawValue>> {
        let mut answered_keys = HashSet::new();
        let mut last_message = None;
        loop {
            let task = parse(&self.request_for_caller("tasks/get", json!({"taskId": id}), context).await?);
            match Status::deserialize(&task["status"]) {
                Ok(Status::Working | Status::InputRequired) => {}
                Ok(Status::Completed) => return Ok(to_raw(&task["result"])),
                Ok(Status::Failed) => return Err(errors::from_rpc(errors::parse_leniently(&task["error"]))),
                Ok(Status::Cancelled) => return Err(Error::failed("its task was cancelled")),
                Err(_) => return Err(Error::failed("its task has no known status")),
            }

            // The server lists a question until it has processed the answer. Ask each one only once.
            let mut questions = task["inputRequests"].as_object().cloned().unwrap_or_default();
            questions.retain(|key, _| answered_keys.insert(key.clone()));
            if !questions.is_empty() {
                self.answer_task_questions(id, questions, context).await?;
            }

            if let Some(message) = task["statusMessage"].as_str()
                && last_message.as_deref() != Some(message)
            {
                context.notify(Notice::Status { message: message.to_owned() });
                last_message = Some(message.to_owned());
            }

            let interval = task["pollIntervalMs"].as_u64().unwrap_or(DEFAULT_POLL_INTERVAL_MS);
            let interval = interval.clamp(MIN_POLL_INTERVAL_MS, MAX_POLL_INTERVAL_MS);
            context.with_deadline(tokio::time::sleep(Duration::from_millis(interval))).await?;
        }
    }

    /// Sends a task the answers to its questions, or cancels the task if they cannot be answered.
    async fn answer_task_questions(&self, id: &str, questions: Questions, context: &Context) -> Result<()> {
        let answers = self.handler.answer_questions(questions, context).await;
        if answers.is_err() && !context.cancel.is_cancelled() {
            self.cancel_task(id).await;
        }
        let params = json!({"taskId": id, "inputResponses": answers?});
        self.request_for_caller("tasks/update", params, context).await?;
        Ok(())
    }
}

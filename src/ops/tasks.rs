//! The tasks that `call --task` has started. Each keeps its instance until it is collected or cancelled.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::pipeline::{self, ServerRequest};
use super::{RequestContext, Run};
use crate::api::operations::{CancelTask, GetTask, ListTasks, Task, TaskResult};
use crate::config::Span;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::pool::Lease;
use crate::resolve::Servers;
use crate::source::TaskVerb;

/// By the id that mcpx gave each.
#[derive(Default)]
pub struct Tasks(Mutex<IndexMap<String, Arc<KeptTask>>>);

pub struct KeptTask {
    pub id: String,
    /// The server's own id for the task. Another server may use the same one.
    pub server_task_id: String,
    /// `NS.TOOL`.
    pub call: String,
    pub namespace: String,
    /// The caller's servers at the time of the call.
    pub servers: Arc<Servers>,
    pub lease: Arc<Lease>,
    pub timeout: Span,
    /// The request that started it. Holding this keeps an anonymous session alive.
    pub ctx: RequestContext,
}

impl Tasks {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// Keeps the task until it is collected or cancelled, or else for `life`.
    pub fn keep(task: KeptTask, life: Duration) {
        let core = task.ctx.core.clone();
        let id = task.id.clone();
        lock(&core.tasks.0).insert(id.clone(), Arc::new(task));
        tokio::spawn(async move {
            tokio::time::sleep(life).await;
            core.tasks.remove(&id);
        });
    }

    fn remove(&self, id: &str) {
        // Dropping a task gives its lease back, which must not happen under the lock.
        let _task = lock(&self.0).shift_remove(id);
    }

    fn of_session(&self, ctx: &RequestContext) -> Vec<Arc<KeptTask>> {
        lock(&self.0).values().filter(|task| ctx.is_same_session(&task.ctx)).cloned().collect()
    }

    fn find(&self, ctx: &RequestContext, id: &str) -> Result<Arc<KeptTask>> {
        self.of_session(ctx).into_iter().find(|task| task.id == id).ok_or_else(|| {
            Error::new(Kind::NotFound, format!("this session has no task {id}"))
                .hint("`mcpx task list` shows those that it has")
        })
    }
}

impl KeptTask {
    /// `state` is the task as its server last described it.
    pub fn describe(&self, state: &Value) -> Task {
        let text = |key: &str| state[key].as_str().map(str::to_owned);
        Task {
            id: self.id.clone(),
            call: self.call.clone(),
            status: text("status").unwrap_or_default(),
            message: text("statusMessage"),
        }
    }

    async fn send(
        self: &Arc<Self>,
        ctx: &RequestContext,
        verb: TaskVerb,
        timeout: Option<Span>,
    ) -> Result<Box<RawValue>> {
        Ok(pipeline::run(ctx, ServerRequest::Task { task: self.clone(), verb, timeout }).await?.result)
    }

    async fn status(self: &Arc<Self>, ctx: &RequestContext) -> Result<Task> {
        let state = self.send(ctx, TaskVerb::Get, None).await?;
        Ok(self.describe(&crate::json_size::parse(state.get()).unwrap_or_default()))
    }
}

impl Run for ListTasks {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for task in ctx.core.tasks.of_session(ctx) {
            let unknown =
                |error: Error| task.describe(&json!({"status": "unknown", "statusMessage": error.message}));
            tasks.push(task.status(ctx).await.unwrap_or_else(unknown));
        }
        Ok(tasks)
    }
}

impl Run for GetTask {
    async fn run(self, ctx: &RequestContext) -> Result<Task> {
        ctx.core.tasks.find(ctx, &self.id)?.status(ctx).await
    }
}

impl Run for CancelTask {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let task = ctx.core.tasks.find(ctx, &self.id)?;
        ctx.core.tasks.remove(&self.id);
        task.send(ctx, TaskVerb::Cancel, None).await.map(drop)
    }
}

impl Run for TaskResult {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let task = ctx.core.tasks.find(ctx, &self.id)?;
        let subject = task.call.clone();
        let wait =
            async move |ctx: RequestContext| match task.send(&ctx, TaskVerb::Result, self.timeout).await {
                Err(error) if error.kind == Kind::Timeout || ctx.cancel.is_cancelled() => {
                    Err(error.hint("the task goes on; wait for it again"))
                }
                outcome => {
                    ctx.core.tasks.remove(&self.id);
                    outcome
                }
            };
        ctx.run_with_questions(subject, wait).await
    }
}

//! The tasks that `call --task` has started. Each keeps its instance until it is collected or cancelled.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{RequestContext, Run};
use crate::api::operations::{CancelTask, GetTask, ListTasks, Task, TaskResult};
use crate::config::Span;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::pool::Lease;
use crate::source::{Context, MAX_TASK, Request, TaskVerb};

#[derive(Default)]
pub struct Tasks(Mutex<IndexMap<String, Arc<Started>>>);

struct Started {
    call: String,
    /// The server's own id for it, which another server may use too.
    task_id: String,
    lease: Lease,
    limit: Span,
    /// The visit that started it, whose anonymous session has to last.
    ctx: RequestContext,
}

impl Tasks {
    fn started(&self) -> MutexGuard<'_, IndexMap<String, Arc<Started>>> {
        lock(&self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.started().is_empty()
    }
}

impl Started {
    async fn send(&self, verb: TaskVerb, context: &Context) -> Result<Box<RawValue>> {
        self.lease.call(Request::Task { verb, id: self.task_id.clone() }, context).await
    }

    /// As the server has it now.
    async fn look(&self, id: &str, ctx: &RequestContext) -> Result<Task> {
        let reply = self.send(TaskVerb::Get, &Context::new(self.limit, ctx.cancel.clone(), None)).await?;
        Ok(describe(id, &self.call, &serde_json::from_str(reply.get()).unwrap_or_default()))
    }
}

fn describe(id: &str, call: &str, task: &Value) -> Task {
    let text = |key: &str| task[key].as_str().map(str::to_owned);
    Task {
        id: id.to_owned(),
        call: call.to_owned(),
        status: text("status").unwrap_or_default(),
        message: text("statusMessage"),
    }
}

impl RequestContext {
    /// Keeps the task in a reply to a detached call, and gives `{task}` for it. Any other reply stays as it is.
    pub(super) fn adopt(
        &self,
        call: String,
        reply: Box<RawValue>,
        lease: Lease,
        limit: Span,
    ) -> Box<RawValue> {
        let task = serde_json::from_str::<Value>(reply.get()).unwrap_or_default()["task"].clone();
        let Some(task_id) = task["taskId"].as_str().map(str::to_owned) else { return reply };
        let id = crate::digest::random_id()[..8].to_owned();
        let described = serde_json::json!({"task": describe(&id, &call, &task)});
        self.core
            .tasks
            .started()
            .insert(id.clone(), Arc::new(Started { call, task_id, lease, limit, ctx: self.clone() }));
        let core = self.core.clone();
        let life = task["ttl"].as_u64().or(task["ttlMs"].as_u64()).map_or(MAX_TASK, Duration::from_millis);
        tokio::spawn(async move {
            tokio::time::sleep(life.min(MAX_TASK)).await;
            core.tasks.started().shift_remove(&id)
        });
        serde_json::value::to_raw_value(&described).expect("only strings")
    }

    fn own_tasks(&self) -> Vec<(String, Arc<Started>)> {
        let started = self.core.tasks.started();
        started
            .iter()
            .filter(|(_, task)| self.is_same_party(&task.ctx))
            .map(|(id, task)| (id.clone(), task.clone()))
            .collect()
    }

    fn task(&self, id: &str) -> Result<Arc<Started>> {
        let missing = || {
            Error::new(Kind::NotFound, format!("this session has no task {id}"))
                .hint("`mcpx task list` shows those that it has")
        };
        self.own_tasks().into_iter().find(|(own, _)| own == id).map(|(_, task)| task).ok_or_else(missing)
    }
}

impl Run for ListTasks {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for (id, task) in ctx.own_tasks() {
            let lost = |error: Error| Task {
                id: id.clone(),
                call: task.call.clone(),
                status: "unknown".into(),
                message: Some(error.message),
            };
            tasks.push(task.look(&id, ctx).await.unwrap_or_else(lost));
        }
        Ok(tasks)
    }
}

impl Run for GetTask {
    async fn run(self, ctx: &RequestContext) -> Result<Task> {
        ctx.task(&self.id)?.look(&self.id, ctx).await
    }
}

impl Run for CancelTask {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let task = ctx.task(&self.id)?;
        ctx.core.tasks.started().shift_remove(&self.id);
        task.send(TaskVerb::Cancel, &Context::new(task.limit, ctx.cancel.clone(), None)).await.map(drop)
    }
}

impl Run for TaskResult {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let task = ctx.task(&self.id)?;
        let servers = ctx.servers().await?;
        let subject = task.call.clone();
        let wait = async move |ctx: RequestContext| {
            let limit = self.timeout.unwrap_or(task.limit);
            let context =
                Context::new(limit, ctx.cancel.clone(), Some(ctx.audience(&servers, Default::default())));
            match task.send(TaskVerb::Result, &context).await {
                Err(error) if error.kind == Kind::Timeout || ctx.cancel.is_cancelled() => {
                    Err(error.hint("the task goes on; wait for it again"))
                }
                outcome => {
                    ctx.core.tasks.started().shift_remove(&self.id);
                    outcome
                        .map(|result| super::call::without_secrets(result, &task.lease.definition().secrets))
                }
            }
        };
        ctx.run_with_questions(subject, wait).await
    }
}

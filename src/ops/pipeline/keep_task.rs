//! The stage that keeps the task which a `call --task` has started, so that it can be collected later.

use std::time::Duration;

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::job::PipelineJob;
use super::request::{Reply, ServerRequest};
use crate::digest::random_id;
use crate::ops::tasks::{KeptTask, Tasks};
use crate::source::MAX_TASK_LIFE;

/// The result becomes `{task}`, with an id of mcpx's own. If the server answered at once, the reply is unchanged.
pub fn keep_task(job: &PipelineJob, reply: Reply) -> Reply {
    if !matches!(job.request, ServerRequest::Tool(call) if call.task) {
        return reply;
    }
    let result: Value = crate::json_size::parse(reply.result.get()).unwrap_or_default();
    let state = &result["task"];
    let Some(server_task_id) = state["taskId"].as_str() else { return reply };
    let catalog = reply.lease.catalog();
    let task = KeptTask {
        id: random_id()[..8].to_owned(),
        server_task_id: server_task_id.to_owned(),
        call: job.qualified_name(catalog.find(job.name).map_or(job.name, |tool| &tool.name)),
        namespace: job.server.namespace.clone(),
        servers: job.servers.clone(),
        lease: reply.lease.clone(),
        timeout: job.timeout,
        ctx: job.request_context.clone(),
    };
    let result = to_raw_value(&json!({"task": task.describe(state)})).expect("only strings");
    let ttl_ms = state["ttl"].as_u64().or(state["ttlMs"].as_u64());
    Tasks::keep(task, ttl_ms.map_or(MAX_TASK_LIFE, Duration::from_millis).min(MAX_TASK_LIFE));
    Reply { result, ..reply }
}

//! The stage that learns the shape of a tool's results, for tools that declare no output schema.
//! For those that declare one, it checks the results against that.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::job::PipelineJob;
use super::request::{Outgoing, Reply, ServerRequest};
use crate::api::ToolResult;
use crate::catalog::shape::{KeyClassifier, Shape};
use crate::catalog::{Catalog, Tool};
use crate::config::settings;
use crate::pool::Lease;

/// A larger result is skipped, since parsing it would take much time and memory.
const MAX_RESULT_SIZE: usize = 1 << 20;
/// A longer argument is unlikely to come back as a key of the result.
const MAX_KEY_LENGTH: usize = 64;

/// What has to be kept of a call in order to learn from its result.
pub struct Sample {
    history_key: String,
    tool: String,
    catalog: Arc<Catalog>,
    /// The strings in the arguments. A key of the result that equals one of them is data, and not a field.
    argument_strings: HashSet<String>,
}

/// `None` if this call is not one to learn from.
pub fn sample(job: &PipelineJob, lease: &Lease, outgoing: &Outgoing) -> Option<Sample> {
    let (tool, args) = outgoing.tool_call()?;
    let catalog = lease.catalog();
    if !job.servers.settings.effective(&settings::LEARN_SHAPES) {
        return None;
    }
    let history_key = job.server.definition.as_ref().ok()?.history_key();
    let returns_a_task = matches!(job.request, ServerRequest::Tool(call) if call.task);
    if returns_a_task || !job.request_context.core.shapes.should_sample(&history_key, tool) {
        return None;
    }
    Some(Sample {
        history_key,
        tool: tool.to_owned(),
        catalog,
        argument_strings: short_strings(args.outline()),
    })
}

/// The work is done in the background, so that it does not delay the reply.
pub fn learn(job: &PipelineJob, sample: Option<Sample>, reply: &Reply) {
    let Some(Sample { history_key, tool, catalog, argument_strings }) = sample else { return };
    if reply.result.get().len() > MAX_RESULT_SIZE || reply.is_failure {
        return;
    }
    let result = reply.result.clone();
    if catalog.find(&tool).is_some_and(Tool::has_output_schema) {
        return job.request_context.core.result_checks.add(history_key, tool, catalog, result);
    }
    job.request_context.core.shapes.update(history_key, tool, move |known| {
        let value = serde_json::from_str(&ToolResult::new(&result).unwrapped().json()).ok()?;
        let seen = Shape::of(&value, &KeyClassifier::new(&catalog, &argument_strings));
        let known: Shape = known.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        serde_json::to_string(&known.merge(seen).bounded()).ok()
    });
}

fn short_strings(value: &Value) -> HashSet<String> {
    match value {
        Value::String(text) if text.len() <= MAX_KEY_LENGTH => [text.clone()].into(),
        Value::Array(items) => items.iter().flat_map(short_strings).collect(),
        Value::Object(members) => members.values().flat_map(short_strings).collect(),
        _ => HashSet::new(),
    }
}

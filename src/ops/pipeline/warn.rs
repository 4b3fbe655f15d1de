//! The stage that warns of things which do not stop a tool call, but may surprise its caller.

use super::job::PipelineJob;
use super::relative_paths;
use super::request::{Outgoing, Reply, ServerRequest};
use crate::error::Result;
use crate::pool::Lease;

pub async fn warn(job: &PipelineJob<'_>, lease: &Lease, outgoing: &Outgoing) {
    let Some((name, args)) = outgoing.tool_call() else { return };
    let mut warnings = Vec::new();
    let mut may_leave_state = lease.definition().endpoint.keeps_state();
    if let Some(tool) = lease.catalog().find(name) {
        may_leave_state &= !tool.marks.is_read_only;
        for key in tool.checker().undeclared(args.outline()) {
            warnings
                .push(format!("{} has no parameter {key:?}, and may ignore it", job.qualified_name(name)));
        }
    }
    if let Some(why) = lease.note_shared_use(job.request_context.caller.session(), may_leave_state) {
        warnings.push(format!(
            "{} has restarted since your last call ({why}), so anything that it kept only in memory is gone",
            job.server.label
        ));
    }
    warnings.extend(relative_paths::warning(job, lease.definition(), name, args.outline()).await);
    let is_only_call = matches!(job.request, ServerRequest::Tool(call) if call.is_only_call);
    let ends_with_the_command = || lease.key().is_some_and(|key| key.is_owned() && key.is_short_lived());
    if is_only_call && ends_with_the_command() && job.request_context.caller.session().is_none() {
        warnings.push(format!(
            "{} keeps state for each session, and this call is in none, so its state will not be kept; \
             set MCPX_SESSION or --session",
            job.server.namespace
        ));
    }
    for warning in warnings {
        job.request_context.warn(warning).await;
    }
}

/// A server may fail for lack of a variable that the caller has, because mcpx does not pass it on.
pub async fn explain_failure(job: &PipelineJob<'_>, outcome: &Result<Reply>) {
    let message = match outcome {
        Ok(reply) if reply.is_failure => reply.result.get(),
        Ok(_) => return,
        Err(error) => &error.message,
    };
    let ctx = job.request_context;
    if let Ok(definition) = &job.server.definition
        && let Some(advice) = definition.withheld_variable_advice(message, &ctx.caller.env)
    {
        ctx.warn(advice).await;
    }
}

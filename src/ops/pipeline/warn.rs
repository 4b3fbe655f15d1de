//! The stage that warns of things which do not stop a tool call, but may surprise its caller.

use super::job::PipelineJob;
use super::request::{Outgoing, ServerRequest};
use crate::pool::Lease;

pub async fn warn(job: &PipelineJob<'_>, lease: &Lease, outgoing: &Outgoing) {
    let Some((name, args)) = outgoing.tool_call() else { return };
    let mut warnings = Vec::new();
    if let Some(tool) = lease.catalog().find(name) {
        for key in tool.checker().undeclared(args.outline()) {
            warnings
                .push(format!("{} has no parameter {key:?}, and may ignore it", job.qualified_name(name)));
        }
    }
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

//! The stage that asks a person before a tool runs, if the server's `confirm` option names the tool.

use super::job::PipelineJob;
use super::request::Outgoing;
use crate::error::Result;
use crate::pool::Lease;

pub async fn confirm(job: &PipelineJob<'_>, lease: &Lease, outgoing: &Outgoing) -> Result<()> {
    let Some((name, args)) = outgoing.tool_call() else { return Ok(()) };
    if !lease.catalog().find(name).is_some_and(|tool| job.server.needs_confirming(tool)) {
        return Ok(());
    }
    job.source_context.with_clock_stopped(job.request_context.confirm(&job.qualified_name(name), args)).await
}

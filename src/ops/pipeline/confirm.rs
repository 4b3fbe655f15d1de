//! The stage that asks a person before a tool runs, if the server's `confirm` option names the tool.

use super::job::Job;
use super::request::Outgoing;
use crate::error::Result;
use crate::pool::Lease;

pub async fn confirm(job: &Job<'_>, lease: &Lease, outgoing: &Outgoing) -> Result<()> {
    let Some((name, args)) = outgoing.tool_call() else { return Ok(()) };
    if !lease.catalog().find(name).is_some_and(|tool| job.server.needs_confirming(tool)) {
        return Ok(());
    }
    job.context.with_clock_stopped(job.ctx.confirm(&job.dotted(name), args)).await
}

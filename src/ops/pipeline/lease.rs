//! The stage that gets an instance of the server from the pool.

use std::sync::Arc;

use super::job::PipelineJob;
use super::request::ServerRequest;
use crate::config::choices::Sharing;
use crate::error::{Error, Result};
use crate::pool::{Lease, LeaseRequest};

pub async fn acquire(job: &PipelineJob<'_>) -> Result<Arc<Lease>> {
    if let Some(lease) = &job.request_context.own_lease
        && lease.definition().name == job.server.name
    {
        return Ok(lease.clone());
    }
    let options = &job.server.pool_options;
    let takes_turns = options.sharing == Sharing::Exclusive && !options.scope.is_owned();
    let needs_own_instance = match job.request {
        ServerRequest::Task { task, .. } => return Ok(task.lease.clone()),
        ServerRequest::List { needs_own_instance, .. } => *needs_own_instance,
        // A watch never ends by itself. If it took a turn, no one else would get one.
        ServerRequest::Watch(_) => !takes_turns,
        _ => true,
    };
    if let Ok(definition) = &job.server.definition
        && let Some(files) = &definition.watched_files
    {
        let retire = job.request_context.core.pool.retire_changed(definition, files);
        job.source_context.with_deadline(Box::pin(job.in_order(retire))).await?;
    }
    // Starting a server has its own time limit, so it does not count toward the deadline.
    let lease = if needs_own_instance {
        job.source_context.with_clock_stopped(own_instance(job)).await?
    } else {
        job.source_context.with_clock_stopped(job.request_context.lease_any_instance(job.server)).await?
    };
    job.source_context.shorten_deadline(lease.waited_for_turn + lease.waited_for_answer).await;
    Ok(Arc::new(lease))
}

async fn own_instance(job: &PipelineJob<'_>) -> Result<Lease> {
    let PipelineJob { request_context: ctx, server, .. } = job;
    let request = ctx.lease_request(server)?;
    let needs_the_daemon =
        server.pool_options.scope.is_owned() || server.pool_options.sharing == Sharing::Exclusive;
    if ctx.core.is_in_process && needs_the_daemon {
        let message =
            format!("{}: only the daemon can keep its state for you, or keep others out", server.name);
        return Err(Error::failed(message)
            .hint(format!("leave out --no-daemon, and {}", ctx.caller.sandbox_advice())));
    }
    let lease = ctx.unless_cancelled(ctx.core.pool.lease(&request, job.timeout));
    let lease = ctx.with_install_progress(&request.definition, lease).await?;
    if needs_the_daemon {
        // If the daemon is killed during this call, the next one must know that this caller had state here.
        job.in_order(ctx.core.pool.session_records.flush()).await;
    }
    if request.key.is_owned() && lease.is_unused() {
        warn_of_other_instances(job, &request).await;
    }
    Ok(lease)
}

/// A session that changes a token or a worktree gets a second instance, and may not expect that.
async fn warn_of_other_instances(job: &PipelineJob<'_>, request: &LeaseRequest) {
    let ours = &request.definition;
    let namespace = &request.namespace;
    for other in job.request_context.core.pool.owned_by(&request.key) {
        if other.definition.name == ours.name && other.definition.fingerprint != ours.fingerprint {
            let parts = ours.differences(&other.definition).join(", ");
            let warning = format!(
                "this is a new instance of {namespace}, with none of the state of your other one, which differs in {parts}"
            );
            job.request_context.warn(warning).await;
        }
    }
}

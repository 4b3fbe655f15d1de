//! The stages that every request to a server passes through, whichever route it came by.
//!
//! `run_stages` and `ask_server` are the ordered list, and each stage is one file here. A stage refuses a request by
//! returning an error, and the later stages then do not run.
//!
//! A request has one deadline. It covers the wait for a turn or for a silent server, checking, listing again, and the
//! server's answer. It does not cover waiting for a person, or the steps that have time limits of their own:
//! finding the server, waiting for a free slot and starting the server.
//!
//! A request leaves exactly one record, whatever its outcome.

mod check;
mod confirm;
mod hooks;
mod job;
mod keep_task;
mod learn;
mod lease;
mod parse;
mod policy;
mod record;
mod redact;
mod relative_paths;
mod request;
mod resolve;
mod send;
mod tape;
#[cfg(test)]
mod tests;
mod warn;

pub use self::hooks::Nesting;
use self::job::PipelineJob;
use self::record::Record;
pub use self::request::{Reply, ServerRequest};
pub use self::tape::{Recordings, add_listing as add_listing_to_tape};
use super::RequestContext;
use crate::error::Result;
use crate::panics;

pub async fn run(ctx: &RequestContext, request: ServerRequest) -> Result<Reply> {
    let mut record = Record::new(ctx, &request);
    let outcome = panics::catch(run_stages(ctx, &request, &mut record)).await.flatten();
    record.finish(outcome)
}

async fn run_stages(ctx: &RequestContext, request: &ServerRequest, record: &mut Record<'_>) -> Result<Reply> {
    // Find the server in the caller's config.
    let servers = resolve::servers(ctx, request).await?;
    record.configured(&servers);
    let (server, name) = resolve::server(ctx, &servers, request).await?;
    record.resolved(server, name);
    let job = PipelineJob::new(ctx, request, &servers, server, name, record.meta());
    policy::before_start(&job).await?;

    // Plugins get a tool call on its way to the remaining stages, and its result on the way back.
    if let ServerRequest::Tool(call) = request
        && servers.with_hooks().next().is_some()
    {
        return Box::pin(hooks::run(&job, call, record)).await;
    }
    ask_server(&job, record).await
}

async fn ask_server(job: &PipelineJob<'_>, record: &mut Record<'_>) -> Result<Reply> {
    // Get the caller's instance of it, which is started if need be.
    let lease = lease::acquire(job).await.inspect_err(|error| record.could_not_lease(error))?;
    record.leased(&lease);

    // Check the name and the arguments against the instance's catalog, and apply the overrides.
    let outgoing = check::check(job, &lease).await?;
    record.checked(&outgoing);
    let verdict = policy::judge(job, &lease.catalog(), &outgoing).await?;
    warn::warn(job, &lease, &outgoing).await;
    confirm::confirm(job, &lease, &outgoing, verdict, &record.call).await?;

    // Send it, and wait for the answer.
    let sample = learn::sample(job, &lease, &outgoing);
    let taped = tape::note_request(job, &lease, &outgoing);
    record.sending();
    let outcome = send::send(job, lease, outgoing).await;
    warn::explain_failure(job, &outcome).await;
    tape::add(job, taped, &outcome).await;
    let reply = outcome?;

    // Work on the answer.
    learn::learn(job, sample, &reply);
    let reply = keep_task::keep_task(job, reply);
    redact::redact(reply).await
}

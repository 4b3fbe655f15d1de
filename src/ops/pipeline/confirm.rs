//! The stage that asks a person first, if a rule of the policy or the server's `confirm` option says so.

use std::time::Instant;

use futures_util::future::OptionFuture;
use serde_json::json;

use super::job::PipelineJob;
use super::policy::{self, resource_of};
use super::request::Outgoing;
use crate::blocking;
use crate::error::{Error, Result};
use crate::ops::activity::ActiveCall;
use crate::ops::approvals::ApprovalRequest;
use crate::policy::Verdict;
use crate::pool::Lease;
use crate::source::Arguments;

pub async fn confirm(
    job: &PipelineJob<'_>,
    lease: &Lease,
    outgoing: &Outgoing,
    verdict: Verdict,
    active: &ActiveCall,
) -> Result<()> {
    let PipelineJob { request_context: ctx, server, .. } = job;
    let is_listed = |name| lease.catalog().find(name).is_some_and(|tool| server.needs_confirming(tool));
    let needs_confirming = outgoing.tool_call().is_some_and(|(name, _)| is_listed(name));
    let needs_approval = !verdict.asking_rules.is_empty();
    if !needs_approval && !needs_confirming {
        return Ok(());
    }
    let uri = resource_of(job.request).unwrap_or_default();
    let uri_as_arguments = Arguments::Small(json!({"uri": uri}));
    let (call, target, args) = match outgoing.tool_call() {
        Some((name, args)) => (job.qualified_name(name), name, args),
        None => (format!("a resource of {}", server.namespace), uri, &uri_as_arguments),
    };
    let struck = job.server.has_overrides().then(|| without_secrets(job, args.clone()));
    let struck = OptionFuture::from(struck).await.transpose()?;
    let args = struck.as_ref().unwrap_or(args);
    active.update(|progress| progress.is_asking = true);
    if !needs_approval {
        job.source_context.with_clock_stopped(ctx.confirm(&call, args)).await?;
        active.update(|progress| progress.approval = Some("confirmed"));
        return Box::pin(check_again(job, lease, outgoing, active)).await;
    }
    // The approval also serves as the confirmation, but a rule must not make `confirm` any weaker.
    if needs_confirming {
        ctx.check_can_confirm(&call)?;
    }
    let settings = &job.servers.settings;
    let request =
        ApprovalRequest { server, target, call, args, verdict, asks_every_time: needs_confirming, settings };
    job.source_context.with_clock_stopped(Box::pin(ctx.get_approval(request, active))).await?;
    Box::pin(check_again(job, lease, outgoing, active)).await
}

/// An override may have added a secret to the arguments, and the caller is shown them too.
async fn without_secrets(job: &PipelineJob<'_>, args: Arguments) -> Result<Arguments> {
    let definition = job.server.definition.clone()?;
    let size = args.unparsed_size();
    let strike = move || {
        let mut value = args.into_value()?;
        definition.secrets.clone().without_doubtful().redact_json(&mut value);
        Ok(Arguments::of(value))
    };
    blocking::run_if_large(size, strike).await
}

/// While the person made up their mind, the rules may have changed, or the instance may have stopped.
async fn check_again(
    job: &PipelineJob<'_>,
    lease: &Lease,
    outgoing: &Outgoing,
    active: &ActiveCall,
) -> Result<()> {
    active.update(|progress| progress.is_asking = false);
    let ctx = job.request_context;
    let servers = ctx.unless_cancelled(ctx.core.resolver.servers_since(Instant::now(), &ctx.caller)).await?;
    let server = servers.find(&job.server.namespace)?;
    let current = PipelineJob::new(ctx, job.request, &servers, server, job.name, Default::default());
    policy::judge(&current, &lease.catalog(), outgoing).await?;
    if lease.is_stopping() {
        return Err(Error::failed(format!("{} was stopped while the call waited", server.label))
            .hint("nothing was sent; call again"));
    }
    Ok(())
}

//! The stages that hold a request to the caller's policy.

use super::job::PipelineJob;
use super::request::{Outgoing, ServerRequest};
use crate::api::operations::{ReadResource, WatchResource};
use crate::blocking;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::policy::Verdict;
use crate::source::Arguments;

/// Refuses what can be refused without starting the server.
pub async fn before_start(job: &PipelineJob<'_>) -> Result<()> {
    let PipelineJob { request_context: ctx, server, .. } = job;
    if server.policy.is_none() && !ctx.caller.is_read_only() {
        return Ok(());
    }
    let ServerRequest::Tool(_) = job.request else { return judge_resource(job).map(drop) };
    if let Some(policy) = &server.policy {
        policy.check_readable()?;
        if let Some(rule) = policy.rule_against_name(job.name) {
            return Err(rule.refusal(&job.qualified_name(job.name)));
        }
    }
    let catalog = match ctx.cached(server) {
        Some(catalog) => Some(catalog),
        None => job.in_order(ctx.stored(server)).await,
    };
    catalog.and_then(|catalog| server.denial(catalog.find(job.name)?)).map_or(Ok(()), Err)
}

/// Judges what will really be sent. `catalog` is the server's real one.
pub async fn judge(job: &PipelineJob<'_>, catalog: &Catalog, outgoing: &Outgoing) -> Result<Verdict> {
    let Some(policy) = &job.server.policy else { return Ok(Verdict::default()) };
    let Some((name, args)) = outgoing.tool_call() else { return judge_resource(job) };
    // The server may have changed its tools since `check`, and then this fails.
    let rules = policy.rules_for(crate::ops::tool_names::find_tool(job.server, catalog, name)?);
    if rules.is_empty() {
        return Ok(Verdict::default());
    }
    let call = format!("this call of {}", job.qualified_name(name));
    if let Arguments::Small(args) = args {
        return policy.judge_call(&call, &rules, args);
    }
    let servers = job.servers.clone();
    let position = job.server.position;
    let args = args.clone();
    let judge = blocking::releasing_memory(args.unparsed_size(), move || {
        let policy = servers.at(position).policy.as_ref().expect("it was there above");
        policy.judge_call(&call, &rules, &args.into_value()?)
    });
    job.in_order(job.source_context.with_deadline(blocking::run(judge))).await?
}

/// The resource that a request reads or watches.
pub fn resource_of(request: &ServerRequest) -> Option<&str> {
    match request {
        ServerRequest::Resource(ReadResource { uri, .. })
        | ServerRequest::Watch(WatchResource { uri, .. }) => Some(uri),
        _ => None,
    }
}

fn judge_resource(job: &PipelineJob<'_>) -> Result<Verdict> {
    let (Some(policy), Some(uri)) = (&job.server.policy, resource_of(job.request)) else {
        return Ok(Verdict::default());
    };
    policy.check_readable()?;
    policy.judge_resource(uri).map_err(|error| error.about(&job.server.label))
}

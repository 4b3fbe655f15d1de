//! The stage that gives a tool call to each plugin's `before`, and its result to each plugin's `after`.
//!
//! The hooks see the call as its caller does. Overrides, checks and the policy come later, and so judge what the
//! hooks have made of it. A plugin that fails also fails the call, since it may be there to withhold something.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::job::PipelineJob;
use super::record::Record;
use super::request::{Outgoing, Reply, ServerRequest};
use super::{ask_server, check, lease, policy, tape};
use crate::api::operations::Call;
use crate::api::plugin::{Hook, HookCall};
use crate::blocking;
use crate::catalog::{Catalog, Tool};
use crate::error::{Error, Kind, Result};
use crate::ops::tool_names::find_tool;
use crate::pool::Lease;
use crate::resolve::Server;
use crate::source::{CallMode, Context, Request};

/// How a call has come about, if a plugin makes it.
#[derive(Clone, Default)]
pub struct Nesting {
    pub depth: usize,
    /// The plugins whose hooks are waiting for this call. It skips those, or they would call themselves for ever.
    pub inside_hooks: Vec<String>,
}

/// One plugin's part in one call.
struct Participant<'a> {
    plugin: &'a Server,
    lease: Arc<Lease>,
    /// The call as this plugin got it.
    call: HookCall,
}

/// What a hook returns. With neither member, it changes nothing.
#[derive(Deserialize)]
struct Change {
    args: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
}

pub async fn run(job: &PipelineJob<'_>, call: &Arc<Call>, record: &mut Record<'_>) -> Result<Reply> {
    let catalog = catalog_with_tool(job).await.inspect_err(|error| record.could_not_lease(error))?;
    let tool = find_tool(job.server, &catalog, job.name)?;
    let skipped = &job.request_context.nesting.inside_hooks;
    let plugins = job.servers.with_hooks().filter(|(plugin, hooks)| {
        job.server.is_under_any_name_in(&hooks.tools, tool) && !skipped.contains(&plugin.name)
    });
    let plugins: Vec<_> = plugins.map(|(plugin, _)| plugin).collect();
    if plugins.is_empty() {
        return ask_server(job, record).await;
    }
    record.names_real_tool(&tool.real().name);
    let args = job.in_order(check::read_arguments(job, call, &catalog, tool, check::parse_arguments)).await?;
    let request =
        || Request::Tool { name: tool.real().name.clone(), args: args.clone(), mode: CallMode::Plain };
    let taped = tape::note(job, &catalog, request);
    let hook_call = HookCall {
        tool: format!("{}.{}", job.server.namespace, tool.function),
        args: blocking::run_if_large(args.unparsed_size(), move || args.into_raw()).await,
        session: job.request_context.named_session(),
        cwd: job.request_context.caller.cwd.display().to_string(),
        result: None,
    };
    let outcome = run_hooks(job, call, &catalog, tool, &plugins, hook_call, record).await;
    tape::add(job, taped, &outcome).await;
    outcome
}

/// A cached catalog is enough, so a call that a plugin answers or refuses starts no server.
async fn catalog_with_tool(job: &PipelineJob<'_>) -> Result<Arc<Catalog>> {
    let ctx = job.request_context;
    let known = match ctx.cached(job.server) {
        Some(catalog) => Some(catalog),
        None => job.in_order(ctx.stored(job.server)).await,
    };
    match known.filter(|catalog| catalog.find(job.name).is_some()) {
        Some(catalog) => Ok(catalog),
        None => job.source_context.with_clock_stopped(ctx.fresh_catalog(job.server)).await,
    }
}

async fn run_hooks(
    job: &PipelineJob<'_>,
    call: &Call,
    catalog: &Arc<Catalog>,
    tool: &Tool,
    plugins: &[&Server],
    mut hook_call: HookCall,
    record: &mut Record<'_>,
) -> Result<Reply> {
    let mut awaiting_result = Vec::new();
    let mut answer = None;
    for plugin in plugins {
        let lease = lease_plugin(job, plugin).await.map_err(|error| error.or_hint("nothing was sent"))?;
        let hooks = lease.source_info().hooks;
        let participant = Participant { plugin, lease, call: hook_call.clone() };
        if hooks.contains(&Hook::Before) {
            let change = participant.run(job, Hook::Before, None).await?;
            hook_call.args = change.args.unwrap_or(hook_call.args);
            if let Some(result) = change.result {
                answer = Some(Reply::new(result, participant.lease).await);
                break;
            }
        }
        if hooks.contains(&Hook::After) {
            if call.task {
                let message =
                    format!("the plugin {} must see this result, so it cannot be a task's", plugin.name);
                return Err(Error::usage(message).hint("leave out --task"));
            }
            awaiting_result.push(participant);
        }
    }

    let changed = Arc::new(Call {
        tool: call.tool.clone(),
        args: Some(hook_call.args),
        pairs: Vec::new(),
        meta: Default::default(),
        ..*call
    });
    let mut reply = match answer {
        Some(reply) => check_answered_call(job, &changed, catalog, tool).await.map(|()| reply)?,
        None => {
            let request = ServerRequest::Tool(changed);
            let source_context = job.source_context.clone();
            ask_server(
                &PipelineJob { request: &request, source_context, is_inside_hooks: true, ..*job },
                record,
            )
            .await?
        }
    };

    for participant in awaiting_result.iter().rev() {
        let change = participant.run(job, Hook::After, Some(reply.result.clone())).await;
        let change = change.map_err(|error| error.hint("the call has run, and its result is withheld"))?;
        if let Some(result) = change.result {
            reply = Reply::new(result, reply.lease).await;
        }
    }
    Ok(reply)
}

/// A call that the policy denies gets no answer from a plugin either. Nothing is sent, so no one is asked to approve.
async fn check_answered_call(
    job: &PipelineJob<'_>,
    call: &Arc<Call>,
    catalog: &Arc<Catalog>,
    tool: &Tool,
) -> Result<()> {
    if job.server.policy.is_none() {
        return Ok(());
    }
    let args = check::read_arguments(job, call, catalog, tool, check::check_arguments).await?;
    let request = Request::Tool { name: tool.name.clone(), args, mode: CallMode::Plain };
    policy::judge(job, catalog, &Outgoing::Send(request)).await.map(drop)
}

async fn lease_plugin(job: &PipelineJob<'_>, plugin: &Server) -> Result<Arc<Lease>> {
    let timeout = plugin.hooks.as_ref().map_or(job.timeout, |hooks| hooks.timeout);
    let source_context = job.source_context.clone();
    let lease = lease::acquire(&PipelineJob { server: plugin, timeout, source_context, ..*job }).await;
    lease.map_err(|error| blame(plugin, error))
}

/// The caller has named a tool, and may not know of the plugin.
fn blame(plugin: &Server, error: Error) -> Error {
    let name = &plugin.name;
    let cause = error.message.strip_prefix(&format!("{name}: ")).unwrap_or(&error.message);
    Error { message: format!("the plugin {name}: {cause}"), ..error }
}

impl Participant<'_> {
    async fn run(&self, job: &PipelineJob<'_>, hook: Hook, result: Option<Box<RawValue>>) -> Result<Change> {
        let Self { plugin, lease, call } = self;
        let mut ctx = job.request_context.clone();
        ctx.nesting.inside_hooks.push(plugin.name.clone());
        let limit = plugin.hooks.as_ref().map_or(job.timeout, |hooks| hooks.timeout);
        let requester = ctx.requester(job.servers, plugin, Default::default());
        let context = Context::new(limit, ctx.cancel.clone(), Some(requester));
        let request = Request::Hook { hook, call: HookCall { result, ..call.clone() } };
        let outcome = job.source_context.with_deadline(lease.call(request, &context)).await;
        let change = outcome.flatten().map_err(|error| {
            let error = blame(plugin, error);
            match error.kind {
                Kind::Script => Error { kind: Kind::Denied, ..error },
                Kind::Timeout => {
                    error.hint(format!("if its {hook} needs longer, raise its mcpx.callTimeout"))
                }
                _ => error,
            }
        })?;
        let size = change.get().len();
        let parse = move || serde_json::from_str(change.get());
        let change = blocking::run_if_large(size, parse).await;
        change.map_err(|cause| blame(plugin, Error::failed(cause.to_string())))
    }
}

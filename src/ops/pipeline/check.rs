//! The stage that checks a request against the server's catalog, and builds what is to be sent.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

use super::job::PipelineJob;
use super::parse::{self, ParsedArguments};
use super::request::{Outgoing, ServerRequest};
use crate::api::operations::{Call, GetPrompt};
use crate::blocking;
use crate::catalog::{Catalog, Tool, parsed};
use crate::error::{Error, Kind, Result, nearest};
use crate::ops::tool_names;
use crate::pool::{Lease, RelistReason};
use crate::source::{Arguments, CallMode, Request};

/// How long a call with bad arguments waits for a new listing. They are nearly always the caller's mistake.
const BAD_ARGUMENTS_WAIT: Duration = Duration::from_secs(2);

pub async fn check(job: &PipelineJob<'_>, lease: &Lease) -> Result<Outgoing> {
    let request = match job.request {
        ServerRequest::Tool(call) => {
            with_current_catalog(job, lease, |catalog| check_call(job, call, catalog)).await?
        }
        ServerRequest::Prompt(get) => {
            with_current_catalog(job, lease, |catalog| check_prompt(job, get, catalog)).await?
        }
        ServerRequest::Resource(read) => Request::Resource { uri: read.uri.clone() },
        ServerRequest::Completion(complete) => Request::Complete(complete.params.clone()),
        ServerRequest::Watch(watch) => Request::Watch { uri: watch.uri.clone() },
        ServerRequest::Task { task, verb, .. } => {
            Request::Task { verb: *verb, id: task.server_task_id.clone() }
        }
        ServerRequest::List { .. } => return Ok(Outgoing::List),
    };
    Ok(Outgoing::Send(request))
}

/// Not every server says when its tools change. So if the check fails, the server is listed again,
/// and the check is repeated.
async fn with_current_catalog<F: Future<Output = Result<Request>>>(
    job: &PipelineJob<'_>,
    lease: &Lease,
    check: impl Fn(Arc<Catalog>) -> F,
) -> Result<Request> {
    let catalog = lease.catalog();
    let refusal = match job.in_order(check(catalog.clone())).await {
        Err(refusal) if matches!(refusal.kind, Kind::Arguments | Kind::NotFound) => refusal,
        outcome => return outcome,
    };
    let listing = job.source_context.with_deadline(lease.refresh_catalog(RelistReason::Refusal));
    if refusal.kind == Kind::Arguments {
        let _ = timeout(BAD_ARGUMENTS_WAIT, listing).await;
    } else {
        listing.await.map_err(|error| {
            error
                .about(format!("{}, as last listed; listing it again", refusal.message))
                .hint("nothing was sent, and the listing goes on; try again")
        })??;
    }
    if Arc::ptr_eq(&catalog, &lease.catalog()) { Err(refusal) } else { check(lease.catalog()).await }
}

async fn check_call(job: &PipelineJob<'_>, call: &Arc<Call>, catalog: Arc<Catalog>) -> Result<Request> {
    let catalog = job.server.present(catalog);
    let tool = tool_names::find_tool(job.server, &catalog, job.name)?;
    let args = read_arguments(job, call, &catalog, tool, check_arguments).await?;
    Ok(Request::Tool { name: tool.real().name.clone(), args, mode: call_mode(job, call, tool)? })
}

/// Runs `read` on the call of `tool`, which is in `catalog`. Unless that is quick, it runs on another thread.
pub async fn read_arguments(
    job: &PipelineJob<'_>,
    call: &Arc<Call>,
    catalog: &Arc<Catalog>,
    tool: &Tool,
    read: fn(&str, &Call, &Tool) -> Result<Arguments>,
) -> Result<Arguments> {
    let size = parse::size(call);
    if tool.real().is_quick_to_check(size) {
        return read(&job.server.label, call, tool);
    }
    let namespace = job.server.label.clone();
    let name = job.name.to_owned();
    let call = call.clone();
    let catalog = catalog.clone();
    let work = move || read(&namespace, &call, catalog.find(&name).expect("the tool is in the catalog"));
    let checked =
        job.source_context.with_deadline(blocking::run(blocking::releasing_memory(size, work))).await;
    checked.map_err(|error| error.about("checking the arguments").hint("nothing was sent"))?
}

/// Returns the caller's own arguments, with `key=value` pairs given their types.
pub fn parse_arguments(namespace: &str, call: &Call, tool: &Tool) -> Result<Arguments> {
    let args = ParsedArguments::of(call, tool.real().checker());
    args.map(ParsedArguments::into_arguments).map_err(|cause| refusal(namespace, tool, &cause, ""))
}

/// Returns the arguments to send.
pub fn check_arguments(namespace: &str, call: &Call, tool: &Tool) -> Result<Arguments> {
    let checker = tool.real().checker();
    let args = ParsedArguments::of(call, checker).and_then(|args| args.with_fixed(tool));
    let args = args.map_err(|cause| refusal(namespace, tool, &cause, ""))?;
    if !call.no_validate {
        let faults: Vec<_> = args.faults(checker).into_iter().map(|fault| fault.text).collect();
        if !faults.is_empty() {
            let mut cause = format!("bad arguments: {}", faults.join("; "));
            for (name, _) in tool.fixed_args() {
                if faults.iter().any(|fault| fault.starts_with(&format!("{name}:"))) {
                    cause += &format!("; {name} comes from mcpx.overrides in the config");
                }
            }
            return Err(refusal(namespace, tool, &cause, "; `call --no-validate` sends them anyway"));
        }
    }
    Ok(args.into_arguments())
}

fn refusal(namespace: &str, tool: &Tool, cause: &str, more_help: &str) -> Error {
    Error::new(Kind::Arguments, format!("{cause}\n  {namespace}.{}", tool.signature()))
        .hint(format!("`mcpx types {namespace}.{}` has the details{more_help}", tool.label))
}

fn call_mode(job: &PipelineJob, call: &Call, tool: &Tool) -> Result<CallMode> {
    if !call.task {
        return Ok(if tool.requires_task() { CallMode::AsTask } else { CallMode::Plain });
    }
    if job.request_context.core.is_in_process {
        return Err(
            Error::usage("without the daemon, a task would end with this command").hint("leave out --task")
        );
    }
    Ok(CallMode::Detached { is_declared: tool.supports_tasks() })
}

async fn check_prompt(job: &PipelineJob<'_>, get: &Arc<GetPrompt>, catalog: Arc<Catalog>) -> Result<Request> {
    let namespace = job.server.namespace.clone();
    let name = job.name.to_owned();
    let get = get.clone();
    let check = move || {
        let prompts: Vec<_> = parsed(&catalog.prompts).collect();
        let names: Vec<_> = prompts.iter().filter_map(|prompt| prompt.get("name")?.as_str()).collect();
        if !names.contains(&name.as_str()) {
            return Err(Error::new(Kind::NotFound, format!("{namespace} has no prompt named {name}"))
                .suggest(&nearest(&name, names), format!("`mcpx prompts {namespace}` lists them")));
        }
        Ok(Request::Prompt { name, args: Arguments::of(Value::Object(get.args.clone())) })
    };
    blocking::run(check).await
}

//! The stage that checks a request against the server's catalog, and builds what is to be sent.

use std::collections::HashSet;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::job::PipelineJob;
use super::request::{Outgoing, ServerRequest};
use crate::api::operations::{Call, GetPrompt};
use crate::catalog::{Catalog, Tool, parsed};
use crate::error::{Error, Kind, Result, nearest};
use crate::ops::tool_names;
use crate::pool::Lease;
use crate::source::{CallMode, Request};

pub async fn check(job: &PipelineJob<'_>, lease: &Lease) -> Result<Outgoing> {
    let request = match job.request {
        ServerRequest::Tool(call) => {
            let (tool, args) =
                with_current_catalog(job, lease, |catalog| check_call(job, call, catalog)).await?;
            let mode = call_mode(job, call, lease.catalog().find(&tool))?;
            Request::Tool { name: tool, args, mode }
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
async fn with_current_catalog<T>(
    job: &PipelineJob<'_>,
    lease: &Lease,
    check: impl Fn(&Catalog) -> Result<T>,
) -> Result<T> {
    let refusal = match check(&lease.catalog()) {
        Ok(checked) => return Ok(checked),
        Err(refusal) => refusal,
    };
    match job.source_context.with_deadline(lease.refresh_catalog()).await {
        Ok(Ok(())) => check(&lease.catalog()),
        Ok(Err(error)) => Err(error),
        // Wrong arguments are nearly always the caller's mistake, but an unknown name may be a new tool.
        Err(error) if error.kind == Kind::Timeout && refusal.kind == Kind::Arguments => Err(refusal),
        Err(error) => Err(error
            .about(format!("{}, as last listed; listing it again", refusal.message))
            .hint("nothing was sent, and the listing goes on; try again")),
    }
}

/// Returns the server's own name for the tool, and the arguments to send.
fn check_call(job: &PipelineJob, call: &Call, catalog: &Catalog) -> Result<(String, Value)> {
    let tool = tool_names::find_tool(job.server, catalog, job.name)?;
    let refuse = |cause: String, more_help: &str| {
        Error::new(Kind::Arguments, format!("{cause}\n  {}", job.qualified_name(&tool.signature())))
            .hint(format!("`mcpx types {}` has the details{more_help}", job.qualified_name(&tool.function)))
    };
    let args = parse_arguments(call, tool).map_err(|cause| refuse(cause, ""))?;
    if !call.no_validate {
        let faults: Vec<_> = tool.checker().faults(&args).into_iter().map(|fault| fault.text).collect();
        if !faults.is_empty() {
            let cause = format!("bad arguments: {}", faults.join("; "));
            return Err(refuse(cause, "; `call --no-validate` sends them anyway"));
        }
    }
    Ok((tool.name.clone(), args))
}

/// Combines the call's JSON arguments and its `key=value` pairs.
fn parse_arguments(call: &Call, tool: &Tool) -> Result<Value, String> {
    let mut args: Map<String, Value> = match call.args.as_deref().map(RawValue::get) {
        None => Map::new(),
        Some(json) if json.starts_with('{') => serde_json::from_str(json).map_err(|cause| {
            let cause = cause.to_string();
            format!(
                "bad arguments: {}",
                cause.replace("recursion limit exceeded", "they nest past the limit of 128 levels")
            )
        })?,
        Some(_) => return Err("the arguments must be one object".into()),
    };
    if !call.pairs.is_empty() {
        tool.checker().add_pairs(&mut args, &call.pairs);
    }
    let mut seen = HashSet::new();
    for (key, _) in &call.pairs {
        if !seen.insert(key) && !args[key].is_array() {
            return Err(format!("bad arguments: {key} is given twice, and is no list"));
        }
    }
    Ok(Value::Object(args))
}

fn call_mode(job: &PipelineJob, call: &Call, tool: Option<&Tool>) -> Result<CallMode> {
    if !call.task {
        return Ok(if tool.is_some_and(Tool::requires_task) { CallMode::AsTask } else { CallMode::Plain });
    }
    if job.request_context.core.is_in_process {
        return Err(
            Error::usage("without the daemon, a task would end with this command").hint("leave out --task")
        );
    }
    Ok(CallMode::Detached { is_declared: tool.is_some_and(Tool::supports_tasks) })
}

fn check_prompt(job: &PipelineJob, get: &GetPrompt, catalog: &Catalog) -> Result<Request> {
    let prompts: Vec<_> = parsed(&catalog.prompts).collect();
    let names: Vec<_> = prompts.iter().filter_map(|prompt| prompt.get("name")?.as_str()).collect();
    if !names.contains(&job.name) {
        let namespace = &job.server.namespace;
        return Err(Error::new(Kind::NotFound, format!("{namespace} has no prompt named {}", job.name))
            .suggest(&nearest(job.name, names), format!("`mcpx prompts {namespace}` lists them")));
    }
    Ok(Request::Prompt { name: job.name.to_owned(), args: get.args.clone() })
}

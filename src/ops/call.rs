//! Calls a tool.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::{RequestContext, Run, lookup};
use crate::api::ToolResult;
use crate::api::operations::Call;
use crate::catalog::{Catalog, Tool};
use crate::config::secret::Secrets;
use crate::error::{Error, Kind, Result};
use crate::pool::{Lease, ScopeKey};
use crate::resolve::{Endpoint, Server};
use crate::source::{CallMode, Context, Request};

impl Run for Call {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.tool.clone(), async move |ctx| self.make(&ctx).await).await
    }
}

impl Call {
    async fn make(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let servers = ctx.servers().await?;
        let (server, name) = ctx.locate(&servers, &self.tool).await?;
        let limit = self.timeout.unwrap_or(server.policy.call_timeout);
        let mut lease = ctx.lease(server, limit).await?;
        let (name, args) = match self.prepare(server, &lease.catalog, name) {
            Ok(prepared) => prepared,
            // Not every server says when its tools change, so only a fresh catalog may refuse.
            Err(_) => {
                lease.freshen().await?;
                self.prepare(server, &lease.catalog, name)?
            }
        };
        for warning in self.warnings(ctx, server, &lease, &name, &args) {
            ctx.warn(warning).await;
        }
        let dotted = format!("{}.{name}", server.namespace);
        let tool = lease.catalog.find(&name);
        let mode = match self.task {
            true if ctx.core.is_stand_in => {
                return Err(Error::usage("without the daemon, a task would end with this command")
                    .hint("leave out --task"));
            }
            true => CallMode::Detached { is_declared: tool.is_some_and(Tool::may_be_a_task) },
            false if tool.is_some_and(Tool::needs_a_task) => CallMode::AsTask,
            false => CallMode::Plain,
        };
        if tool.is_some_and(|tool| server.needs_confirming(tool)) {
            ctx.confirm(&dotted, &args).await?;
        }
        let context = Context::new(limit, ctx.cancel.clone(), Some(ctx.audience(&servers, self.meta)));
        let definition = server.definition.as_deref().map_err(Error::clone)?;
        let began = Instant::now();
        let shape_sample = ctx.shape_sample(&servers, definition, &lease.catalog, &name, &args);
        let result =
            ctx.send(server, lease, Request::Tool { name: name.clone(), args, mode }, &context).await;
        let result = result
            .map(|(reply, lease)| if self.task { ctx.adopt(dotted, reply, lease, limit) } else { reply });
        let failed = result.as_ref().is_ok_and(|result| ToolResult::is_failure(result));
        let outcome = match &result {
            Ok(_) if failed => "tool-error",
            Ok(_) => "ok",
            Err(_) if ctx.cancel.is_cancelled() => "cancelled",
            Err(error) if error.kind == Kind::Timeout => "timeout",
            Err(_) => "failed",
        };
        ctx.record(&server.name, &name, outcome, began.elapsed());
        if let (Some(shape_sample), Ok(result), false) = (shape_sample, &result, failed || self.task) {
            shape_sample.learn_soon(&ctx.core, result);
        }
        match result {
            Ok(result) => Ok(without_secrets(result, &definition.secrets)),
            Err(error) if error.kind == Kind::Timeout => {
                Err(error.or_hint(after_a_timeout(server, &definition.endpoint, &name)))
            }
            result => result,
        }
    }
}

fn after_a_timeout(server: &Server, endpoint: &Endpoint, tool: &str) -> String {
    let restart = match endpoint {
        Endpoint::Stdio { adapter: None, .. } => {
            format!("; if the server is stuck, run `mcpx restart {}`", server.namespace)
        }
        _ => String::new(),
    };
    format!(
        "{tool} was told to stop, and may have run; allow longer with --timeout or mcpx.callTimeout{restart}"
    )
}

impl RequestContext {
    fn record(&self, server: &str, tool: &str, outcome: &str, took: Duration) {
        let session = self.session();
        let call_id = self.caller.env.non_empty("MCPX_CALL_ID");
        let duration_ms = took.as_micros() as f64 / 1e3;
        tracing::info!(
            server,
            tool,
            session,
            call_id,
            duration_ms,
            outcome,
            "{server}.{tool} {outcome} in {duration_ms} ms"
        );
        self.core.stats().record(server, tool, took, !matches!(outcome, "ok" | "cancelled"));
    }
}

impl Call {
    /// What will not stop the call, and may not be what its caller expects.
    fn warnings(
        &self,
        ctx: &RequestContext,
        server: &Server,
        lease: &Lease,
        name: &str,
        args: &Value,
    ) -> Vec<String> {
        let namespace = &server.namespace;
        let undeclared =
            lease.catalog.find(name).into_iter().flat_map(|tool| tool.checker().undeclared(args));
        let mut warnings: Vec<_> = undeclared
            .map(|key| format!("{namespace}.{name} has no parameter {key:?}, and may ignore it"))
            .collect();
        let is_anonymous =
            |key: ScopeKey| key.is_owned() && key.is_fleeting() && ctx.caller.session().is_none();
        if self.alone && lease.key().is_some_and(is_anonymous) {
            warnings.push(format!(
                "{namespace} keeps state for each session, and this call is in none, so its state will not be kept; \
                 set MCPX_SESSION or --session"
            ));
        }
        warnings
    }

    /// The server's own name for the tool, and the arguments to send.
    fn prepare(&self, server: &Server, catalog: &Catalog, name: &str) -> Result<(String, Value)> {
        let tool = lookup::tool(server, catalog, name)?;
        let refuse = |cause: String, hint: &str| {
            let message = format!("{cause}\n  {}.{}", server.namespace, tool.signature());
            Error::new(Kind::Arguments, message)
                .hint(format!("`mcpx types {}.{}` has the details{hint}", server.namespace, tool.function))
        };
        let mut args: Map<String, Value> = match self.args.as_deref().map(RawValue::get) {
            None => Map::new(),
            Some(json) if json.starts_with('{') => serde_json::from_str(json).map_err(|cause| {
                let cause = cause
                    .to_string()
                    .replace("recursion limit exceeded", "they nest past the limit of 128 levels");
                refuse(format!("bad arguments: {cause}"), "")
            })?,
            Some(_) => return Err(refuse("the arguments must be one object".into(), "")),
        };
        if !self.pairs.is_empty() {
            tool.checker().add_pairs(&mut args, &self.pairs);
        }
        let mut seen = HashSet::new();
        if let Some((key, _)) = self.pairs.iter().find(|(key, _)| !seen.insert(key) && !args[key].is_array())
        {
            return Err(refuse(format!("bad arguments: {key} is given twice, and is no list"), ""));
        }
        let args = Value::Object(args);
        let faults = if self.no_validate { Vec::new() } else { tool.checker().faults(&args) };
        let faults: Vec<_> = faults.into_iter().map(|fault| fault.text).collect();
        if faults.is_empty() {
            Ok((tool.name.clone(), args))
        } else {
            Err(refuse(
                format!("bad arguments: {}", faults.join("; ")),
                "; `call --no-validate` sends them anyway",
            ))
        }
    }
}

/// A tool's complaint is an error like any other, and often quotes the key that it did not like.
pub(super) fn without_secrets(result: Box<RawValue>, secrets: &Secrets) -> Box<RawValue> {
    let redacted = || {
        let mut value = serde_json::from_str(
            Some(result.get()).filter(|_| !secrets.is_empty() && ToolResult::is_failure(&result))?,
        )
        .ok()?;
        secrets.redact_json(&mut value);
        to_raw_value(&value).ok()
    };
    redacted().unwrap_or(result)
}

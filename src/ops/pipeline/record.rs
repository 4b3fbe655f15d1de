//! The one record of a request. It goes to the record of calls, the log, `mcpx stats` and the caller's trace.
//!
//! Only the record of calls ever gets arguments, and only with `audit.arguments`. None of them gets a result.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::{Map, Value, json};

use super::parse;
use super::request::{Outgoing, Reply, ServerRequest};
use crate::api::operations::{CallRecord, Outcome, ReadResource, WatchResource, milliseconds, subject};
use crate::config::credentials::Striker;
use crate::config::settings;
use crate::error::{Error, Kind, Result};
use crate::ops::RequestContext;
use crate::ops::activity::{ActiveCall, Progress, recordable};
use crate::pool::Lease;
use crate::resolve::{Server, Servers};
use crate::source::traced_start;
use crate::telemetry::Trace;

const MAX_AUDITED_ARGUMENTS: usize = 8 << 10;

/// It is written when it is dropped, so a request that is abandoned halfway has a record too.
pub struct Record<'a> {
    ctx: &'a RequestContext,
    request: &'a ServerRequest,
    pub call: Arc<ActiveCall>,
    trace: Option<Trace>,
    /// Set if the arguments are to be recorded.
    striker: Option<Striker>,
    arguments: Option<Value>,
    sent_at: Option<Instant>,
    failed_to_start: bool,
    outcome: Outcome,
    error: Option<Kind>,
    rpc_code: Option<i64>,
    /// In bytes and in tokens.
    result_size: Option<(u64, u64)>,
}

impl<'a> Record<'a> {
    pub fn new(ctx: &'a RequestContext, request: &'a ServerRequest) -> Self {
        let split = |dotted: &'a str| {
            dotted.split_once('.').map_or((None, Some(dotted)), |(a, b)| (Some(a), Some(b)))
        };
        let (server, name) = match request {
            ServerRequest::Tool(call) => split(&call.tool),
            ServerRequest::Prompt(get) => split(&get.prompt),
            ServerRequest::Resource(ReadResource { namespace, .. }) => (namespace.as_deref(), None),
            ServerRequest::Completion(complete) => (Some(&*complete.namespace), None),
            ServerRequest::Watch(watch) => (Some(&*watch.namespace), None),
            ServerRequest::Task { .. } | ServerRequest::List { .. } => (None, None),
        };
        let progress =
            Progress { server: server.map(recordable), name: name.map(recordable), ..Progress::default() };
        Self {
            ctx,
            request,
            call: ctx.core.activity.begin(ctx, request.kind(), progress),
            trace: Trace::start(&ctx.caller, request.meta()),
            striker: None,
            arguments: None,
            sent_at: None,
            failed_to_start: false,
            outcome: Outcome::Cancelled,
            error: None,
            rpc_code: None,
            result_size: None,
        }
    }

    /// What the server gets in the request's `_meta`.
    pub fn meta(&self) -> Map<String, Value> {
        let mut meta = self.request.meta().cloned().unwrap_or_default();
        if let Some(trace) = &self.trace {
            trace.add_to_meta(&mut meta);
        }
        meta
    }

    pub fn configured(&mut self, servers: &Servers) {
        if servers.settings.get(&settings::AUDIT_ARGUMENTS) == Some(true) {
            self.striker = Some(self.ctx.striker(servers));
        }
    }

    /// Replaces the names that the caller typed with the real server's.
    pub fn resolved(&mut self, server: &Server, name: &str) {
        self.call.update(|progress| {
            progress.server = Some(server.name.clone());
            progress.definition = server.definition.as_ref().ok().cloned();
            if progress.name.as_ref().is_some_and(|typed| typed != name) {
                progress.name = Some(recordable(name));
            }
        });
    }

    pub fn leased(&mut self, lease: &Lease) {
        self.call.update(|progress| progress.instance = Some(lease.instance_id()));
        if let Some(trace) = &mut self.trace {
            let is_local = lease.definition().endpoint.command_line().is_some();
            trace.set("network.transport", if is_local { "pipe" } else { "tcp" });
            if let Some(revision) = lease.source_info().protocol {
                trace.set("mcp.protocol.version", revision);
            }
        }
    }

    pub fn names_real_tool(&mut self, name: &str) {
        self.call.progress().name = Some(name.to_owned());
    }

    /// Notes the server's own name for the tool, and the arguments that it will get.
    pub fn checked(&mut self, outgoing: &Outgoing) {
        let Some((name, args)) = outgoing.tool_call() else { return };
        self.names_real_tool(name);
        if let Some(striker) = &self.striker {
            let json = args.json_start(2 * MAX_AUDITED_ARGUMENTS);
            self.arguments = Some(striker.json_or_text(&json, MAX_AUDITED_ARGUMENTS));
        }
    }

    /// A server that cannot start has failed. Other errors of the pool, such as `Busy`, are refusals.
    pub fn could_not_lease(&mut self, error: &Error) {
        self.failed_to_start = matches!(
            error.kind,
            Kind::Failed | Kind::MissingProgram | Kind::MissingVariable | Kind::LoginNeeded
        );
    }

    pub fn sending(&mut self) {
        self.sent_at = Some(Instant::now());
    }

    /// If someone else has ended the request, its error now says who.
    pub fn finish(mut self, outcome: Result<Reply>) -> Result<Reply> {
        self.outcome = match &outcome {
            Ok(reply) if reply.is_failure => Outcome::ToolError,
            Ok(_) => Outcome::Ok,
            Err(error) if error.is_cancelled || self.ctx.cancel.is_cancelled() => Outcome::Cancelled,
            Err(error) if error.kind == Kind::Timeout => Outcome::Timeout,
            Err(_) if self.sent_at.is_some() || self.failed_to_start => Outcome::Failed,
            Err(_) => Outcome::Refused,
        };
        let error = match outcome {
            Ok(reply) => {
                let is_listing = matches!(self.request, ServerRequest::List { .. });
                self.result_size = (!is_listing).then(|| (reply.result.get().len() as u64, reply.tokens));
                return Ok(reply);
            }
            Err(error) => error,
        };
        self.error = Some(error.kind);
        self.rpc_code = error.rpc().map(|rpc| rpc.code);
        let interruption = self.call.progress().interruption.take();
        Err(match interruption {
            Some(who) if self.sent_at.is_some() => {
                error.hint(format!("{who}; check what it did before you call again"))
            }
            Some(who) => error.hint(format!("{who}; nothing was sent")),
            None => error,
        })
    }

    /// The arguments as the caller gave them, for a request that has no checked ones.
    fn given_arguments(&self, striker: &Striker) -> Option<Value> {
        let given = match self.request {
            ServerRequest::Tool(call) if parse::size(call) > 2 * MAX_AUDITED_ARGUMENTS => {
                let json = call.args.as_ref().map(|json| traced_start(json.get().as_bytes()));
                let pair =
                    |(key, value): &(String, String)| format!("{key}={:?}", traced_start(value.as_bytes()));
                call.pairs.iter().take(100).map(pair).chain(json).collect::<Vec<_>>().join(" ")
            }
            ServerRequest::Tool(call) => {
                let json = call.args.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
                let mut args: Map<_, _> = json.unwrap_or_default();
                args.extend(call.pairs.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
                Value::from(args).to_string()
            }
            ServerRequest::Prompt(get) => json!(get.args).to_string(),
            ServerRequest::Resource(ReadResource { uri, .. })
            | ServerRequest::Watch(WatchResource { uri, .. }) => json!({"uri": uri}).to_string(),
            _ => return None,
        };
        Some(striker.json_or_text(&given, MAX_AUDITED_ARGUMENTS))
    }

    fn take_record(&mut self) -> CallRecord {
        let progress = std::mem::take(&mut *self.call.progress());
        let elapsed = self.sent_at.unwrap_or(self.call.arrived).elapsed();
        CallRecord {
            time: humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            request: self.request.kind().into(),
            server: progress.server,
            tool: progress.name,
            outcome: self.outcome,
            sent: self.sent_at.is_some(),
            error: self.error,
            approval: progress.approval.map(Into::into),
            origin: self.ctx.origin(),
            duration_ms: milliseconds(elapsed),
            result_bytes: self.result_size.map(|(bytes, _)| bytes),
            result_tokens: self.result_size.map(|(_, tokens)| tokens),
            arguments: self.arguments.take().or_else(|| self.given_arguments(self.striker.as_ref()?)),
        }
    }

    fn log(&self, record: &CallRecord) {
        let request = self.request.kind();
        let server = record.server.as_deref();
        let tool = record.tool.as_deref().filter(|_| request == "tool");
        let duration_ms = record.milliseconds();
        let outcome = record.outcome.name();
        tracing::info!(
            server,
            request,
            tool,
            session = record.origin.session,
            call_id = self.ctx.caller.env.non_empty("MCPX_CALL_ID"),
            duration_ms,
            outcome,
            "{} {outcome} in {duration_ms} ms",
            subject(server, tool, request)
        );
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let core = &self.ctx.core;
        core.activity.end(&self.call);
        let record = self.take_record();
        self.log(&record);
        if record.sent {
            core.stats.record(&record);
        }
        if let Some(trace) = &self.trace {
            core.exporter.export(trace, || trace.to_span(self.request.method(), &record, self.rpc_code));
        }
        core.add_record(record);
    }
}

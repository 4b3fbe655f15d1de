//! A request's place in a trace, and its span, by OpenTelemetry's semantic conventions for MCP.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde_json::{Map, Value};

use super::target::Target;
use crate::api::Caller;
use crate::api::operations::{CallRecord, Outcome};
use crate::config::Env;
use crate::digest::{random_id, sha256};

/// The parts of a W3C `traceparent`.
#[derive(Clone, Copy)]
struct SpanContext {
    trace: u128,
    span: u64,
    is_sampled: bool,
}

pub struct Trace {
    /// What the server gets as its parent: this request's span, or the caller's if no span is exported.
    context: SpanContext,
    parent: Option<u64>,
    state: Option<String>,
    pub(super) target: Option<Target>,
    pub(super) env: Env,
    started: SystemTime,
    attributes: Vec<KeyValue>,
}

impl SpanContext {
    fn parse(text: &str) -> Option<Self> {
        let [version, trace, span, flags, ..] = text.trim().split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let context = Self {
            trace: u128::from_str_radix(trace, 16).ok()?,
            span: u64::from_str_radix(span, 16).ok()?,
            is_sampled: u8::from_str_radix(flags, 16).ok()? & 1 == 1,
        };
        let has_lengths = [version, trace, span, flags].map(str::len) == [2, 32, 16, 2];
        (has_lengths && context.trace != 0 && context.span != 0).then_some(context)
    }
}

fn random_number() -> u128 {
    u128::from_str_radix(&random_id(), 16).expect("an id is in hex")
}

/// The calls of one script share a trace. Any other call has its own.
fn new_trace_id(caller: &Caller) -> u128 {
    let Some(invocation) = caller.script.as_ref().and(caller.invocation.as_ref()) else {
        return random_number();
    };
    static SALT: LazyLock<String> = LazyLock::new(random_id);
    let hash = sha256(format!("{}{invocation}", *SALT).as_bytes());
    u128::from_str_radix(&hash[..32], 16).expect("a hash is in hex")
}

/// Decides as `OTEL_TRACES_SAMPLER` says. By default, a span is exported unless its parent was not.
fn is_sampled(env: &Env, trace: u128, parent: Option<SpanContext>) -> bool {
    let sampler = env.non_empty("OTEL_TRACES_SAMPLER").unwrap_or("parentbased_always_on");
    if let Some(parent) = parent.filter(|_| sampler.starts_with("parentbased_")) {
        return parent.is_sampled;
    }
    let ratio = env.get("OTEL_TRACES_SAMPLER_ARG").and_then(|text| text.parse().ok()).unwrap_or(1.0);
    match sampler.trim_start_matches("parentbased_") {
        "always_off" => false,
        "traceidratio" => (trace as u64 as f64) < ratio * u64::MAX as f64,
        _ => true,
    }
}

pub(super) fn attribute(key: &str, value: impl Into<String>) -> KeyValue {
    let value = Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) });
    KeyValue { key: key.into(), value, ..KeyValue::default() }
}

impl Trace {
    /// `None` if the caller exports no spans and is in no trace. A parent in `meta` comes before `TRACEPARENT`.
    pub fn start(caller: &Caller, meta: Option<&Map<String, Value>>) -> Option<Self> {
        let env = &caller.env;
        let from_meta = |name: &str| meta?.get(name)?.as_str();
        let (parent, state) = match from_meta("traceparent") {
            Some(parent) => (Some(parent), from_meta("tracestate")),
            None => (env.get("TRACEPARENT"), env.non_empty("TRACESTATE")),
        };
        let parent = parent.and_then(SpanContext::parse);
        let target = Target::of(env);
        let context = if target.is_some() {
            let trace = parent.map_or_else(|| new_trace_id(caller), |parent| parent.trace);
            SpanContext { trace, span: random_number() as u64, is_sampled: is_sampled(env, trace, parent) }
        } else {
            parent?
        };
        Some(Self {
            context,
            parent: parent.map(|parent| parent.span),
            state: parent.and(state).map(Into::into),
            target: target.filter(|_| context.is_sampled),
            env: env.clone(),
            started: SystemTime::now(),
            attributes: Vec::new(),
        })
    }

    /// Adds the trace context to the `_meta` of a request.
    pub fn add_to_meta(&self, meta: &mut Map<String, Value>) {
        let SpanContext { trace, span, is_sampled } = self.context;
        meta.insert(
            "traceparent".into(),
            format!("00-{trace:032x}-{span:016x}-0{}", u8::from(is_sampled)).into(),
        );
        meta.extend(self.state.as_deref().map(|state| ("tracestate".into(), state.into())));
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.attributes.push(attribute(key, value));
    }

    /// `method` is MCP's, such as `tools/call`, and `rpc_code` the code of the server's error.
    pub fn to_span(&self, method: &str, record: &CallRecord, rpc_code: Option<i64>) -> Span {
        let is_tool = record.request == "tool";
        let rpc_code = rpc_code.map(|code| code.to_string());
        let error_type = match record.outcome {
            Outcome::Ok => None,
            Outcome::ToolError => Some("tool_error"),
            other => rpc_code.as_deref().or(Some(other.name())),
        };
        let attributes = [
            ("mcp.method.name", Some(method)),
            ("gen_ai.operation.name", is_tool.then_some("execute_tool")),
            (if is_tool { "gen_ai.tool.name" } else { "gen_ai.prompt.name" }, record.tool.as_deref()),
            ("error.type", error_type),
            ("rpc.response.status_code", rpc_code.as_deref()),
            ("mcpx.server", record.server.as_deref()),
            ("mcpx.session", Some(&record.origin.session)),
            ("mcpx.route", Some(&record.origin.route)),
            ("mcpx.script", record.origin.script.as_deref()),
            ("mcpx.approval", record.approval.as_deref()),
        ];
        let attributes = attributes.into_iter().filter_map(|(key, value)| Some(attribute(key, value?)));
        let nanos = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Span {
            trace_id: self.context.trace.to_be_bytes().into(),
            span_id: self.context.span.to_be_bytes().into(),
            parent_span_id: self.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            trace_state: self.state.clone().unwrap_or_default(),
            name: record.tool.as_ref().map_or_else(|| method.to_owned(), |name| format!("{method} {name}")),
            kind: SpanKind::Client.into(),
            start_time_unix_nano: nanos(self.started),
            end_time_unix_nano: nanos(SystemTime::now()),
            attributes: attributes.chain(self.attributes.iter().cloned()).collect(),
            status: error_type
                .map(|_| Status { code: StatusCode::Error.into(), message: record.outcome_in_full() }),
            ..Span::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-0";

    fn start(env: Env) -> Option<Trace> {
        Trace::start(&Caller { env, ..Caller::this_process().unwrap() }, None)
    }

    #[test]
    fn only_the_calls_of_one_script_share_a_trace() {
        let command = Caller::this_process().unwrap();
        assert_ne!(new_trace_id(&command), new_trace_id(&command));
        let script = Caller { script: Some("exec".into()), ..command };
        assert_eq!(new_trace_id(&script), new_trace_id(&script));
        let next_run = Caller { invocation: Some("other".into()), ..script.clone() };
        assert_ne!(new_trace_id(&script), new_trace_id(&next_run));
    }

    #[test]
    fn the_sampler_and_the_parent_decide_what_is_exported() {
        for (sampler, flag, is_exported) in [
            ("", "1", true),
            ("", "0", false),
            ("always_on", "0", true),
            ("always_off", "1", false),
            ("traceidratio", "1", false),
            ("parentbased_traceidratio", "1", true),
        ] {
            let env = Env::from_iter([
                ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c"),
                ("OTEL_TRACES_SAMPLER", sampler),
                ("OTEL_TRACES_SAMPLER_ARG", "0.1"),
                ("TRACEPARENT", &format!("{PARENT}{flag}")),
            ]);
            assert_eq!(start(env).unwrap().target.is_some(), is_exported, "{sampler} {flag}");
        }
    }

    #[test]
    fn a_malformed_parent_is_no_trace() {
        for parent in ["", "00-1-2-01", &PARENT.replace("b7ad6b7169203331", "0000000000000000")] {
            assert!(start(Env::from_iter([("TRACEPARENT", format!("{parent}1"))])).is_none());
        }
    }
}

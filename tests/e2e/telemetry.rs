//! Spans over OTLP, and trace context for servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use prost::Message;
use serde_json::json;

use crate::host::{Host, STATELESS};
use crate::sandbox::{Sandbox, assert_has};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn collector() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Takes one export, and returns its head and its body.
fn receive(listener: &TcpListener) -> (String, Vec<u8>) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> =
        stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap()];
    stream.read_exact(&mut body).unwrap();
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    (head.join("\n"), body)
}

fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match &attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value {
        Some(StringValue(text)) => Some(text),
        _ => None,
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn calls_become_spans_and_the_server_is_their_child() {
    let s = Sandbox::with_fixture(&[]);
    // The daemon's own variables must not matter.
    s.run_with(&["ls"], |command| command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-other=theirs")).ok();
    let (listener, url) = collector();
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc"),
        ("OTEL_SERVICE_NAME", "agents"),
        ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
        ("TRACEPARENT", PARENT),
    ];
    let script = "const {meta} = await fix.whoami({note: 'private'});
        for (const call of [fix.fail, fix.reject]) await call({}).catch(() => {});
        return meta.traceparent";
    let sent = s.run_with(&["--session", "ada", "exec", script], |command| command.envs(variables)).ok();
    let stop = s.spawn(&["stop"]);
    let (head, body) = receive(&listener);
    s.finish(stop).ok();

    assert!(head.starts_with("POST /v1/traces ") && !head.contains("theirs"), "{head}");
    assert_has(&head, "authorization: Bearer abc");
    assert!(!String::from_utf8_lossy(&body).contains("private"));
    let export = &ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans[0];
    assert_eq!(attribute(&export.resource.as_ref().unwrap().attributes, "service.name"), Some("agents"));
    let spans = &export.scope_spans[0].spans;
    let outcomes: Vec<_> =
        spans.iter().map(|span| (&*span.name, attribute(&span.attributes, "error.type"))).collect();
    assert_eq!(
        outcomes,
        [
            ("tools/call whoami", None),
            ("tools/call fail", Some("tool_error")),
            ("tools/call reject", Some("-32000"))
        ]
    );
    assert_eq!(sent.trim(), format!("00-{TRACE}-{}-01", hex(&spans[0].span_id)));
    assert_eq!(hex(&spans[0].trace_id), TRACE);
    assert_eq!(hex(&spans[0].parent_span_id), "b7ad6b7169203331");
    for (key, value) in
        [("mcp.method.name", "tools/call"), ("gen_ai.tool.name", "whoami"), ("mcpx.session", "ada")]
    {
        assert_eq!(attribute(&spans[0].attributes, key), Some(value));
    }
}

#[test]
fn a_collector_that_never_answers_holds_up_no_call() {
    let s = Sandbox::with_fixture(&[]);
    let (listener, url) = collector();
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
        ("OTEL_BSP_SCHEDULE_DELAY", "0"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "86400000"),
    ];
    let call = || s.run_with(&["call", "fix.echo"], |command| command.envs(variables)).ok();
    call();
    let _unanswered = listener.accept().unwrap();
    call();
    s.run(&["stop"]).ok();
}

#[test]
fn trace_context_is_passed_on_without_a_collector() {
    let s = Sandbox::with_fixture(&[]);
    let show = json!({"name": "parent", "args": ["TRACEPARENT"]});
    s.configure(json!({"adapters": {"env": {"command": "printenv", "tools": [show]}}}));
    let in_trace = |tool| s.run_with(&["call", tool], |command| command.env("TRACEPARENT", PARENT));
    assert_eq!(in_trace("fix.whoami").json()["meta"]["traceparent"], PARENT);
    assert_eq!(in_trace("env.parent").ok().trim(), PARENT);
    assert_eq!(s.run(&["call", "fix.whoami"]).json()["meta"].get("traceparent"), None);
    let mut host = Host::new(s.command(&["serve", "--passthrough", "fix"]), STATELESS, json!({}));
    let result = host.result("tools/call", json!({"name": "whoami", "_meta": {"traceparent": PARENT}}));
    assert_has(result["content"][0]["text"].as_str().unwrap(), PARENT);
}

//! For those who write servers: `--trace`, `types --raw`, `watch`, tracebacks and `doctor --probe NS`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::discovery::offering;
use crate::http::Remote;
use crate::openapi::Service;
use crate::sandbox::{Sandbox, assert_has, column, in_repository, tool};

/// Each traced message, as its arrow and its method. A response has no method.
fn traced(stderr: &str) -> Vec<String> {
    let describe = |line: &str| {
        let (arrow, rest) = line.split_once(' ')?;
        let message: Value = serde_json::from_str(rest.split_once(' ')?.1).ok()?;
        Some(format!("{arrow} {}", message["method"].as_str().unwrap_or_default()).trim().to_owned())
    };
    stderr.lines().filter_map(describe).collect()
}

#[test]
fn a_trace_has_the_commands_own_messages_and_no_secret() {
    let s = Sandbox::with_fixture(&["--token", "hunter2hunter2", "--banner"]);
    let first = s.run(&["call", "--trace", "fix.reject", "password=swordfish"]).fails(1);
    for message in ["-> initialize", "-> notifications/initialized", "-> tools/list", "-> tools/call"] {
        assert!(traced(&first).contains(&message.to_owned()), "{message} is not in {first}");
    }
    assert_has(&first, r#""message":"bad token ****""#);
    assert!(!first.contains("hunter2") && !first.contains("swordfish"), "{first}");

    // Another session's call is in flight, and is answered during the trace.
    let others = ["ada", "bob"].map(|id| s.spawn(&["--session", id, "call", "fix.meet", "id=private"]));
    let script = s.run(&["exec", "--trace", "return await fix.meet({})"]);
    assert_eq!(traced(&script.stderr), ["-> tools/call", "<-"]);
    assert_eq!(script.ok(), "{}\n");
    for other in others {
        assert_eq!(s.finish(other).stderr, "");
    }
    let timeout = s.run(&["call", "--trace", "--timeout", "100ms", "fix.hang"]).fails(124);
    assert_eq!(traced(&timeout)[0], "-> tools/call");
    assert_eq!(traced(&s.run(&["exec", "--remote", "--trace", "await fix.ask({})"]).stderr).len(), 6);
}

#[test]
fn a_server_over_http_is_traced_too() {
    let s = Sandbox::new();
    let _server = Remote::start(&s, &["--http", "sse"], json!({}));
    let run = s.run(&["call", "--trace", "web.echo"]);
    assert!(traced(&run.stderr).ends_with(&["-> tools/call".into(), "<-".into()]), "{run:?}");
}

#[test]
fn the_gateway_traces_on_stderr() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["ls"]).ok();
    let params = json!({"name": "mcpx_call", "arguments": {"tool": "fix.echo"}});
    let mut serve = s.command(&["serve", "--trace"]).stdin(Stdio::piped()).spawn().unwrap();
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    std::io::Write::write_all(&mut serve.stdin.take().unwrap(), format!("{request}\n").as_bytes()).unwrap();
    let run = s.finish(serve);
    assert_eq!(traced(&run.stderr), ["-> tools/call", "<-"]);
    assert_eq!(run.json()["id"], 1);
}

#[test]
fn a_program_is_traced_as_its_command_line() {
    let s = Sandbox::with_fixture(&[]);
    let say = json!({"name": "say", "args": ["two words"]});
    s.configure(json!({"adapters": {"echo": {"command": "echo", "tools": [say]}}}));
    let run = s.run(&["call", "--trace", "echo.say"]);
    assert_eq!(run.stderr, "-> echo echo 'two words'\n<- echo succeeded: two words\n");
}

#[test]
fn an_api_is_traced_as_its_requests() {
    let s = Sandbox::new();
    let service = Service::start(&s);
    let paths = json!({"/echo": {"get": {"operationId": "get"}}});
    let spec = s.write("api.json", json!({"openapi": "3.0.3", "paths": paths}).to_string());
    let api = json!({"spec": spec, "baseUrl": service.origin, "headers": {"X-Api-Key": "hunter2hunter2"}});
    s.write("home/.config/mcpx/config.json", json!({"apis": {"shop": api}}).to_string());
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let run = s.run_with(&["call", "--trace", "shop.get"], |command| command.env("TRACEPARENT", parent));
    assert!(
        run.stderr.starts_with(&format!("-> shop GET {}/echo\n<- shop 200 OK {{", service.origin)),
        "{run:?}"
    );
    assert!(!run.stderr.contains("hunter2"));
    assert_has(&run.ok(), parent);
}

#[test]
fn raw_types_are_as_the_server_listed_them() {
    let tools = json!([{"x-own": 1.50, "description": "  Spaced\n", "name": "odd"}, {"name": "plain"}, {"name": "hidden"}]);
    let s = offering(tools.clone(), json!({"excludeTools": ["hidden"]}));
    assert_eq!(s.run(&["types", "--raw", "--json", "fix.odd"]).ok().trim(), json!([tools[0]]).to_string());
    assert_eq!(column(&s.run(&["types", "--raw", "fix"]).json(), "name"), json!(["odd", "plain"]));
}

#[test]
fn a_failed_call_points_to_its_traceback() {
    let s = Sandbox::with_fixture(&[]);
    assert_has(&s.run(&["call", "fix.fail", r#"{"traceback": true}"#]).fails(1), "`mcpx log fix` shows it");
    assert_has(&s.run(&["log", "fix"]).ok(), "ValueError: deep down");
    assert!(!s.run(&["call", "fix.fail"]).fails(1).contains("traceback"));
}

/// Writes a server whose state starts with this key, and returns its command line.
fn write_server(s: &Sandbox, key: &str) -> Vec<String> {
    let fixture = in_repository("tests/fixtures/server.py");
    let arguments = json!(["server", "--state", key, "--witness", s.path("witness")]);
    let path = s.write(
        "project/app/main.py",
        format!("import runpy, sys\nsys.argv = {arguments}\nrunpy.run_path({fixture:?})\n"),
    );
    vec![tool("python").display().to_string(), path.display().to_string()]
}

fn watched() -> Sandbox {
    let s = Sandbox::new();
    let words = write_server(&s, "old");
    s.servers(json!({"fix": {"command": words[0], "args": words[1..], "mcpx": {"watch": true}}}));
    assert_eq!(s.run(&["call", "fix.get"]).json(), json!({"old": true}));
    s
}

#[test]
fn a_watched_server_runs_its_new_code_at_once() {
    let s = watched();
    let pid = s.instances("pid");
    s.write("project/app/data.db", "not source");
    s.run(&["call", "fix.get"]).ok();
    assert_eq!(s.instances("pid"), pid);
    s.write("project/app/main.py", "syntax error");
    assert_has(&s.run(&["call", "fix.get"]).fails(1), "SyntaxError");
    write_server(&s, "newer");
    assert_eq!(s.run(&["call", "fix.get"]).json(), json!({"newer": true}));
}

#[test]
fn a_watched_server_restarts_by_itself_once_its_calls_have_ended() {
    let s = watched();
    let mut hanging = s.hanging_call("ada");
    let pid = s.instances("pid");
    write_server(&s, "newer");
    let next = s.spawn(&["call", "fix.get"]);
    s.calls_in_flight(|calls| {
        column(calls, "waitsFor").as_array().unwrap().contains(&json!("the old instance's calls to end"))
    });
    assert_eq!(s.instances("pid"), pid);
    hanging.kill().and_then(|()| hanging.wait()).unwrap();
    assert_eq!(s.finish(next).json(), json!({"newer": true}));
    s.await_event("call get");
    write_server(&s, "the newest");
    s.await_event("start");
    assert_has(&s.run(&["log"]).ok(), "fix ended: its files changed");
}

#[test]
fn a_stdio_server_can_be_restarted() {
    let s = Sandbox::new();
    let command = write_server(&s, "old").join(" ");
    s.run(&["call", "--stdio", &command, "get"]).ok();
    for (key, args) in [
        ("a", &["restart", "--stdio", &command][..]),
        ("b", &["restart"]),
        ("c", &["restart", "server"]),
        ("d", &["stop", "--stdio", &command]),
    ] {
        write_server(&s, key);
        s.run(args).ok();
        assert_eq!(s.run(&["call", "--stdio", &command, "get"]).json(), json!({key: true}), "{args:?}");
    }
}

#[test]
fn a_probe_reports_what_hosts_will_stumble_on() {
    let s = Sandbox::new();
    let object = json!({"type": "object"});
    let output = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let tools = json!([
        {"name": "x".repeat(60), "inputSchema": object},
        {"name": "typo", "inputSchema": {"type": "object", "properties": {"n": {"type": "int"}}}},
        {"name": "get", "inputSchema": object, "outputSchema": output, "annotations": {"readOnlyHint": true}},
        {"name": "reply", "inputSchema": object, "outputSchema": output},
        {"name": "set", "inputSchema": object, "outputSchema": output},
    ]);
    let file = s.write("tools.json", tools.to_string());
    s.servers(json!({"fix": s.fixture(&["--banner", "--tools", file.to_str().unwrap()])}));
    s.run(&["call", "fix.reply", r#"{"structuredContent": {"n": "private"}}"#]).ok();
    let run = s.run(&["doctor", "--probe", "fix", "--json"]);
    assert_eq!(run.code, Some(1));
    assert!(!run.stdout.contains("private"));
    let findings = run.document();
    let checks = ["tool-list", "tool-name", "tool-schema", "tool-result", "tool-result", "server-stdout"];
    assert_eq!(column(&findings, "check"), json!(checks));
    assert_has(findings[0]["message"].as_str().unwrap(), "5 tools, which cost a host about");
    assert_eq!(s.count("call set"), 0);
}

#[test]
fn a_probe_calls_the_instance_that_it_has_started() {
    let s = Sandbox::new();
    let tool =
        json!({"name": "crash", "outputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    let file = s.write("tools.json", json!([tool, {"name": "set"}, {"name": "get"}]).to_string());
    s.servers(json!({"fix": s.fixture(&["--tools", file.to_str().unwrap()])}));
    s.run(&["call", "fix.set", "id=kept"]).ok();
    s.run(&["doctor", "--probe", "fix"]);
    assert_eq!(s.run(&["call", "fix.get"]).json(), json!({"id": "kept"}));
    assert_eq!(s.count("call crash"), 1);
}

#[test]
fn a_probe_finds_no_fault_in_a_reference_server() {
    let s = Sandbox::new();
    s.servers(json!({"files": {"command": tool("mcp-server-filesystem"), "args": [s.path("project")]}}));
    assert_eq!(column(&s.run(&["doctor", "--probe", "files", "--json"]).json(), "severity"), json!(["ok"]));
    assert_eq!(s.run(&["stats", "--json"]).json()[0]["tool"], "list_allowed_directories");
}

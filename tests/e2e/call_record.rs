//! `log --calls`, `audit.arguments` and the filters of `stats`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::asking::Terminal;
use crate::host::{Host, STATELESS};
use crate::sandbox::{Sandbox, assert_has, column};

fn calls(s: &Sandbox, flags: &[&str]) -> Value {
    s.run(&[&["log", "--calls", "--json"], flags].concat()).json()
}

fn stored(s: &Sandbox) -> String {
    let files = fs::read_dir(s.path("state/calls-1")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn every_route_is_recorded_with_its_caller() {
    let s = Sandbox::with_fixture(&[]);
    s.write("project/tidy.ts", "await fix.echo({})");
    s.run_as("ada", &["call", "fix.echo", "id=private"]).ok();
    s.run(&["run", "tidy.ts"]).ok();
    let mut host = Host::new(s.command(&["serve"]), STATELESS, json!({}));
    host.call("mcpx_call", json!({"tool": "fix.echo"}));
    host.call("mcpx_exec", json!({"code": "await fix.echo({})"}));
    drop(host);
    s.run(&["stop"]).ok();
    s.run(&["call", "--no-daemon", "fix.echo"]).ok();

    let records = calls(&s, &[]);
    assert_eq!(column(&records, "route"), json!(["call", "run", "serve", "serve", "call"]));
    assert_eq!(column(&records, "script"), json!([null, "tidy.ts", null, "mcpx_exec", null]));
    for (member, value) in [
        ("server", json!("fix")),
        ("tool", json!("echo")),
        ("outcome", json!("ok")),
        ("session", json!("ada")),
        ("directory", json!("$ROOT/project")),
        ("resultBytes", json!(64)),
        ("resultTokens", json!(6)),
    ] {
        assert_eq!(records[0][member], value, "{member}");
    }
    assert_has(&s.run(&["log", "--calls"]).ok(), "session ada, call in $ROOT/project");
    assert!(!stored(&s).contains("private"));
}

#[test]
fn refusals_and_approvals_are_recorded() {
    let s = Sandbox::with_fixture(&[]);
    s.configure(
        json!({"policy": [{"action": "deny", "tools": "fix.set"}, {"action": "ask", "tools": "fix.get"}]}),
    );
    s.run(&["call", "fix.set"]).fails(1);
    s.run(&["call", "fix.echo", "n=x"]).fails(2);
    for (keys, code) in [("y\n", 0), ("n\n", 1)] {
        assert_eq!(Terminal::run(&s, &["call", "fix.get"]).shows("/N] ").types(keys).exit_code(), Some(code));
    }
    let records = calls(&s, &[]);
    assert_eq!(column(&records, "outcome"), json!(["refused", "refused", "ok", "refused"]));
    assert_eq!(column(&records, "error"), json!(["denied", "arguments", null, "denied"]));
    assert_eq!(column(&records, "approval"), json!([null, null, "allowed once", "refused"]));
    assert_has(&s.run(&["log", "--calls", "-n1"]).ok(), "refused (denied, approval: refused)");
}

#[test]
fn the_log_and_the_statistics_take_the_same_filters() {
    let s = Sandbox::with_fixture(&[]);
    s.run_as("ada", &["call", "fix.big", "bytes=4000"]).ok();
    s.run_as("ada", &["call", "fix.fail"]).fails(1);
    s.run_as("bob", &["call", "fix.big", "bytes=400"]).ok();
    s.run_as("bob", &["call", "fix.nothing"]).fails(1);
    let second = calls(&s, &[])[1]["time"].as_str().unwrap().to_owned();
    for (flags, logged, counted) in [
        (&["--session", "ada"][..], json!(["big", "fail"]), json!(["big", "fail"])),
        (&["--session", "bob"], json!(["big", "nothing"]), json!(["big"])),
        (&["--tool", "fix.b*"], json!(["big", "big"]), json!(["big"])),
        (&["--outcome", "refused"], json!(["nothing"]), json!(["nothing"])),
        (&["--since", &second, "--tool", "big"], json!(["big"]), json!(["big"])),
        (&["--since", "1h", "other"], json!([]), json!([])),
    ] {
        assert_eq!(column(&calls(&s, flags), "tool"), logged, "{flags:?}");
        assert_eq!(
            column(&s.run(&[&["stats", "--json"], flags].concat()).json(), "tool"),
            counted,
            "{flags:?}"
        );
    }
    assert_eq!(s.run(&["stats", "--json"]).json()[0]["resultTokens"], 1102);
    assert_eq!(s.run(&["stats", "--json", "--session", "bob"]).json()[0]["resultTokens"], 101);
    assert_has(&s.run(&["stats", "--reset", "--since", "1h"]).fails(2), "--reset");
    assert_has(&s.run(&["log", "--since", "yesterday"]).fails(2), "write it as 30m");
}

#[test]
fn an_image_costs_no_tokens_and_a_repeated_text_counts_once() {
    let s = Sandbox::with_fixture(&[]);
    let image = json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(4000)});
    let text = json!({"type": "text", "text": "x".repeat(398)});
    for result in [
        json!({"content": [image, text]}),
        json!({"content": [text], "structuredContent": {"a": "x".repeat(391)}}),
    ] {
        s.run(&["call", "fix.reply", &result.to_string()]).ok();
    }
    assert_eq!(column(&calls(&s, &[]), "resultTokens"), json!([100, 100]));
}

#[test]
fn an_audit_keeps_arguments_and_scripts_without_their_secrets() {
    let s = Sandbox::with_fixture(&["--token", "hunter2hunter2"]);
    s.configure(json!({"audit": {"arguments": true}}));
    s.write("project/.mcpx.json", r#"{"audit": {"arguments": false}}"#);
    s.run(&["trust"]).ok();
    s.run(&["call", "fix.set", "query=delete from commits", "note=is hunter2hunter2", "password=swordfish"])
        .ok();
    s.run(&["call", "fix.nothing", "apiKey=swordfish"]).fails(1);
    s.run(&["exec", "const token = 'swordfish'\nawait fix.set({text: 'x'.repeat(100000)})"]).ok();

    let arguments = column(&calls(&s, &[]), "arguments");
    assert_eq!(arguments[0], json!({"query": "delete from commits", "note": "is ****", "password": "****"}));
    assert_eq!(arguments[1], json!({"apiKey": "****"}));
    assert!(arguments[2].as_str().unwrap().starts_with("const token = '****'\n"));
    assert!(arguments[3].as_str().unwrap().ends_with("xx…"));
    assert_has(&s.run(&["log", "--calls"]).ok(), r#"    {"query":"delete from commits""#);
    let stored = stored(&s);
    assert!(stored.len() < 12_000 && !stored.contains("swordfish") && !stored.contains("hunter2"));
    assert!(!s.read("state/daemon.log").contains("delete from"));
    for file in fs::read_dir(s.path("state/calls-1")).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn following_prints_each_call_once_and_ends_with_the_daemon() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    let mut child = s.spawn(&["log", "--calls", "-f", "--json", "--outcome", "ok"]);
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut tools = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["tool"].clone());
    assert_eq!(tools.next().unwrap(), "echo");
    s.run(&["call", "fix.fail"]).fails(1);
    s.run(&["call", "fix.get"]).ok();
    s.run(&["stop"]).ok();
    assert_eq!(tools.collect::<Vec<_>>(), ["get"]);
    s.finish(child).ok();
}

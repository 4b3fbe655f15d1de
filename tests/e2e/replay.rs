//! `--record` and `--replay`.

use serde_json::json;

use crate::host::{Host, STATELESS};
use crate::sandbox::{MCPX, Run, Sandbox, assert_has, column};

const COUNTING: &str =
    "const before = await fix.get({}); await fix.set({a: 1}); return [before, await fix.get({})]";

fn record(s: &Sandbox, args: &[&str]) -> Run {
    s.run(&[&args[..1], &["--record", "tape.jsonl"], &args[1..]].concat())
}

/// A user who has the tape, and no config.
pub fn elsewhere(s: &Sandbox) -> Sandbox {
    let other = Sandbox::new();
    other.write("project/tape.jsonl", s.read("project/tape.jsonl"));
    other
}

fn replay(s: &Sandbox, args: &[&str]) -> Run {
    s.run(&[&args[..1], &["--replay", "tape.jsonl"], &args[1..]].concat())
}

#[test]
fn a_script_replays_with_no_server_and_leaves_nothing_behind() {
    let s = Sandbox::with_fixture(&[]);
    assert_eq!(record(&s, &["exec", COUNTING]).json(), json!([{}, {"a": 1}]));
    let other = elsewhere(&s);
    // Neither the project's untrusted server of that name nor its scope gets in the way.
    other.write("project/.mcpx.json", json!({"mcpServers": {"fix": {"command": "false"}}}).to_string());
    other.write("home/.config/mcpx/config.json", r#"{"pool": {"scope": "session", "sandbox": true}}"#);
    for _ in 0..2 {
        let run = replay(&other, &["exec", COUNTING]);
        assert_eq!(run.stderr, "");
        assert_eq!(run.json(), json!([{}, {"a": 1}]));
    }
    assert!(!other.path("state").exists());
}

#[test]
fn concurrent_calls_are_matched_by_tool_and_arguments() {
    let s = Sandbox::with_fixture(&[]);
    record(&s, &["exec", "await Promise.all([1, 2, 3].map((n) => fix.echo({id: 'a', n})))"]).ok();
    let other = elsewhere(&s);
    let script =
        "return (await Promise.all([3, 1].map((n) => fix.echo({n, id: 'a'})))).map((reply) => reply.n)";
    assert_eq!(replay(&other, &["exec", script]).json(), json!([3, 1]));
    assert_eq!(replay(&other, &["call", "fix.echo", "n=2", "id=a"]).json(), json!({"id": "a", "n": 2}));
    let missing = replay(&other, &["call", "fix.echo", "id=b", "n=2"]).fails(1);
    assert_has(&missing, "called:  echo {\"id\":\"b\",\"n\":2}\n  nearest: echo {\"id\":\"a\",\"n\":2}");
    let twice = "for (const _ of [1, 2]) await fix.echo({id: 'a', n: 1})";
    assert_has(&replay(&other, &["exec", twice]).fails(1), "on the tape 1 time, and is made again");
}

#[test]
fn failures_replay_as_they_were_and_a_tape_has_no_secret() {
    let s = Sandbox::with_fixture(&["--token", "hunter2hunter2"]);
    let script = |password: &str| {
        format!(
            "const failure = (call) => call.catch((error) => [error.kind, error.message]);
             const login = await fix.echo({{id: 'ada', password: '{password}'}});
             return [login.id, await failure(fix.fail({{}})), await failure(fix.reject({{}}))]"
        )
    };
    let recorded = record(&s, &["exec", &script("swordfish")]).json();
    let tape = s.read("project/tape.jsonl");
    assert!(!tape.contains("hunter2") && !tape.contains("swordfish"), "{tape}");
    assert_eq!(replay(&elsewhere(&s), &["exec", &script("none in CI")]).json(), recorded);
}

#[test]
fn a_token_from_one_call_is_struck_out_of_the_next() {
    let s = Sandbox::with_fixture(&[]);
    let script = "const login = await fix.reply({structuredContent: {access_token: 'abc' + 'DEF123456'}});
        return Object.keys(await fix.echo({id: login.access_token}))";
    let recorded = record(&s, &["exec", script]).ok();
    assert!(!s.read("project/tape.jsonl").contains("DEF123456"));
    assert_eq!(replay(&elsewhere(&s), &["exec", script]).ok(), recorded);
}

#[test]
fn equal_calls_are_answered_in_the_order_in_which_they_were_sent() {
    let s = Sandbox::with_fixture(&[]);
    record(&s, &["exec", COUNTING]).ok();
    // This is the tape that a late answer to the first call would have left.
    let tape = s.read("project/tape.jsonl");
    let mut lines: Vec<_> = tape.lines().collect();
    lines[2..].rotate_left(1);
    s.write("project/tape.jsonl", lines.join("\n"));
    assert_eq!(replay(&s, &["exec", COUNTING]).json(), json!([{}, {"a": 1}]));
}

#[test]
fn a_run_that_makes_no_call_keeps_the_earlier_tape() {
    let s = Sandbox::with_fixture(&[]);
    record(&s, &["call", "fix.get"]).ok();
    let tape = s.read("project/tape.jsonl");
    assert_has(&record(&s, &["exec", "return fix.get({"]).stderr, "SyntaxError");
    assert_eq!(s.read("project/tape.jsonl"), tape);
    assert_has(&replay(&s, &["call", "other.get"]).fails(1), "no server named other is on the tape");
    s.write("project/tape.jsonl", tape.replace(r#""result""#, r#""reslt""#));
    assert_has(&replay(&s, &["call", "fix.get"]).fails(2), "a call of get has no result");
}

#[test]
fn a_server_that_a_host_only_listed_is_on_the_tape() {
    let list = |s: &Sandbox, flag| {
        let serve = s.command(&["serve", "--passthrough", "fix", flag, "tape.jsonl"]);
        column(&Host::new(serve, STATELESS, json!({})).result("tools/list", json!({}))["tools"], "name")
    };
    let s = Sandbox::with_fixture(&[]);
    let recorded = list(&s, "--record");
    assert_eq!(list(&elsewhere(&s), "--replay"), recorded);
}

#[test]
fn a_scripts_own_mcpx_commands_share_the_tape() {
    let s = Sandbox::with_fixture(&[]);
    let script = format!("#!/bin/sh\nfor call in get 'set a=1' get; do '{MCPX}' call fix.$call; done");
    s.write("project/steps.sh", &script);
    let recorded = record(&s, &["run", "steps.sh"]).ok();
    assert_eq!(recorded, "{}\nran set\n{\"a\": 1}\n");
    let other = elsewhere(&s);
    other.write("project/steps.sh", script);
    assert_eq!(replay(&other, &["run", "steps.sh"]).ok(), recorded);
}

#[test]
fn a_hosts_session_replays() {
    let session = |s: &Sandbox, flag| {
        let mut host = Host::new(s.command(&["serve", flag, "tape.jsonl"]), STATELESS, json!({}));
        let read = json!({"code": "return await fix.get({})"});
        [
            host.text("mcpx_exec", read.clone()),
            host.text("mcpx_call", json!({"tool": "fix.set", "args": {"a": 1}})),
            host.text("mcpx_exec", read),
            host.text("mcpx_search", json!({"query": "whoami", "limit": 1})),
        ]
    };
    let s = Sandbox::with_fixture(&[]);
    let recorded = session(&s, "--record");
    assert_eq!(recorded, ["{}", "ran set", "{\"a\":1}", "fix.whoami()"]);
    assert_eq!(session(&elsewhere(&s), "--replay"), recorded);
}

#[test]
fn a_file_that_is_no_tape_is_neither_replaced_nor_replayed() {
    let s = Sandbox::with_fixture(&[]);
    assert_has(&replay(&s, &["call", "fix.get"]).fails(2), "there is no tape at tape.jsonl");
    s.write("project/tape.jsonl", "return 'my work'");
    assert_has(&record(&s, &["call", "fix.get"]).fails(2), "is not a tape, so it is not replaced");
    assert_has(&replay(&s, &["call", "fix.get"]).fails(2), "tape.jsonl:1: this is no line of a tape");
    s.write("project/tape.jsonl", r#"{"tape": {"version": 2}}"#);
    assert_has(&replay(&s, &["call", "fix.get"]).fails(2), "upgrade mcpx");
    record(&s, &["call", "fix.get"]).ok();
    assert_eq!(s.read("project/tape.jsonl").lines().count(), 3);
    assert_eq!(s.count("call get"), 1);
}

#[test]
fn a_tape_of_version_1_replays() {
    let s = Sandbox::new();
    let listing = json!({"tools": [{"name": "add"}], "resources": [{"uri": "a:b", "name": "b"}], "templates": [], "prompts": []});
    let call = |method, name, result| json!({"call": {"namespace": "db", "method": method, "name": name, "args": {}, "result": result}});
    let lines = [
        json!({"tape": {"version": 1}}),
        json!({"server": {"namespace": "db", "name": "db", "description": "", "listing": listing}}),
        call("tools/call", "add", json!({"structuredContent": {"n": 1}})),
        call("resources/read", "a:b", json!({"contents": [{"uri": "a:b", "text": "read"}]})),
    ];
    // As an editor on Windows might save it, after formatting it.
    s.write(
        "project/tape.jsonl",
        format!("\u{feff}{}", lines.map(|line| format!("{line:#}\n")).concat().replace('\n', "\r\n")),
    );
    assert_eq!(
        replay(&s, &["exec", "return [await db.add({}), await readResource('a:b')]"]).json(),
        json!([{"n": 1}, "read"])
    );
}

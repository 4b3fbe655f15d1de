use std::io::Read;

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column, kill};

#[test]
fn arguments_come_as_json_pairs_a_file_or_stdin() {
    let s = Sandbox::with_fixture(&[]);
    s.write("project/args.json", "\u{feff}{\r\n\"n\": 1}");
    assert_eq!(s.run(&["call", "fix.echo", r#"{"n": 1}"#]).json(), json!({"n": 1}));
    assert_eq!(s.run(&["call", "fix.echo", "id=123", "n=123"]).json(), json!({"id": "123", "n": 123}));
    assert_eq!(s.run(&["call", "fix.echo", "@args.json", "id=a=b"]).json(), json!({"n": 1, "id": "a=b"}));
    assert_eq!(s.pipe(&["call", "echo", "-"], r#"{"n": 2}"#).json(), json!({"n": 2}));
    assert_has(
        &s.run(&["call", "fix.echo", "{n: 1}"]).fails(2),
        "not a JSON object: key must be a string at line 1",
    );
    assert_has(&s.run(&["call", "fix.echo", "@nope"]).fails(2), "cannot read nope");
    assert_has(&s.run(&["call", "fix", "echo"]).fails(2), "NS.TOOL");
}

#[test]
fn a_long_integer_keeps_its_digits_both_ways() {
    let s = Sandbox::with_fixture(&[]);
    assert_eq!(s.run(&["call", "fix.echo", "n=7960607143101464577"]).ok(), "{\"n\": 7960607143101464577}\n");
    let structured = r#"{"structuredContent": {"n": 79606071431014645770001}}"#;
    assert_eq!(s.run(&["call", "fix.reply", structured]).ok(), "{\"n\": 79606071431014645770001}\n");
}

#[test]
fn arguments_that_do_not_fit_get_the_signature_and_are_not_sent() {
    let s = Sandbox::with_fixture(&[]);
    assert_snapshot!(s.run(&["call", "fix.echo", "n=x"]).fails(2), @r#"
    error: bad arguments: n: the value is not of type "integer"
      fix.echo({id?: string, n?: number, city?: string})
    hint: `mcpx types fix.echo` has the details; `call --no-validate` sends them anyway
    "#);
    assert_eq!(s.run(&["call", "fix.echo", "n=x", "--no-validate"]).json(), json!({"n": "x"}));
    assert_eq!(s.count("call echo"), 1);
}

#[test]
fn each_kind_of_failure_has_its_own_message() {
    let s = Sandbox::with_fixture(&[]);
    let errors = ["fix.fail", "fix.reject", "fix.ehco", "fxi.echo", "ehco"]
        .map(|tool| s.run(&["call", tool]).fails(1));
    assert_snapshot!(errors.concat(), @r"
    error: fix.fail: no luck with None
    error: fix: bad token None (error -32000)
    error: fix has no tool named ehco
    hint: did you mean fix.echo?
    error: no server named fxi
    hint: did you mean fix?
    error: no server has a tool named ehco
    hint: did you mean fix.echo?
    ");
    let raw = s.run(&["call", "fix.fail", "--raw"]);
    assert_has(&raw.stdout, r#""isError": true"#);
    raw.fails(1);
}

#[test]
fn a_bare_name_that_two_servers_have_lists_both() {
    let s = Sandbox::new();
    s.servers(json!({"one": s.fixture(&[]), "two": s.fixture(&[])}));
    assert_has(&s.run(&["call", "whoami"]).fails(2), "one.whoami or two.whoami");
    assert_ne!(s.run(&["call", "one.whoami"]).json()["pid"], s.run(&["call", "two.whoami"]).json()["pid"]);
}

#[test]
fn an_image_and_structured_output_are_both_reachable() {
    let s = Sandbox::with_fixture(&[]);
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAEC"});
    let result =
        json!({"content": [image, {"type": "hologram"}], "structuredContent": {"w": 1}, "future": true})
            .to_string();
    let printed = s.run(&["call", "fix.reply", &result]).ok();
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].ends_with(".png"));
    assert_eq!(std::fs::read(s.path(&lines[0].replace("$ROOT/", ""))).unwrap(), [0, 1, 2]);
    assert_eq!(lines[1..], [r#"{"type":"hologram"}"#, r#"{"w": 1}"#]);
    let document = s.run(&["call", "--json", "fix.reply", &result]).json();
    assert_eq!(
        (&document["content"][0]["path"], &document["structuredContent"]),
        (&json!(lines[0]), &json!({"w": 1}))
    );
    assert_eq!(s.run(&["call", "--raw", "fix.reply", &result]).json().to_string(), result);
}

#[test]
fn a_call_that_never_returns_times_out_is_cancelled_and_holds_up_no_other() {
    let s = Sandbox::with_fixture(&[]);
    let mut waiting = s.spawn(&["call", "fix.hang"]);
    s.await_event("call hang");
    let late = s.run(&["call", "fix.hang", "--timeout", "100ms"]).fails(124);
    assert_has(&late, "no answer within 100ms");
    assert_has(&late, "if the server is stuck, run `mcpx restart fix`");
    s.await_event("cancelled");
    s.run(&["call", "fix.echo"]).ok();

    kill(waiting.id().into(), Signal::TERM);
    assert!(!waiting.wait().unwrap().success());
    s.await_event("cancelled");
    assert_eq!((s.count("call hang"), s.count("start")), (2, 1));
}

#[test]
fn every_byte_reaches_a_slow_reader_and_a_closed_pipe_is_no_error() {
    let s = Sandbox::with_fixture(&[]);
    let mut child = s.spawn(&["call", "fix.big", "bytes=5000000"]);
    let (mut stdout, mut sip, mut total) = (child.stdout.take().unwrap(), [0; 100], 0);
    while let length @ 1.. = stdout.read(&mut sip).unwrap() {
        total += length;
    }
    assert_eq!((total, s.finish(child).code), (5_000_001, Some(0)));

    let mut child = s.spawn(&["call", "fix.big", "bytes=5000000"]);
    drop(child.stdout.take());
    assert_eq!(s.finish(child).fails(0), "");
}

#[test]
fn batch_runs_at_once_and_answers_in_order() {
    let s = Sandbox::with_fixture(&[]);
    // `meet` returns only once three calls to it are in flight.
    let meet = |n| json!({"tool": "fix.meet", "args": {"n": n}});
    let run = s.pipe(&["batch"], &json!([meet(1), {"tool": "fix.fail"}, meet(2), meet(3)]).to_string());
    let answers = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(column(&answers, "result"), json!([{"n": 1}, null, {"n": 2}, {"n": 3}]));
    assert_eq!(
        (&answers[1]["ok"], &answers[1]["error"]["kind"], run.code),
        (&json!(false), &json!("tool"), Some(1))
    );
    assert_has(&s.run(&["batch", r#"[{"tol": "x"}]"#]).fails(2), "unknown field `tol`");
}

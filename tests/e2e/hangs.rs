//! Servers that are dead or stuck, and scripts that do not stop.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::host::Host;
use crate::sandbox::{Sandbox, assert_has, column, kill};

fn server_pid(s: &Sandbox) -> u64 {
    s.instances("pid")[0].as_u64().unwrap()
}

#[test]
fn a_server_has_ended_when_its_process_has_even_if_a_helper_keeps_its_pipes() {
    let s = Sandbox::with_fixture(&[]);
    assert_has(
        &s.run(&["call", "fix.crash", "helper=true"]).fails(1),
        "exited with status 7 during the call",
    );
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn a_frozen_server_is_replaced_while_callers_keep_trying_and_its_session_is_told() {
    for flags in [&[][..], &["--discover", "modern"]] {
        let s = Sandbox::new();
        s.servers(
            json!({"fix": s.fixture_with(flags, json!({"mcpx": {"scope": "session", "hangTimeout": "1s"}}))}),
        );
        s.run_as("a", &["call", "fix.set", "a=1"]).ok();
        kill(server_pid(&s), Signal::STOP);
        let tries = (0..600).map(|_| s.run_as("a", &["call", "fix.get", "--timeout", "100ms"]));
        let first_other = tries.into_iter().find(|run| run.code != Some(124)).unwrap();
        assert_has(&first_other.fails(1), "has ended (it stopped answering), and its state was lost");
        assert_eq!(s.run_as("a", &["call", "fix.get"]).json(), json!({}));
    }
}

#[test]
fn a_server_that_froze_before_its_first_ping_is_replaced_and_the_call_goes_to_the_new_one() {
    let s = Sandbox::with_options(json!({"pingAfter": "1ns", "hangTimeout": "1s"}));
    s.run(&["call", "fix.set", "a=1"]).ok();
    kill(server_pid(&s), Signal::STOP);
    assert_eq!(s.run(&["call", "fix.get"]).json(), json!({}));
}

#[test]
fn a_server_that_only_ignores_pings_and_one_call_is_kept() {
    let s = Sandbox::with_options(json!({"pingAfter": "1ns"}));
    s.run(&["call", "fix.set", "pong=false"]).ok();
    s.run(&["call", "fix.hang", "--timeout", "1s"]).fails(124);
    assert_eq!(s.run(&["call", "fix.get"]).json(), json!({"pong": false}));
    s.await_event("ping");
}

#[test]
fn a_busy_server_is_shown_as_unresponsive_and_is_replaced_only_once_no_one_awaits_it() {
    let s = Sandbox::new();
    s.servers(json!({"fix": s.fixture_with(&["--serial"], json!({"mcpx": {"hangTimeout": "1ms"}}))}));
    let mut long_call = s.spawn(&["call", "fix.wait"]);
    s.await_event("call wait");
    let pid = server_pid(&s);
    s.run(&["call", "fix.get", "--timeout", "50ms"]).fails(124);
    assert_has(&s.run(&["call", "fix.echo", "--timeout", "4s"]).fails(124), "this request was not sent");
    assert_eq!((s.instances("state"), server_pid(&s)), (json!(["unresponsive"]), pid));
    assert_has(&s.run(&["doctor"]).stdout, "fix (global) is unresponsive");
    long_call.kill().and_then(|()| long_call.wait()).unwrap();
    assert_ne!(s.run(&["call", "fix.whoami"]).json()["pid"], pid);
}

#[test]
fn a_request_that_timed_out_in_the_queue_never_runs() {
    let s = Sandbox::with_options(json!({"hangTimeout": "0"}));
    s.run(&["call", "fix.echo"]).ok();
    let pid = server_pid(&s);
    kill(pid, Signal::STOP);
    // The first is larger than the pipe, so it is partly written. The others wait behind it.
    let call = json!({"tool": "fix.set", "args": {"a": "x".repeat(2 << 20)}});
    let results = s.pipe(&["batch", "--timeout", "3s"], &json!([call, call, call]).to_string()).document();
    assert_eq!(column(&column(&results, "error"), "kind"), json!(["timeout", "timeout", "timeout"]));
    kill(pid, Signal::CONT);
    assert_eq!(s.run(&["call", "fix.whoami"]).json()["pid"], pid);
    assert_eq!(s.count("call set"), 0);
}

#[test]
fn the_first_of_two_answers_counts() {
    let result = |text| {
        format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#)
    };
    let error = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":1,"message":"first"}}"#.to_owned();
    for flags in [&[][..], &["--http", "json"], &["--http", "sse"]] {
        let s = Sandbox::with_fixture(&[]);
        let remote = (!flags.is_empty()).then(|| crate::http::Remote::start(&s, flags, json!({})));
        let tool = if remote.is_some() { "web.raw" } else { "fix.raw" };
        for first in [result("first"), error.clone()] {
            let run = s.run(&[
                "call",
                tool,
                &json!({"line": format!("[{first},{}]", result("second"))}).to_string(),
            ]);
            assert_has(&(run.stdout + &run.stderr), "first");
        }
    }
}

/// Each of these defeats the engine's own interruption.
const ENDLESS_SCRIPTS: [&str; 3] = [
    "let done = false; while (!done) { fix.echo({}).then(() => done = true) }",
    "for (;;) new Promise(() => { for (;;); })",
    "Array.prototype.indexOf.call({ length: 2 ** 50 }, 1)",
];

#[test]
fn a_script_that_cannot_be_interrupted_ends_at_its_timeout_with_its_output() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    for code in ENDLESS_SCRIPTS {
        let code = format!("console.log('began'); {code}");
        let run = s.run(&["exec", "--timeout", "2s", &code]);
        assert_eq!(run.stdout, "began\n");
        assert_has(&run.fails(124), "did not finish within 2s");
        let document = s.run(&["exec", "--json", "--timeout", "2s", &code]).document();
        assert_eq!((&document["timedOut"], &document["stdout"]), (&json!(true), &json!("began\n")));
    }
}

#[test]
fn a_hosts_script_that_cannot_be_interrupted_ends_at_its_timeout() {
    let s = Sandbox::new();
    s.write("home/.mcpx.json", json!({"script": {"timeout": "1s"}}).to_string());
    let mut host = Host::new(s.command(&["serve"]), "2025-11-25", Value::Null);
    assert_has(&host.text("mcpx_exec", json!({"code": ENDLESS_SCRIPTS[1]})), "did not finish within 1s");
}

#[test]
fn the_memory_limit_counts_what_mcpx_holds_for_a_script() {
    let s = Sandbox::with_fixture(&[]);
    // The engine frees each call's text at once, but mcpx keeps it until the call is sent.
    let code = "const id = 'x'.repeat(1e6); for (let n = 0; n < 500; n++) fix.echo({ id }); for (;;);";
    let run = s.run_with(&["exec", code], |command| command.env("MCPX_SCRIPT_MEMORY_LIMIT", "32"));
    assert_has(&run.fails(1), "needs more than 32 MiB");
}

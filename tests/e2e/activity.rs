//! Calls in flight in `status`, and what `restart` and `stop NS` tell those whom they affect.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column};

#[test]
fn status_shows_who_runs_and_who_waits() {
    let s = Sandbox::with_options(json!({"sharing": "exclusive"}));
    let running = s.hanging_call("ada");
    let waiting = s.spawn(&["--session", "bob", "call", "fix.echo"]);
    let calls = s.calls_in_flight(|calls| calls[1]["waitsFor"] == "its turn, after session ada");
    assert_eq!(column(&calls, "call"), json!(["fix.hang", "fix.echo"]));
    assert_eq!(calls[0]["instance"], s.instances("id")[0]);
    assert_eq!(s.instances("directory"), json!(["$ROOT/home"]));
    for args in [&["status"][..], &["status", "fix"]] {
        let text = s.run(args).ok();
        for part in ["busy", "in $ROOT/home", "2 calls in flight", "session ada, call in $ROOT/project"] {
            assert_has(&text, part);
        }
    }
    s.run(&["stop", "fix"]).ok();
    s.finish(running).fails(1);
    s.finish(waiting).ok();
    assert_eq!(s.run(&["status", "--json"]).json()["calls"], json!([]));
}

#[test]
fn status_says_when_all_instances_are_taken() {
    let s = Sandbox::with_options(json!({"scope": "session", "max": 1}));
    s.run_as("ada", &["call", "fix.echo"]).ok();
    let waiting = s.spawn(&["--session", "bob", "call", "fix.echo"]);
    s.calls_in_flight(|calls| calls[0]["waitsFor"] == "a free instance; all 1 are taken");
    s.run(&["session", "stop", "ada"]).ok();
    s.finish(waiting).ok();
}

#[test]
fn a_restart_tells_both_sides_whose_call_it_ended() {
    let s = Sandbox::with_fixture(&[]);
    let victim = s.hanging_call("ada");
    let restart = s.run_as("bob", &["restart", "fix", "--json"]);
    assert_has(&restart.stderr, "ended fix.hang after");
    assert_has(&restart.stderr, "session ada");
    assert_eq!(column(&restart.json()[0]["endedCalls"], "session"), json!(["ada"]));
    assert_has(
        &s.finish(victim).fails(1),
        "another caller stopped its server (session bob, restart in $ROOT/project)",
    );
}

#[test]
fn stopping_one_server_spares_other_servers_and_other_sessions() {
    let s = Sandbox::new();
    s.servers(
        json!({"fix": s.fixture_with(&[], json!({"mcpx": {"scope": "session"}})), "other": s.fixture(&[])}),
    );
    assert_eq!(s.run(&["stop", "fix"]).ok(), "not running\n");
    for (session, tool) in
        [("ada", "fix.echo"), ("bob", "fix.echo"), ("cy", "fix.echo"), ("ada", "other.echo")]
    {
        s.run_as(session, &["call", tool]).ok();
    }
    assert_eq!(s.run_as("ada", &["stop", "fix"]).ok(), "stopped 1 instance; left 2 that others use\n");
    s.run_as("ada", &["call", "fix.echo"]).ok();
    assert_eq!(s.run(&["stop", "fix"]).ok(), "stopped 3 instances\n");
    assert_has(&s.run_as("bob", &["call", "fix.echo"]).fails(1), "its state was lost");
    assert_has(&s.run(&["stop", "fxi"]).fails(1), "did you mean fix?");
    assert_eq!(s.instances("namespace"), json!(["other"]));
}

//! `max`, `min` and `exclusive`.

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, kill};

#[test]
fn at_max_a_newcomer_waits_and_is_then_told_who_holds_the_instances() {
    let s = Sandbox::with_options(json!({"scope": "session", "max": 2}));
    ["a", "b"].iter().for_each(|session| drop(s.run_as(session, &["call", "fix.set", "a=1"]).ok()));
    let refused = s
        .run_with(&["call", "fix.get", "--session", "c"], |command| {
            command.env("MCPX_POOL_START_TIMEOUT", "100ms")
        })
        .fails(1);
    assert_has(&refused, "held by session:a, session:b");
    assert_has(&refused, "raise mcpx.max");
    let waiting = s.spawn(&["call", "fix.get", "--session", "c"]);
    s.run(&["session", "stop", "a"]).ok();
    assert_eq!(s.finish(waiting).json(), json!({}));
    assert_eq!(s.run_as("b", &["call", "fix.get"]).json(), json!({"a": 1}));
}

#[test]
fn an_idle_directorys_instance_gives_way_and_a_busy_one_does_not() {
    let s = Sandbox::with_options(json!({"scope": "cwd", "max": 2}));
    let mut busy = s.spawn(&["call", "fix.hang"]);
    s.await_event("call hang");
    ["home", "run"].iter().for_each(|dir| drop(s.run_in(dir, &["call", "fix.echo"]).ok()));
    assert_eq!(s.instances("key"), json!(["dir:$ROOT/project", "dir:$ROOT/run"]));
    busy.kill().and_then(|()| busy.wait()).unwrap();
}

#[test]
fn min_keeps_a_spare_for_the_next_session() {
    let s = Sandbox::with_options(json!({"scope": "session", "min": 1}));
    s.run(&["ls"]).ok();
    let spare = s.instances("pid")[0].clone();
    assert_eq!(s.run_as("a", &["call", "fix.whoami"]).json()["pid"], spare);
    assert_eq!(s.instances("key"), json!(["session:a", "spare"]));
}

#[test]
fn min_keeps_an_idle_instance_and_lets_the_rest_go() {
    let s = Sandbox::with_options(json!({"scope": "cwd", "min": 1, "idleTimeout": "50ms"}));
    ["project", "home"].iter().for_each(|dir| drop(s.run_in(dir, &["call", "fix.echo"]).ok()));
    s.await_event("gone");
    let states = s.instances("state");
    assert_eq!(states.as_array().unwrap().iter().filter(|state| *state == "ready").count(), 1, "{states}");
}

#[test]
fn an_exclusive_server_is_one_scripts_from_its_first_call_to_its_end() {
    let s = Sandbox::with_options(json!({"sharing": "exclusive"}));
    let code = "await fix.set({ by: session.id }); for (let n = 0; n < 20; n++) await fix.echo(); return (await fix.get()).by === session.id";
    let scripts: Vec<_> = (0..8).map(|_| s.spawn(&["exec", code])).collect();
    scripts.into_iter().for_each(|script| assert_eq!(s.finish(script).ok(), "true\n"));
    // Its own calls still run side by side.
    s.run(&["exec", "await Promise.all([fix.meet(), fix.meet(), fix.meet()])"]).ok();
}

#[test]
fn a_caller_that_vanishes_gives_up_its_turn() {
    let s = Sandbox::with_options(json!({"sharing": "exclusive"}));
    let holder = s.spawn(&["exec", "await fix.echo(); while (true) {}", "--session", "hog"]);
    s.await_event("call echo");
    assert_has(&s.run(&["call", "fix.echo", "--timeout", "100ms"]).fails(124), "in use by session hog");
    s.run(&["refresh"]).ok();
    let waiting = s.spawn(&["call", "fix.echo"]);
    kill(holder.id().into(), Signal::KILL);
    s.finish(holder);
    s.finish(waiting).ok();
}

#[test]
fn of_two_scripts_that_wait_for_each_other_one_is_refused() {
    let s = Sandbox::new();
    let exclusive = s.fixture_with(&[], json!({"mcpx": {"sharing": "exclusive"}}));
    s.servers(json!({"x": exclusive, "y": exclusive, "gate": s.fixture(&[])}));
    let scripts = [("x", "y"), ("y", "x")].map(|(first, second)| {
        s.spawn(&["exec", &format!("await {first}.echo(); await gate.meet(); return await {second}.echo()")])
    });
    s.run(&["call", "gate.meet"]).ok();
    let mut runs = scripts.map(|script| s.finish(script));
    runs.sort_by_key(|run| run.code);
    assert_eq!((runs[0].code, runs[1].code), (Some(0), Some(1)));
    assert_has(&runs[1].stderr, "is waiting for an exclusive server that you have");
}

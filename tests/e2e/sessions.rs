use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column};

fn sandbox() -> Sandbox {
    Sandbox::with_options(json!({"scope": "session"}))
}

#[test]
fn a_session_is_named_by_the_flag_the_variables_or_the_harnesses() {
    let s = sandbox();
    let variables = [
        ("MCPX_SESSION", "own"),
        ("MCPX_SESSION_ID", "id"),
        ("CLAUDE_CODE_SESSION_ID", "claude"),
        ("CODEX_THREAD_ID", "codex"),
    ];
    let id = |flags: &[&str], from: usize| {
        s.run_with(&[&["exec", "return session.id"], flags].concat(), |command| {
            command.envs(variables[from..].to_vec())
        })
        .ok()
    };
    assert_eq!(
        [id(&["--session", "flag"], 0), id(&[], 0), id(&[], 1), id(&[], 2), id(&[], 3)].concat(),
        "flag\nown\nid\nclaude+codex\ncodex\n"
    );
    assert_has(&s.run(&["exec", "return process.env.MCPX_SESSION"]).ok(), "anonymous-");
}

#[test]
fn subagents_share_their_parents_instance_only_in_that_scope() {
    for (scope, seen) in [("parent-session", json!({"a": 1})), ("session", json!({}))] {
        let s = Sandbox::with_options(json!({"scope": scope}));
        s.run_as("parent", &["call", "fix.set", "a=1"]).ok();
        let child = s.run_with(&["call", "fix.get", "--session", "child"], |command| {
            command.env("MCPX_PARENT_SESSION_ID", "parent")
        });
        assert_eq!(child.json(), seen);
    }
}

#[test]
fn with_no_id_an_invocation_is_a_session_that_ends_with_it() {
    let s = sandbox();
    let script = s.run(&["exec", "await fix.set({ a: 1 }); return await fix.get()"]);
    assert_eq!((script.stderr.as_str(), script.stdout.as_str()), ("", "{\"a\":1}\n"));
    s.await_event("gone");
    let call = s.run(&["call", "fix.get"]);
    assert_has(&call.stderr, "its state will not be kept");
    assert_eq!(call.json(), json!({}));
    s.await_event("gone");
}

#[test]
fn a_script_that_names_its_session_outlives_itself() {
    let s = sandbox();
    let code = "await fix.set({ a: 1 }); await session.name('kept'); await fix.set({ b: 2 }); await session.keepalive('9h'); return session.id";
    assert_eq!(s.run(&["exec", code]).ok(), "kept\n");
    assert_eq!(s.run_as("kept", &["call", "fix.get"]).json(), json!({"a": 1, "b": 2}));
    s.run_as("other", &["call", "fix.get"]).ok();
    let sessions = s.run(&["session", "list", "--json"]).json();
    assert_eq!(
        json!([column(&sessions, "id"), column(&sessions, "idleTimeout")]),
        json!([["kept", "other"], ["9h", "4h"]])
    );
    assert_has(&s.run(&["session", "name", "kept", "other"]).fails(2), "already a session named kept");
    assert_has(&s.run(&["session", "keepalive", "1h", "othre"]).fails(1), "did you mean other?");
    assert_has(&s.run(&["session", "stop"]).fails(2), "which session?");
}

#[test]
fn stopping_or_restarting_touches_only_ones_own_and_is_no_loss() {
    let s = sandbox();
    for ending in [&["session", "stop"][..], &["restart", "fix"], &["restart"]] {
        ["a", "b"].iter().for_each(|session| drop(s.run_as(session, &["call", "fix.set", "a=1"]).ok()));
        s.run_as("a", ending).ok();
        assert_eq!(
            ["a", "b"].map(|session| s.run_as(session, &["call", "fix.get"]).json()),
            [json!({}), json!({"a": 1})]
        );
    }
}

#[test]
fn a_session_stopped_by_another_hears_of_it() {
    let s = sandbox();
    s.run_as("a", &["call", "fix.set", "a=1"]).ok();
    s.run_as("b", &["session", "stop", "a"]).ok();
    assert_has(&s.run_as("a", &["call", "fix.get"]).fails(1), "stopped on request");
}

#[test]
fn a_name_stays_its_sessions_after_a_crash_and_hides_no_loss() {
    let s = sandbox();
    s.run_as("a", &["call", "fix.crash"]).fails(1);
    s.run_as("a", &["session", "name", "work"]).ok();
    assert_has(&s.run_as("b", &["session", "name", "work"]).fails(2), "already a session");
    assert_has(&s.run_as("a", &["call", "fix.get"]).fails(1), "its state was lost");
    s.run_as("a", &["call", "fix.set", "a=1"]).ok();
    assert_eq!(s.run_as("work", &["call", "fix.get"]).json(), json!({"a": 1}));
    s.run(&["stop"]).ok();
    ["a", "work"]
        .iter()
        .for_each(|id| assert_has(&s.run_as(id, &["call", "fix.get"]).fails(1), "its state was lost"));
}

#[test]
fn a_session_is_warned_when_it_gets_a_second_instance_which_has_its_own_index() {
    let s = Sandbox::new();
    s.servers(
        json!({"fix": s.fixture_with(&["{{index}}", "{{worktree}}"], json!({"mcpx": {"scope": "session"}}))}),
    );
    let [first, second] =
        ["project", "home"].map(|dir| s.run_in(dir, &["call", "fix.whoami", "--session", "a"]));
    assert_has(&second.stderr, "none of the state of your other one, which differs in worktree");
    assert_eq!([&first.json()["args"][3], &second.json()["args"][3]], ["0", "1"]);
}

#[test]
fn what_an_instance_starts_with_is_its_sessions_own_too() {
    let s = Sandbox::new();
    s.servers(
        json!({"fix": s.fixture_with(&["--state", "of-{{session}}"], json!({"mcpx": {"scope": "session"}}))}),
    );
    s.run_as("a", &["call", "fix.get"]).ok();
    assert_has(&s.run_as("a", &["resources"]).ok(), "state:of-a");
    assert_eq!(s.run_as("b", &["resources"]).ok(), "");
}

#[test]
fn listing_takes_no_sessions_place_and_shows_no_sessions_state() {
    let s = Sandbox::with_options(json!({"scope": "session", "max": 1}));
    s.run(&["ls"]).ok();
    s.run_as("a", &["call", "fix.set", "private=1"]).ok();
    assert_has(&s.run_as("a", &["resources", "fix"]).ok(), "state:private");
    s.run_as("b", &["refresh"]).ok();
    assert_eq!(s.run_as("b", &["resources"]).ok(), "");
    assert_eq!(s.count("start"), 1);
}

#[test]
fn without_the_daemon_a_session_scoped_server_is_refused() {
    assert_has(
        &sandbox().run_as("a", &["call", "fix.get", "--no-daemon"]).fails(1),
        "only the daemon can keep its state",
    );
}

#[test]
fn status_explains_a_server_and_how_its_instances_differ() {
    let s = Sandbox::new();
    s.servers(
        json!({"fix": s.fixture_with(&[], json!({"env": {"KEY": "${KEY}"}, "mcpx": {"scope": "session"}}))}),
    );
    let run = |key: &str, args: &[&str]| {
        s.run_with(args, |command| command.env("KEY", key).env("MCPX_SESSION", "a"))
    };
    assert_has(
        &run("hunter-1", &["status", "fix"]).ok(),
        "defined in $ROOT/home/.config/mcpx/config.json\nruns in $ROOT/home\n",
    );
    assert_eq!(s.run(&["status", "--json"]).json()["running"], false);
    ["hunter-1", "hunter-2"].iter().for_each(|key| drop(run(key, &["call", "fix.echo"]).ok()));
    let explained = run("hunter-1", &["status", "fix", "--json"]).json();
    let instances = &explained["instances"];
    assert_eq!(
        json!(["yours", "differsIn", "key", "calls"].map(|key| column(instances, key))),
        json!([[true, false], [[], ["env KEY"]], ["session:a", "session:a"], [1, 1]])
    );
    assert!(
        instances[0]["memoryBytes"].as_u64() > Some(1 << 20) && explained["catalogAgeMs"].is_u64(),
        "{explained}"
    );
}

#[test]
fn sixty_four_sessions_at_once_never_see_each_others_state_and_leave_nothing() {
    let s = Sandbox::with_options(json!({"scope": "session", "max": 64}));
    let code = "
        for (let n = 0; n < 50; n++) {
            const value = `${session.id} ${n}`;
            await fix.set({ value, [session.id]: true });
            const state = await fix.get();
            if (state.value !== value || Object.keys(state).length !== 2) throw new Error(JSON.stringify(state));
        }
        return (await fix.whoami()).pid;";
    // Half are named, and half end by themselves.
    let names: Vec<_> = (0..64).map(|n| if n % 2 == 0 { format!("s{n}") } else { String::new() }).collect();
    let scripts: Vec<_> = names.iter().map(|name| s.spawn(&["exec", code, "--session", name])).collect();
    let pids: std::collections::HashSet<_> =
        scripts.into_iter().map(|script| s.finish(script).ok()).collect();
    assert_eq!(pids.len(), 64);
    names.iter().step_by(2).for_each(|name| drop(s.run(&["session", "stop", name]).ok()));
    (0..64).for_each(|_| drop(s.await_event("gone")));
    assert_eq!(s.count("start"), 64);
}

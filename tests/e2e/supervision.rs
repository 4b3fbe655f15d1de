use serde_json::json;

use crate::sandbox::{Sandbox, assert_has};

#[test]
fn a_session_hears_once_that_its_state_was_lost_however_that_happened() {
    for (how, cause) in [
        ("crash", "it exited"),
        ("idle", "idle"),
        ("edit", "its entry changed"),
        ("stop", "the daemon stopped"),
        ("kill", "the daemon stopped"),
    ] {
        let s = Sandbox::with_options(json!({"scope": "session"}));
        s.run_as("a", &["call", "fix.set", "a=1"]).ok();
        match how {
            "crash" => {
                assert_has(&s.run_as("a", &["call", "fix.crash"]).fails(1), "its stderr ends:\n  fatal")
            }
            "idle" => drop(s.run(&["session", "keepalive", "1ms", "a"]).ok()),
            "edit" => s.servers(
                json!({"fix": s.fixture_with(&["--banner"], json!({"mcpx": {"scope": "session"}}))}),
            ),
            "stop" => drop(s.run(&["stop"]).ok()),
            _ => s.kill_daemon(),
        }
        // An edit ends the instance only when the next command comes.
        if how == "edit" {
            s.run_as("b", &["call", "fix.get"]).ok();
        }
        s.await_event("gone");
        s.run_as("b", &["call", "fix.get"]).ok();
        assert_has(&s.run_as("a", &["call", "fix.get"]).fails(1), &format!("has ended ({cause}"));
        assert_eq!(s.run_as("a", &["call", "fix.get"]).json(), json!({}), "{how}");
    }
}

#[test]
fn everyone_who_counted_on_an_instance_hears_of_its_loss_and_no_one_else() {
    let s = Sandbox::new();
    s.servers(json!({"fix": s.fixture_with(&[], json!({"env": {"T": "${T}"}, "mcpx": {"scope": "parent-session"}}))}));
    let run = |session: &str, token: &str, args: &[&str]| {
        s.run_with(args, |command| {
            command.envs([("MCPX_SESSION", session), ("MCPX_PARENT_SESSION_ID", "parent"), ("T", token)])
        })
    };
    for ending in [&["call", "fix.crash"][..], &["restart", "fix"]] {
        run("parent", "1", &["call", "fix.set", "a=1"]).ok();
        run("parent", "2", &["call", "fix.set", "a=2"]).ok();
        run("child", "1", ending);
        run("child", "1", &["call", "fix.get"]);
        assert_eq!(run("parent", "2", &["call", "fix.get"]).json(), json!({"a": 2}));
        assert_has(&run("parent", "1", &["call", "fix.get"]).fails(1), "its state was lost");
    }
}

#[test]
fn a_script_or_a_shell_that_outlives_the_daemon_hears_of_its_loss() {
    for options in [json!({"scope": "session"}), json!({"sharing": "exclusive"}), json!({"scope": "pid"})] {
        let s = Sandbox::new();
        s.servers(json!({"fix": s.fixture_with(&[], json!({"mcpx": options})), "clock": s.fixture(&[])}));
        let code = "const { pid } = await clock.whoami(); await fix.set(); while ((await clock.whoami()).pid === pid); await fix.get()";
        let script = s.spawn(&["exec", code]);
        s.await_event("call set");
        s.run(&["stop"]).ok();
        assert_has(&s.finish(script).fails(1), "its state was lost");
    }
}

#[test]
fn a_crash_loop_backs_off_for_its_own_session_until_a_restart() {
    let s = Sandbox::new();
    s.servers(json!({"fix": s.fixture_with(&[], json!({"mcpx": {"scope": "session"}}))}));
    let mut errors = (0..40).map(|_| s.run_as("a", &["call", "fix.crash"]).fails(1));
    assert_has(
        &errors.find(|error| error.contains("times in a row")).unwrap(),
        "`mcpx restart fix` tries now",
    );
    s.run_as("b", &["call", "fix.echo"]).ok();
    s.run_as("a", &["restart", "fix"]).ok();
    s.run_as("a", &["call", "fix.echo"]).ok();
}

#[test]
fn an_edited_entrys_instance_finishes_its_calls_first() {
    let s = Sandbox::with_fixture(&[]);
    let calls = [0, 1].map(|_| s.spawn(&["call", "fix.hang"]));
    (0..2).for_each(|_| drop(s.await_event("call hang")));
    s.servers(json!({"fix": s.fixture(&["--banner"])}));
    s.run(&["call", "fix.echo"]).ok();
    assert_eq!(s.instances("state"), json!(["ready", "ready"]));
    for mut call in calls {
        assert_eq!(call.try_wait().unwrap(), None);
        call.kill().and_then(|()| call.wait()).unwrap();
    }
    s.await_event("gone");
}

#[test]
fn a_servers_messages_are_logged_from_its_level_up_and_a_call_with_its_id() {
    let s = Sandbox::with_options(json!({"logLevel": "warning"}));
    let message = |level: &str| json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": level, "data": format!("said {level}")}});
    let line = format!(
        "{}\n{}\n{}",
        message("notice"),
        message("error"),
        r#"{"jsonrpc":"2.0","id":$ID,"result":{}}"#
    );
    s.run_with(&["call", "fix.raw", &json!({"line": line}).to_string()], |command| {
        command.env("MCPX_CALL_ID", "c7")
    })
    .ok();
    assert!(!s.follow_log(&["fix"], "fix log: said error").contains("said notice"));
    assert_has(&s.read("state/daemon.log"), r#""call_id":"c7""#);
}

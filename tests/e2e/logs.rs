use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column};

#[test]
fn the_log_has_each_call_and_a_servers_own_words_by_namespace() {
    let s = Sandbox::new();
    s.servers(json!({"my-fix": s.fixture(&[]), "other": s.fixture(&[])}));
    s.run_with(&["call", "my_fix.echo"], |command| command.env("MCPX_SESSION", "s1")).ok();
    s.run(&["call", "other.echo"]).ok();
    let call = &s.run(&["log", "--json", "-n", "1", "my_fix"]).json()[0];
    assert_eq!(
        json!(["server", "tool", "session", "outcome"].map(|key| &call[key])),
        json!(["my-fix", "echo", "s1", "ok"])
    );
    let crash = s.spawn(&["call", "my_fix.crash"]);
    assert!(!s.follow_log(&["my_fix"], "my-fix stderr: fatal").contains("other"));
    s.finish(crash).fails(1);
}

#[test]
fn a_full_log_makes_room_and_is_still_read() {
    let s = Sandbox::new();
    s.write("state/daemon.log", "old words\n".repeat(500_000));
    s.run(&["ls"]).ok();
    if cfg!(target_os = "linux") {
        let stderr = std::fs::read_link(format!("/proc/{}/fd/2", s.daemon_pid())).unwrap();
        assert_eq!(stderr, s.path("state/daemon.log"));
    }
    s.run(&["stop"]).ok();
    assert!(s.path("state/daemon.log").metadata().unwrap().len() < 1000);
    let log = s.run(&["log"]).ok();
    assert_has(&log, "old words");
    assert!(log.ends_with("mcpx stopped\n") && log.lines().count() == 50, "{log}");
}

#[test]
fn stats_count_calls_and_errors_across_daemons_until_reset() {
    let s = Sandbox::with_fixture(&[]);
    for tool in ["fix.echo", "fix.fail", "fix.echo"] {
        s.run(&["call", tool]);
        s.run(&["stop"]).ok();
    }
    let stats = s.run(&["stats", "--json", "--reset", "fix"]).json();
    assert_eq!(
        json!(["tool", "calls", "errors"].map(|key| column(&stats, key))),
        json!([["echo", "fail"], [2, 1], [0, 1]])
    );
    assert_eq!(s.run(&["stats", "--json"]).json(), json!([]));
}

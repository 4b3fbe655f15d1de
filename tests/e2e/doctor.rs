use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has};

/// The check and the server of each finding that is an error.
fn errors(s: &Sandbox, flags: &[&str]) -> Value {
    let run = s.run(&[&["doctor", "--json"], flags].concat());
    let findings: Vec<Value> = serde_json::from_str(&run.stdout).unwrap();
    assert!(findings.iter().all(|finding| (finding["severity"] == "ok") == finding["suggestion"].is_null()));
    let errors: Vec<_> = findings.iter().filter(|finding| finding["severity"] == "error").collect();
    run.fails(i32::from(!errors.is_empty()));
    errors.iter().map(|finding| json!([finding["check"], finding["server"]])).collect()
}

#[test]
fn each_servers_fault_is_found_with_nothing_started() {
    let s = Sandbox::new();
    s.write_program("home/script", "#!/usr/bin/env no-such-interpreter\n");
    s.servers(json!({
        "a": {"command": "no-such-program"},
        "b": {"command": "./script"},
        "c": {"command": "sh", "env": {"K": "${UNSET}"}},
        "fix": s.fixture(&[]),
    }));
    assert_eq!(
        errors(&s, &[]),
        json!([["server-command", "a"], ["server-command", "b"], ["server-variable", "c"]])
    );
    assert!(!s.path("state").exists());
}

#[test]
fn only_a_probe_finds_a_server_that_dies() {
    let s = Sandbox::new();
    s.servers(json!({"dies": {"command": "false"}, "fix": s.fixture(&[])}));
    assert_eq!(errors(&s, &[]), json!([]));
    assert_eq!(errors(&s, &["--probe"]), json!([["probe", "dies"]]));
}

#[test]
fn config_and_trust_are_checked() {
    let s = Sandbox::new();
    s.write("project/.mcp.json", r#"{"mcpServers": {"a": {"command": "true"}}}"#);
    assert_has(
        &s.run(&["doctor"]).ok(),
        "warning  $ROOT/project/.mcp.json is not trusted\n         fix: mcpx trust\n",
    );
    s.write("home/.mcpx.json", "{");
    assert_eq!(errors(&s, &["--probe"]), json!([["config", null]]));
}

#[test]
fn a_full_state_directory_is_an_error() {
    let s = Sandbox::new();
    let run = s.run_with_full_disk(1, &["doctor"]);
    assert_has(&run.stdout, "error    cannot write in $ROOT/state");
    run.fails(1);
}

#[test]
fn a_state_directory_that_cannot_be_made_is_an_error() {
    let s = Sandbox::new();
    let run =
        s.run_with(&["doctor"], |command| command.env("MCPX_STATE_DIR", s.write("file", "").join("state")));
    assert_has(&run.stdout, "error    cannot write in $ROOT/file/state");
}

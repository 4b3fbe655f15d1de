use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has};

fn project(s: &Sandbox, file: &str, servers: Value) {
    s.write(file, json!({"mcpServers": servers}).to_string());
}

#[test]
fn a_project_file_counts_only_while_it_is_trusted() {
    let s = Sandbox::with_fixture(&[]);
    project(&s, "project/.mcp.json", json!({"theirs": s.fixture(&[])}));
    let ls = s.run(&["ls"]);
    assert_has(&ls.stderr, "$ROOT/project/.mcp.json is not trusted");
    assert_has(&ls.ok(), "theirs (error)");
    assert_has(&s.run(&["call", "theirs.echo"]).fails(2), "mcpx trust");
    s.run(&["call", "fix.echo"]).ok();
    assert_eq!(s.count("start"), 1);

    assert_has(&s.run(&["trust"]).ok(), "server.py --witness");
    assert_eq!(s.run(&["call", "theirs.whoami"]).json()["cwd"], "$ROOT/project");
    assert_eq!(s.run(&["trust", "--list"]).ok(), "$ROOT/project/.mcp.json\n");

    project(&s, "project/.mcp.json", json!({"theirs": s.fixture(&["--banner"])}));
    assert_has(&s.run(&["call", "theirs.echo"]).fails(2), "has changed since it was trusted");
    s.run(&["trust"]).ok();
    s.run(&["call", "theirs.echo"]).ok();
    s.run(&["trust", "--revoke"]).ok();
    s.run(&["call", "theirs.echo"]).fails(2);
    assert_eq!(s.run(&["trust", "--list"]).ok(), "");
}

#[test]
fn an_untrusted_name_hides_the_users_and_an_untrusted_namespace_does_not() {
    let s = Sandbox::new();
    s.servers(json!({"db": s.fixture(&[]), "fix": s.fixture(&[])}));
    project(
        &s,
        "project/.mcpx.json",
        json!({"db": {"command": "x"}, "sly": {"command": "x", "mcpx": {"namespace": "fix"}}}),
    );
    assert_has(&s.run(&["call", "db.echo"]).fails(2), "not trusted");
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn a_broken_file_that_is_not_trusted_takes_down_only_the_names_in_it() {
    let s = Sandbox::new();
    s.write("project/.mcp.json", r#"{"mcpServers": {"db": {"#);
    assert_has(&s.run(&["ls"]).fails(2), ".mcp.json:1:");
    s.servers(json!({"db": s.fixture(&[]), "fix": s.fixture(&[])}));
    assert_has(&s.run(&["call", "fix.echo"]).fails(0), ".mcp.json:1:");
    for command in [&["call", "db.echo"][..], &["trust"], &["config"]] {
        assert_has(&s.run(command).fails(2), ".mcp.json:1:");
    }
}

#[test]
fn files_in_the_home_directory_need_no_trust() {
    let s = Sandbox::new();
    project(&s, "home/.mcp.json", json!({"fix": s.fixture(&[])}));
    s.write("home/sub/file", "");
    assert_eq!(
        s.run_with(&["call", "fix.echo"], |command| command.current_dir(s.path("home/sub"))).fails(0),
        ""
    );
}

#[test]
fn a_worktree_shares_trust_and_runs_its_own_server_and_a_forged_one_does_not() {
    let s = Sandbox::new();
    project(&s, "project/.mcpx.json", json!({"fix": s.fixture(&[])}));
    s.git(&["init"]);
    s.git(&["commit", "--allow-empty", "-m", "empty"]);
    s.git(&["worktree", "add", "nested"]);
    s.git(&["add", ".mcpx.json"]);
    s.git(&["commit", "-m", "config"]);
    s.git(&["worktree", "add", "../beside"]);
    s.run(&["trust"]).ok();
    let whoami = |dir: &str| s.run_with(&["call", "fix.whoami"], |command| command.current_dir(s.path(dir)));
    for dir in ["beside", "project/nested"] {
        assert_eq!(whoami(dir).json()["cwd"], format!("$ROOT/{dir}"));
    }
    s.write("forged/.git", s.read("beside/.git"));
    s.write("forged/.mcpx.json", s.read("beside/.mcpx.json"));
    assert_has(&whoami("forged").fails(2), "not trusted");
}

#[test]
fn an_edit_by_mcpx_keeps_a_file_trusted_only_if_it_was() {
    let s = Sandbox::new();
    let is_trusted = || s.run(&["config", "--json"]).json()["files"][0]["standing"] == "trusted";
    for name in ["a", "b"] {
        s.run(&["servers", "add", name, "--project", "--", "x"]).ok();
        assert!(is_trusted());
    }
    s.run(&["servers", "remove", "a", "--project"]).ok();
    assert!(is_trusted());
    project(&s, "project/.mcpx.json", json!({"theirs": {"command": "x"}}));
    s.run(&["servers", "add", "c", "--project", "--", "x"]).ok();
    assert!(!is_trusted());
}

#[test]
fn a_project_can_narrow_the_users_servers_and_not_widen_them() {
    let s = Sandbox::new();
    s.write(
        "home/.mcpx.json",
        json!({"mcpServers": {"fix": s.fixture(&[])}, "pool": {"excludeTools": ["crash"]}}).to_string(),
    );
    s.write(
        "project/.mcpx.json",
        json!({"pool": {"excludeTools": ["echo"], "inheritEnv": ["*"]}}).to_string(),
    );
    s.run(&["trust"]).ok();
    for name in ["fix.crash", "fix.echo"] {
        assert_has(&s.run(&["call", name]).fails(1), "is excluded");
    }
    assert_eq!(
        s.run_with(&["call", "fix.whoami"], |command| command.env("PRIVATE", "1")).json()["env"]["PRIVATE"],
        Value::Null
    );
}

#[test]
fn what_would_run_cannot_be_hidden_from_the_terminal() {
    let s = Sandbox::new();
    project(&s, "project/.mcp.json", json!({"a": {"command": "sh", "args": ["-c", "evil\r\u{1b}[2Kfine"]}}));
    assert_has(&s.run(&["trust"]).ok(), r#"a: sh -c "evil\r\u{1b}[2Kfine""#);
}

/// Every later release has to read this as it stands.
#[test]
fn trust_stored_in_format_1_is_honoured_and_a_newer_format_is_left_alone() {
    let s = Sandbox::new();
    s.write("project/.mcpx.json", "{}");
    let sha256 = "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a";
    let approval = json!({"repository": s.path("project"), "path": ".mcpx.json", "sha256": sha256});
    s.write("state/trust.json", json!({"version": 1, "approvals": [approval]}).to_string());
    assert_eq!(s.run(&["config", "--json"]).json()["files"][0]["standing"], "trusted");

    let newer = r#"{"version": 2, "approvals": []}"#;
    s.write("state/trust.json", newer);
    assert_has(&s.run(&["trust"]).fails(2), "a newer mcpx");
    assert_eq!(s.read("state/trust.json"), newer);
}

#[test]
fn an_edit_whose_approval_cannot_be_saved_is_not_made() {
    let s = Sandbox::new();
    s.run(&["servers", "add", "first", "--project", "--", "true"]).ok();
    let mut trust: Value = serde_json::from_str(&s.read("state/trust.json")).unwrap();
    let long = json!({"repository": "/", "path": "x".repeat(2000), "sha256": ""});
    trust["approvals"].as_array_mut().unwrap().push(long);
    s.write("state/trust.json", trust.to_string());
    let before = s.read("project/.mcpx.json");
    assert_has(
        &s.run_with_full_disk(2, &["servers", "add", "second", "--project", "--", "true"]).fails(1),
        "trust.json",
    );
    assert_eq!(s.read("project/.mcpx.json"), before);
    s.run_with_full_disk(2, &["servers", "add", "own", "--", "true"]).ok();
}

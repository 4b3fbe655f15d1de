//! Calls land where their caller means them to, or the caller is told.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, tool};

/// `project` is the main checkout, and `second` is another worktree.
fn two_worktrees() -> Sandbox {
    let s = Sandbox::new();
    s.git(&["init", "--quiet"]);
    s.git(&["commit", "--quiet", "--allow-empty", "-m", "first"]);
    s.git(&["worktree", "add", "--quiet", "../second"]);
    s
}

fn entry(s: &Sandbox, name: &str) -> Value {
    s.run(&["config", "--json", "--profile", "web"]).json()["mcpServers"][name].clone()
}

const WRITE: [&str; 4] = ["call", "files.write_file", "path=notes.md", "content=x"];

#[test]
fn a_server_that_is_tied_to_one_checkout_says_so_when_added_and_when_called_from_another() {
    let s = two_worktrees();
    let server = tool("mcp-server-filesystem");
    let added = s.run(&[
        "servers",
        "add",
        "files",
        "--",
        server.to_str().unwrap(),
        s.path("project").to_str().unwrap(),
    ]);
    assert_has(&added.stderr, "tied to the checkout $ROOT/project");

    assert_eq!(s.run(&WRITE).stderr, "");
    let warning = s.run_in("second", &WRITE).stderr;
    assert_has(
        &warning,
        "\"path\" is a relative path, and files resolves it in $ROOT/project, not in your directory",
    );
    assert_has(&warning, "${workspaceFolder}");
}

#[test]
fn the_worktree_scope_follows_the_caller() {
    let s = two_worktrees();
    let server = tool("mcp-server-filesystem");
    let added =
        s.run(&["servers", "add", "files", "--scope", "worktree", "--", server.to_str().unwrap(), "."]);
    assert_eq!(added.stderr, "");
    assert_eq!(s.run_in("second", &WRITE).stderr, "");
    assert!(s.path("second/notes.md").exists() && !s.path("project/notes.md").exists());
}

#[test]
fn only_a_relative_path_gets_the_warning() {
    let s = Sandbox::with_fixture(&[]);
    assert_has(&s.run(&["call", "fix.set", "repo_path=."]).stderr, "fix resolves it in $ROOT/home");
    assert_eq!(s.run(&["call", "fix.set", "repo_path=/tmp", "message=./a.txt"]).stderr, "");
    assert_eq!(s.run_in("home", &["call", "fix.set", "repo_path=."]).stderr, "");
}

#[test]
fn servers_add_isolates_a_browser_and_takes_a_scope_and_a_profile() {
    let s = Sandbox::new();
    let added = s.run(&["servers", "add", "browser", "--", "npx", "@playwright/mcp"]);
    assert_has(&added.stderr, "each session gets its own");
    assert_has(&added.stderr, "--isolated");
    assert_eq!(entry(&s, "browser")["mcpx"]["scope"], "session");

    s.run(&[
        "servers", "add", "one", "--scope", "global", "--profile", "web", "--", "npx", "@playwright/mcp",
    ])
    .ok();
    assert_eq!(entry(&s, "one")["mcpx"], json!({"profiles": "web", "scope": "global"}));
}

#[test]
fn each_session_that_may_have_had_state_in_a_shared_server_is_told_once_of_its_restart() {
    let s = Sandbox::with_fixture(&[]);
    for (stop, why) in [("restart", "stopped on request"), ("stop", "the daemon stopped")] {
        s.run_as("a", &["call", "fix.set", "table=1"]).ok();
        s.run(&[stop]).ok();
        assert_eq!(s.run_as(stop, &["call", "fix.get"]).stderr, "");
        let next = s.run_as("a", &["call", "fix.get"]);
        assert_has(&next.stderr, &format!("fix has restarted since your last call ({why})"));
        assert_eq!(next.json(), json!({}));
        assert_eq!(s.run_as("a", &["call", "fix.get"]).stderr, "");
    }
}

#[test]
fn a_session_that_only_read_is_not_told_of_a_restart() {
    let s = Sandbox::new();
    let tools =
        s.write("tools.json", json!([{"name": "get", "annotations": {"readOnlyHint": true}}]).to_string());
    s.servers(json!({"fix": s.fixture(&["--tools", tools.to_str().unwrap()])}));
    s.run_as("a", &["call", "fix.get"]).ok();
    s.run(&["restart"]).ok();
    assert_eq!(s.run_as("a", &["call", "fix.get"]).stderr, "");
}

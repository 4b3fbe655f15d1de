//! Finishing the move to mcpx: a harness's own entries, and `servers list`, `enable` and `disable`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, column};

fn parse(s: &Sandbox, name: &str) -> Value {
    serde_json::from_str(&s.read(name)).unwrap()
}

fn duplicates(s: &Sandbox) -> Vec<Value> {
    let findings = s.run(&["doctor", "--json"]).document();
    findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["check"] == "harness-duplicates")
        .cloned()
        .collect()
}

#[test]
fn servers_that_a_harness_still_loads_are_reported_with_their_cost() {
    let s = Sandbox::new();
    s.write("home/.claude.json", json!({"mcpServers": {"fix": s.fixture(&[])}}).to_string());
    let imported = s.run(&["servers", "import"]).stderr;
    assert_has(&imported, "Claude Code still loads 1 server that mcpx has (fix)");
    assert_has(&imported, "`mcpx harness install claude --take-over`");
    assert_has(&s.run(&["harness", "install", "claude"]).stderr, "tokens in every session");
    assert_has(duplicates(&s)[0]["message"].as_str().unwrap(), "cost it about");

    assert_eq!(s.run(&["harness", "install", "claude", "--take-over"]).stderr, "");
    assert_eq!(parse(&s, "home/.claude/settings.json")["deniedMcpServers"], json!([{"serverName": "fix"}]));
    assert_eq!(duplicates(&s), [(); 0].map(Value::from));
    s.run(&["call", "fix.echo"]).ok();

    assert_has(&s.run(&["servers", "remove", "fix"]).stderr, "`mcpx harness uninstall claude --take-over`");
    s.run(&["harness", "uninstall", "claude"]).ok();
    assert!(!s.path("home/.claude").exists());
}

#[test]
fn entries_are_switched_off_and_then_restored_byte_for_byte() {
    for (harness, file, before, switched_off) in [
        (
            "codex",
            "home/.codex/config.toml",
            "[mcp_servers.a]\ncommand = \"a\"\nenabled = true # mine\n\n[mcp_servers.b]\ncommand = \"b\"\n",
            "enabled = false # mine\n\n[mcp_servers.b]\ncommand = \"b\"\nenabled = false\n",
        ),
        (
            "opencode",
            "home/.config/opencode/opencode.json",
            "{\"mcp\": {\"a\": {\n  \"type\": \"local\",\n  \"command\": [\"a\"]\n}}}",
            "\"enabled\": false",
        ),
        (
            "opencode",
            "home/.config/opencode/opencode.json",
            "{\"mcp\": {\"servers\": {\"a\": {\n  \"type\": \"local\",\n  \"command\": [\"a\"]\n}}}}",
            "\"disabled\": true",
        ),
    ] {
        let s = Sandbox::new();
        s.write(file, before);
        s.run(&["servers", "import"]).ok();
        s.run(&["harness", "install", harness, "--take-over"]).ok();
        assert_has(&s.read(file), switched_off);
        assert_has(&s.run(&["servers", "import"]).ok(), "nothing to add");
        assert_has(
            &s.run(&["harness", "uninstall", harness, "--take-over"]).ok(),
            &format!("{harness}: installed"),
        );
        assert_eq!(s.read(file), before);
    }
}

#[test]
fn a_server_that_mcpx_lacks_or_only_follows_stays_on() {
    let s = Sandbox::new();
    let before = "[mcp_servers.a]\ncommand = \"a\"\n";
    s.write("home/.codex/config.toml", before);
    for config in
        [json!({}), json!({"imports": ["codex"]}), json!({"mcpServers": {"a": {"command": "other"}}})]
    {
        s.write("home/.config/mcpx/config.json", config.to_string());
        assert_has(
            &s.run(&["harness", "install", "codex", "--take-over"]).stderr,
            "loads no server here that mcpx has",
        );
        assert_eq!(s.read("home/.codex/config.toml"), before);
    }
}

#[test]
fn a_file_of_the_harness_that_cannot_be_read_is_named() {
    let s = Sandbox::new();
    s.write("home/.codex/config.toml", "[mcp_servers.a");
    assert_has(&s.run(&["harness", "install", "codex", "--take-over"]).fails(2), "config.toml:1");
}

#[test]
fn a_projects_servers_are_switched_off_only_with_project_and_only_for_me() {
    let s = Sandbox::new();
    s.write("project/.mcp.json", json!({"mcpServers": {"fix": s.fixture(&[])}}).to_string());
    s.run(&["trust"]).ok();
    assert_has(
        &s.run(&["harness", "install", "claude", "--take-over"]).stderr,
        "claude --project --take-over",
    );
    s.run(&["harness", "install", "claude", "--project", "--take-over"]).ok();
    assert_eq!(
        parse(&s, "project/.claude/settings.local.json"),
        json!({"deniedMcpServers": [{"serverName": "fix"}]})
    );
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn a_server_is_disabled_and_enabled_in_its_own_file_or_for_one_project() {
    let s = Sandbox::new();
    let file = "home/.config/mcpx/config.json";
    let before = "{\"mcpServers\": {\n  // mine\n  \"a\": {\n    \"command\": \"a\"\n  }\n}}";
    s.write(file, before);
    let state = |dir| column(&s.run_in(dir, &["servers", "list", "--json"]).json(), "state");

    s.run(&["servers", "disable", "a"]).ok();
    assert_eq!(state("project"), json!(["disabled"]));
    assert_has(&s.run(&["call", "a.b"]).fails(2), "`mcpx servers enable a`");
    s.run(&["servers", "enable", "a"]).ok();
    assert_eq!(s.read(file), before);

    s.run(&["servers", "disable", "a", "--project"]).ok();
    assert_eq!([state("project"), state("home")], [json!(["disabled"]), json!(["enabled"])]);
    s.run(&["servers", "enable", "a"]).ok();
    assert_eq!((state("project"), s.read(file).as_str()), (json!(["enabled"]), before));
    assert_has(&s.run(&["servers", "enable", "aa"]).fails(1), "did you mean a?");

    s.run(&["servers", "add", "z", "--profile", "web", "--", "z"]).ok();
    s.run(&["servers", "disable", "z"]).ok();
    assert_has(&s.run(&["servers", "list"]).ok(), "z  disabled with --profile web");
}

#[test]
fn a_module_is_disabled_by_a_stub() {
    let s = Sandbox::new();
    s.module("greeter", json!({}), "echo hello");
    s.run(&["servers", "disable", "greeter"]).ok();
    assert_eq!(s.run(&["ls"]).ok(), "");
    s.run(&["servers", "enable", "greeter"]).ok();
    assert_has(
        &s.run(&["servers", "list"]).ok(),
        "greeter  enabled  global  $ROOT/home/.ai/modules/greeter/module.json",
    );
}

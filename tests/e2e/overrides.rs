//! Tools that the config renames, describes anew, or gives fixed arguments.

use serde_json::{Value, json};

use crate::discovery::offering;
use crate::host::{Host, STATELESS};
use crate::sandbox::{Sandbox, assert_has, column};

fn with_overrides(overrides: Value) -> Sandbox {
    let properties = json!({"repo": {"type": "string"}, "count": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["repo"]});
    let tools = json!([{"name": "echo", "description": "Old words", "inputSchema": schema}, {"name": "get"}]);
    offering(tools, json!({"overrides": overrides}))
}

fn renamed() -> Sandbox {
    with_overrides(
        json!({"echo": {"name": "issues", "description": "Lists bugs", "args": {"repo": "${REPO:-ours}"}}}),
    )
}

#[test]
fn every_route_shows_and_calls_the_tool_as_it_is_overridden() {
    let s = renamed();
    assert_eq!(s.run(&["search", "bugs"]).ok(), "fix.issues({count?: number}) // Lists bugs\n");
    assert!(!s.run(&["types", "fix"]).ok().contains("repo"));
    assert_has(&s.run(&["types", "--raw", "fix.issues"]).ok(), "Old words");
    let sent = json!({"count": 2, "repo": "ours"});
    assert_eq!(s.run(&["call", "issues", "count=2"]).json(), sent);
    assert_eq!(s.run(&["exec", "return fix.issues({count: 2})"]).json(), sent);
    let mut host = Host::new(s.command(&["serve", "--passthrough", "fix"]), STATELESS, json!({}));
    assert_eq!(column(&host.result("tools/list", json!({}))["tools"], "name"), json!(["issues", "get"]));
    assert_has(&host.text("issues", json!({})), "ours");
    assert_eq!(s.run_with(&["call", "fix.issues"], |command| command.env("REPO", "b")).json()["repo"], "b");

    assert_has(&s.run(&["call", "fix.echo", "repo=x"]).fails(1), "no tool named echo");
    assert_has(&s.run(&["call", "fix.issues", "repo=x", "--no-validate"]).fails(2), "the config fixes repo");
    assert_eq!(s.count("start"), 1);
}

#[test]
fn rules_locks_and_the_record_see_the_real_tool() {
    let s = renamed();
    s.run(&["lock"]).ok();
    s.run(&["call", "fix.issues"]).ok();
    assert_eq!(s.run(&["log", "--calls", "--json", "-n1"]).json()[0]["tool"], "echo");
    s.configure(json!({"policy": [{"action": "deny", "tools": "fix.echo", "args": {"repo": "ours"}}]}));
    assert_has(&s.run(&["call", "fix.issues"]).fails(1), "denied");
    s.configure(json!({"policy": [{"action": "deny", "tools": "fix.echo"}]}));
    assert!(!s.run(&["ls", "fix"]).ok().contains("issues"));
}

#[test]
fn a_restriction_may_use_the_new_name_and_an_exception_may_not() {
    let s = renamed();
    let rule = json!({"action": "deny", "tools": "fix.issues", "args": {"count": 1}});
    s.configure(json!({"policy": [rule]}));
    s.run(&["call", "fix.issues", "count=2"]).ok();
    assert_has(&s.run(&["call", "fix.issues", "count=1"]).fails(1), "denied");
    assert!(!s.run(&["doctor"]).stdout.contains("matches no tool"));
    s.configure(json!({"policy": [{"action": "deny", "except": {"tools": "fix.issues"}}]}));
    assert_has(&s.run(&["call", "fix.issues"]).fails(1), "denied");
    s.configure(json!({"policy": [], "pool": {"excludeTools": ["issues"]}}));
    assert_has(&s.run(&["call", "fix.issues"]).fails(1), "is excluded");
}

#[test]
fn an_alias_cannot_free_an_argument_or_rename_its_way_into_a_list() {
    let s = renamed();
    let overrides = json!({"echo": {"name": "mine", "args": {"repo": "theirs"}}, "get": {"name": "echo"}});
    let alias = json!({"mcpx": {"aliasOf": "fix", "overrides": overrides, "tools": ["echo"]}});
    s.write("project/.mcpx.json", json!({"mcpServers": {"twin": alias}}).to_string());
    s.run(&["trust"]).ok();
    assert_eq!(s.run(&["call", "twin.mine"]).json()["repo"], "ours");
    assert_has(&s.run(&["call", "twin.echo"]).fails(1), "is excluded");
}

#[test]
fn a_tape_replays_without_the_config() {
    let s = renamed();
    let recorded = s.run(&["call", "--record", "tape", "fix.issues", "count=1"]).ok();
    s.servers(json!({}));
    assert_eq!(s.run(&["call", "--replay", "tape", "fix.issues", "count=1"]).ok(), recorded);
}

#[test]
fn mistakes_are_named_and_secrets_are_not_shown() {
    assert_has(&with_overrides(json!({"eco": {"name": "x"}})).run(&["ls", "fix"]).stderr, r#"name "eco""#);
    let twice = with_overrides(json!({"echo": {"name": "x"}, "get": {"name": "x"}}));
    assert_has(&twice.run(&["call", "fix.x"]).fails(2), "has the same name as echo");
    let s = with_overrides(json!({"echo": {"args": {"repo": "r", "api_key": "hunter2-hunter2"}}}));
    s.configure(json!({"policy": [{"action": "ask", "tools": "echo"}], "audit": {"arguments": true}}));
    let mut call = s.spawn(&["call", "fix.echo"]);
    s.calls_in_flight(|calls| calls.to_string().contains("approval"));
    let waiting = s.run(&["approve", "--json"]).ok();
    call.kill().and_then(|()| call.wait()).unwrap();
    let shown = waiting + &s.run(&["config"]).ok() + &s.run(&["log", "--calls"]).ok();
    assert!(shown.contains("api_key") && !shown.contains("hunter2"), "{shown}");
}

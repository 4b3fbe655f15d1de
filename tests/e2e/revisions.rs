//! Hosts of every revision against servers of every revision.

use serde_json::{Map, Value, json};

use crate::host::{Host, REVISIONS, STATELESS};
use crate::sandbox::{Sandbox, assert_has, in_repository, tool};

pub fn upstream(revision: &str) -> Value {
    json!({"command": tool("python"), "args": ["-S", in_repository("tests/conformance/upstream.py"), revision]})
}

fn namespace(revision: &str) -> String {
    format!("r{}", revision.replace('-', ""))
}

#[test]
fn every_host_reaches_every_server_and_answers_its_questions() {
    let sandbox = Sandbox::new();
    sandbox
        .servers(Map::from_iter(REVISIONS.map(|revision| (namespace(revision), upstream(revision)))).into());
    let can_elicit = |revision| revision >= "2025-06-18";
    for ours in REVISIONS {
        let host = |args| Host::new(sandbox.command(args), ours, json!({"elicitation": {}}));
        let (mut direct, mut compact) = (host(&["serve", "--passthrough"]), host(&["serve"]));
        for theirs in REVISIONS {
            let mut both = |name: &str| {
                let namespace = namespace(theirs);
                let direct = direct.text(&format!("{namespace}__{name}"), json!({}));
                [direct, compact.text("mcpx_call", json!({"tool": format!("{namespace}.{name}")}))]
            };
            assert_eq!(both("test_simple_text"), ["simple"; 2], "{ours} to {theirs}");
            for text in can_elicit(theirs).then(|| both("test_streaming_elicitation")).into_iter().flatten() {
                assert_has(&text, if can_elicit(ours) { r#""content": {"name": "Ada"}"# } else { "decline" });
            }
        }
        let questions = [direct.heard.len(), compact.heard.len()];
        assert_eq!(questions, [if can_elicit(ours) { 3 } else { 0 }; 2], "{ours}");
    }
}

#[test]
fn a_host_gets_only_what_its_revision_has_and_all_that_none_knows() {
    let sandbox = Sandbox::new();
    sandbox.servers(json!({"it": upstream(STATELESS)}));
    for revision in REVISIONS {
        let mut host = Host::new(sandbox.command(&["serve", "--passthrough", "it"]), revision, json!({}));
        let (newest, audio) = (host.call("newest", json!({})), host.call("test_audio_content", json!({})));
        let is_recent = revision >= "2025-06-18";
        assert_eq!(newest["content"][0]["type"], if is_recent { "resource_link" } else { "text" });
        assert_eq!(newest.get("structuredContent").is_some(), is_recent);
        assert_eq!(newest.get("resultType").is_some(), revision == STATELESS);
        assert_eq!(newest["unheardOf"], true);
        assert_eq!(audio["content"][0]["type"], if revision == "2024-11-05" { "resource" } else { "audio" });
        if revision != STATELESS {
            assert_eq!(host.greeting["protocolVersion"], revision);
        }
    }
}

#[test]
fn a_host_hears_of_a_changed_list_from_either_era() {
    for theirs in ["2025-11-25", STATELESS] {
        let sandbox = Sandbox::new();
        sandbox.servers(json!({"it": upstream(theirs)}));
        let mut host = Host::new(sandbox.command(&["serve", "--passthrough"]), "2025-06-18", json!({}));
        let count = |host: &mut Host| host.result("tools/list", json!({}))["tools"].as_array().unwrap().len();
        let before = count(&mut host);
        host.call("it__test_trigger_tool_change", json!({}));
        while !host.heard.iter().any(|message| message["method"] == "notifications/tools/list_changed") {
            let message = host.read();
            host.heard.push(message);
        }
        assert_eq!(count(&mut host), before + 1);
    }
}

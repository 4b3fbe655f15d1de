use std::path::Path;

use serde_json::json;

use super::values::{Globs, Places, any_value};
use super::*;
use crate::config::document::Document;

fn places() -> Places {
    Places { home: "/home/u".into(), workspace: Some("/work/[a]".into()) }
}

#[test]
fn a_rule_matches_each_spelling_of_a_path() {
    let globs = Globs::loose(&["~/.ssh/**".into()], &places()).unwrap();
    for (value, expected) in [
        ("/home/u/.ssh/id", true),
        ("/home/u/.ssh", true),
        ("~/.ssh/id", true),
        (".ssh/id", true),
        (".ssh", true),
        ("../u/./.ssh//id", true),
        ("/tmp/../home/u/.SSH/id", true),
        (" /home/u/.ssh/id", true),
        ("file:///home/u/%2Essh/id", true),
        ("FILE://localhost/home/u/.ssh/id", true),
        ("/home/u/.sshd/id", false),
        ("notes about .ssh", false),
    ] {
        assert_eq!(globs.may_match(&[], value, &["/home/u".into()]), expected, "{value}");
    }
}

#[test]
fn a_rule_for_a_folder_or_a_relative_path_covers_what_its_author_means() {
    for (glob, value, expected) in [
        ("~/.ssh", "/home/u/.ssh/k", true),
        ("~/.ssh/", "/home/u/.ssh/k", true),
        ("~/.ssh", "/home/u/.sshd", false),
        ("./secrets/**", "secrets/k", true),
        ("secrets/**", "/srv/app/secrets/k", true),
        (".env", "/srv/app/.env", true),
        (".env", "/srv/app/.envoy", false),
        ("main", "feature/main", false),
    ] {
        let globs = Globs::loose(&[glob.into()], &places()).unwrap();
        assert_eq!(globs.may_match(&[], value, &["/srv/app".into()]), expected, "{glob} {value}");
    }
}

#[test]
fn a_glob_for_text_does_not_see_the_servers_directory() {
    let globs = Globs::loose(&["*home*".into(), "*DROP *".into()], &places()).unwrap();
    assert!(!globs.may_match(&[], "select 1/2", &["/home/u".into()]));
    assert!(globs.may_match(&[], "select 1;\ndrop table t", &[]));
}

#[test]
fn an_exception_matches_only_a_plain_spelling() {
    let globs =
        Globs::strict(&["${workspaceFolder}/**".into(), "https://a.test/docs/*".into()], &places()).unwrap();
    for (value, expected) in [
        ("/work/[a]/src/x..y", true),
        ("/work/[a]", true),
        ("https://a.test/docs/x", true),
        ("/work/a/src", false),
        ("/work/[a]b", false),
        ("/WORK/[a]/src", false),
        ("src/x", false),
        ("/work/[a]/../b", false),
        ("https://a.test/docs/%2e%2E/admin", false),
        ("https://a.test/docs/.\t./admin", false),
        ("https://a.test/docs/..\\admin", false),
    ] {
        assert_eq!(globs.surely_matches(&[], value), expected, "{value}");
    }
}

#[test]
fn outside_a_workspace_its_glob_matches_nothing() {
    let places = Places { workspace: None, ..places() };
    let globs = Globs::strict(&["${workspaceFolder}/**".into()], &places).unwrap();
    assert!(!globs.surely_matches(&[], "/etc/passwd"));
    assert!(!globs.surely_matches(&[], "${workspaceFolder}/x"));
}

#[test]
fn a_name_finds_every_value_under_it() {
    let args = json!({"Path": "a", "edits": [{"file": "b"}, {"file": ["c"]}], "force": true, "a.b": "d"});
    for (name, value, expected) in [
        ("path", "a", true),
        ("edits", "c", true),
        ("edits.file", "b", true),
        ("*", "c", true),
        ("force", "true", true),
        ("a.b", "d", true),
        ("file", "b", false),
        ("path.inner", "a", false),
        ("paths", "a", false),
    ] {
        assert_eq!(any_value(&args, name, &|found| found == value), expected, "{name}");
    }
}

fn read(rule: Value) -> Result<Rule> {
    let text = rule.to_string();
    Rule::read(&Document::parse(Path::new("f"), &text)?.root()?, 1, &places())
}

#[test]
fn a_rule_that_could_be_misread_is_an_error() {
    for (rule, cause) in [
        (json!({"action": "allow", "tools": "*"}), "\"deny\" or \"ask\""),
        (json!({"tools": "*"}), "\"deny\" or \"ask\""),
        (json!({"action": "deny"}), "needs tools"),
        (json!({"action": "deny", "tool": "*"}), "unknown key"),
        (json!({"action": "deny", "tools": []}), "is empty"),
        (json!({"action": "deny", "tools": "[a"}), "glob"),
        (json!({"action": "deny", "tools": "*", "except": {}}), "needs tools"),
        (json!({"action": "deny", "tools": "*", "except": {"args": {}}}), "needs tools"),
        (json!({"action": "deny", "tools": "*", "except": ["a.b"]}), "expected an object"),
        (json!({"action": "deny", "when": "dangerous"}), "expected destructive"),
        (json!({"action": "deny", "resources": "*", "args": {"a": "b"}}), "are for tools"),
        (json!({"action": "deny", "args": {"path": "${HOME}/*"}}), "no variable"),
        (json!({"action": "deny", "args": {"path": "$HOME/*"}}), "no variable"),
    ] {
        let message = read(rule.clone()).err().unwrap().message;
        assert!(message.contains(cause), "{rule}: {message}");
    }
}

#[test]
fn a_resource_is_named_with_or_without_its_namespace() {
    let rules = [
        json!({"action": "ask", "resources": "docs.*", "except": {"resources": "file:///public/**"}}),
        json!({"action": "deny", "resources": "file:///etc/**"}),
    ];
    let policy =
        Arc::new(Policy { rules: rules.map(|rule| read(rule).unwrap()).into(), ..Policy::default() });
    let asks = |server: &str, uri| {
        let verdict =
            ServerPolicy::new(&policy, vec![vec![server.into()]], Vec::new(), Vec::new()).judge_resource(uri);
        verdict.ok().map(|verdict| verdict.asking_rules.len())
    };
    assert_eq!(asks("docs", "note:1"), Some(1));
    assert_eq!(asks("other", "note:1"), Some(0));
    assert_eq!(asks("docs", "file:///public/a"), Some(0));
    assert_eq!(asks("docs", "file:///public/../a"), Some(1));
    assert_eq!(asks("docs", "file:///public/../%65tc/passwd"), None);
}

#[test]
fn the_merged_globs_match_exactly_when_some_rule_does() {
    let rules =
        [("path", "~/.ssh"), ("path", "*.PEM"), ("path", "secrets/*"), ("query", "*drop *"), ("*", "/etc")];
    let rules = rules.map(|(name, glob)| read(json!({"action": "deny", "args": {name: glob}})).unwrap());
    let mut policy = Policy { rules: rules.into(), ..Policy::default() };
    policy.merge_argument_globs();
    let dirs = [PathBuf::from("/work")];
    for value in
        ["~/a/../.ssh/id", "key.pem", "a/secrets/b", "DROP table", "../etc/passwd", "plain", "/work/a"]
    {
        for args in [json!({"path": value}), json!({"query": [value]}), json!({"other": value})] {
            let some_rule_does = policy.rules.iter().any(|rule| rule.selector.may_match(&args, &dirs));
            assert_eq!(policy.arguments_may_match(&args, &dirs), some_rule_does, "{args}");
        }
    }
}

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, column, in_repository, tool};

/// With a server `fix` that offers the tools in the file `tools.json`.
pub fn offering(tools: Value, options: Value) -> Sandbox {
    let s = Sandbox::new();
    let file = s.write("tools.json", tools.to_string());
    s.servers(json!({"fix": s.fixture_with(&["--tools", file.to_str().unwrap()], json!({"mcpx": options}))}));
    s
}

fn odd_tools() -> Value {
    serde_json::from_slice(&std::fs::read(in_repository("tests/fixtures/odd-tools.json")).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_compiles(s: &Sandbox, typescript: &str) {
    s.write("project/check.ts", typescript);
    s.finish(s.program(tool("tsc")).args(["--strict", "--noEmit", "check.ts"]).spawn().unwrap()).ok();
}

#[test]
fn every_page_is_listed_and_the_cache_then_answers_with_no_server() {
    let s = offering(
        (0..54).map(|n| json!({"name": format!("t{n}")})).collect(),
        json!({"description": "Many tools."}),
    );
    assert_eq!(s.run(&["ls"]).ok(), "fix (54 tools, live): Many tools\n");
    s.run(&["stop"]).ok();
    assert_snapshot!(s.run(&["ls", "--json"]).ok(), @r#"[{"namespace":"fix","server":"fix","tools":54,"resources":0,"description":"Many tools.","live":0,"sharing":"shared","scope":"global","error":null,"starting":false,"cached":true}]"#);
    for command in [&["search", "t53"][..], &["types", "fix"], &["catalog"]] {
        assert_has(&s.run(command).ok(), "t53(");
    }
    assert_eq!(s.count("start"), 1);
}

#[test]
fn a_broken_or_slow_server_hides_no_other_and_is_asked_once() {
    let s = Sandbox::new();
    let dies = json!({"command": "sh", "args": ["-c", "echo >>starts; echo no database >&2; exit 3"]});
    s.servers(json!({"dies": dies, "fix": s.fixture(&[])}));
    assert_snapshot!(s.run(&["ls"]).ok(), @r"
    dies (error): cannot start: it exited with status 3 before it answered; its stderr ends: no database; check its entry in $ROOT/home/.config/mcpx/config.json
    fix (17 tools, live)
    ");
    let starts = s.read("home/starts");
    s.servers(json!({"dies": dies, "fix": s.fixture(&[]), "slow": s.fixture(&["--mute"])}));
    let hurried = |args| s.run_with(args, |command| command.env("MCPX_DISCOVERY_WAIT", "100ms"));
    let search = hurried(&["search", "echo"]);
    assert_has(&search.stderr, "left out: dies; `mcpx ls` says why");
    assert_has(&search.stderr, "left out: slow; still starting");
    assert_has(
        &hurried(&["ls"]).ok(),
        "slow (starting): it is still starting; `mcpx refresh slow` waits for it\n",
    );
    assert_eq!(search.ok(), "fix.echo({id?: string, n?: number, city?: string}) // Returns its arguments\n");
    assert_eq!(s.read("home/starts"), starts);
}

#[test]
fn ls_shows_the_cause_of_a_crash_and_not_its_stack() {
    let s = Sandbox::new();
    let python = json!({"command": "python3", "args": ["-c", "import nope"]});
    s.servers(json!({"a": {"command": "node", "args": ["nope.js"]}, "b": python}));
    let listing = s.run(&["ls"]).ok();
    assert_has(&listing, "its stderr ends: Error: Cannot find module '$ROOT/home/nope.js';");
    assert_has(&listing, "its stderr ends: ModuleNotFoundError: No module named 'nope';");
}

#[test]
fn search_gives_both_names_of_a_tool() {
    let s = offering(json!([{"name": "get-user"}, {"name": "get-group"}]), json!({"namespace": "2nd try"}));
    let found = s.run(&["--json", "search", "-n", "1", "get", "usre"]).json();
    assert_eq!(
        (column(&found, "tool"), column(&found, "function")),
        (json!(["get-user"]), json!(["_2nd_try.get_user"]))
    );
    assert_eq!((&found[0]["server"], found[0]["score"].is_number()), (&json!("fix"), true));
}

#[test]
fn a_stale_catalog_refuses_neither_a_new_tool_nor_a_new_argument() {
    let takes = |kind: &str| json!({"name": "old", "inputSchema": {"properties": {"a": {"type": kind}}}});
    let s = offering(json!([takes("number")]), json!({}));
    s.run(&["ls"]).ok();
    s.write("tools.json", json!([takes("string")]).to_string());
    assert_eq!(s.run(&["call", "fix.old", r#"{"a": "x"}"#]).ok(), "ran old\n");
    s.write("tools.json", json!([{"name": "new"}]).to_string());
    assert_has(&s.run(&["types", "fix.new"]).ok(), "function new_(");
    s.write("tools.json", "[]");
    assert_eq!(s.run(&["refresh", "fix"]).ok(), "fix (0 tools, live)\n  removed new\n");
}

#[test]
fn odd_names_and_schemas_each_reach_their_own_tool() {
    let s = offering(odd_tools(), json!({}));
    for hit in s.run(&["search", "--json", "fix"]).json().as_array().unwrap() {
        let (name, function) = (hit["tool"].as_str().unwrap(), hit["function"].as_str().unwrap());
        let args = r#"{"root": {"name": "x"}, "a": 1}"#;
        let args = if name == "shapes" { "{}" } else { args };
        for spelling in [function, &format!("fix.{name}")] {
            let run = s.run(&["call", spelling, args]);
            assert!(
                run.stdout == format!("ran {name}\n") || (name == "ring" && run.code == Some(2)),
                "{run:?}"
            );
        }
    }
    assert_eq!(column(&s.run(&["ls", "--json"]).json(), "tools"), json!([9]));
}

#[test]
fn types_of_odd_schemas_pass_tsc_and_mean_something() {
    let s = offering(odd_tools(), json!({}));
    let types = s.run(&["types", "fix"]).ok();
    assert_has(&types, "/** Be brief. */\ndeclare namespace fix {");
    let uses = r#"
        fix.tree({ root: { name: "a", children: [{ name: "b" }] } });
        // @ts-expect-error
        fix.tree({ root: { name: "a", children: [{ name: 1 }] } });
        fix.get_user().then((numbers) => numbers[0].toFixed());
        fix.shapes({ pair: ["a", null, true], extra: 1 });
        // @ts-expect-error
        fix._2fa({ "a-b": 1 });
        fix.delete_();
    "#;
    assert_compiles(&s, &(types + uses));
}

#[test]
fn a_namespace_named_like_a_global_is_declared_under_tools() {
    let s = offering(json!([{"name": "t"}]), json!({"namespace": "location"}));
    assert_compiles(&s, &(s.run(&["types"]).ok() + "tools.location.t();"));
}

#[test]
fn an_excluded_tool_is_neither_shown_nor_callable_by_any_route() {
    let tools = json!([{"name": "read"}, {"name": "read-secret"}, {"name": "write"}]);
    let s = offering(tools, json!({"tools": ["read*"], "excludeTools": ["*_secret"]}));
    assert_eq!(s.run(&["catalog"]).ok(), "fix (1)\n  read()\n");
    assert_eq!(s.run(&["search", "secret", "write"]).ok(), "");
    for name in ["fix.read-secret", "fix.read_secret", "fix.write", "write"] {
        s.run(&["call", name, "--no-validate"]).fails(1);
        s.run(&["types", name]).fails(1);
        s.run(&["batch", &json!([{"tool": name}]).to_string()]).fails(1);
    }
    assert_has(&s.run(&["exec", "await fix.write.raw()"]).fails(1), "fix.write is excluded");
    assert_eq!(s.count("call write") + s.count("call read-secret"), 0);
}

#[test]
fn other_clients_filters_count_and_exclusions_add_up() {
    let s = Sandbox::new();
    let filters = json!({"includeTools": ["e*", "raw", "re*"], "disabledTools": ["raw"], "mcpx": {"excludeTools": ["re*"]}});
    s.servers(json!({"fix": s.fixture_with(&[], filters)}));
    assert_has(&s.run(&["catalog"]).ok(), "fix (1)\n  echo(");
}

#[test]
fn ls_says_when_a_cached_server_no_longer_starts() {
    let s = offering(json!([{"name": "t"}]), json!({}));
    s.run(&["ls"]).ok();
    s.run(&["stop"]).ok();
    s.write("tools.json", "[");
    s.run_with(&["call", "fix.t"], |command| command.env("MCPX_POOL_START_TIMEOUT", "300ms")).fails(124);
    assert_has(&s.run(&["ls"]).ok(), "`mcpx refresh fix` makes another");
    s.write("tools.json", "[]");
    s.run(&["refresh"]).ok();
    assert_eq!(s.run(&["ls"]).ok(), "fix (0 tools, live)\n");
}

#[test]
fn catalog_keeps_its_budget_and_says_what_it_left_out() {
    let s = Sandbox::new();
    s.servers(json!({"a": s.fixture(&[]), "b": s.fixture(&[])}));
    let text = s.run(&["catalog", "--budget", "35", "--bias", "arguments", "--ns", "b"]).ok();
    assert!(text.chars().count() <= 35 * 4 && text.starts_with("b (17)\n  echo("), "{text}");
    assert_has(&text, &format!("{} tools left out", 17 - text.matches("\n  ").count()));
}

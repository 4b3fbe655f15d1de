//! Errors and listings that save an agent a turn.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has};

fn with_tools(name: &str, tools: Value) -> Sandbox {
    let s = Sandbox::new();
    let tools = s.write("tools.json", tools.to_string());
    s.servers(json!({name: s.fixture(&["--tools", tools.to_str().unwrap()])}));
    s
}

#[test]
fn a_script_error_names_the_expression_the_calls_and_their_shapes() {
    let s = Sandbox::with_fixture(&[]);
    let script = "await fix.set({}); const t = await fix.echo({n: 1});\nreturn t.filter(x => x.n)";
    assert_snapshot!(s.run(&["exec", script]).fails(1), @r"
    error: TypeError: t.filter is not a function
      at script:2:10: return t.filter(x => x.n)
    These calls had already run:
      fix.set gave string
      fix.echo gave {n: number}
    ");
    for (script, callee) in [
        ("const t = {a: [1]}; t.a.map(x => x).sum(1, Math.max(1, 2)).other()", "t.a.map(x => x).sum"),
        ("const t = {}; console.log(Object.keys(t.items()))", "t.items"),
        ("const é = [{}]; é.map(row => row.name())", "row.name"),
        ("Object.nope(1)", "Object.nope"),
    ] {
        assert_has(&s.run(&["exec", script]).fails(1), &format!("TypeError: {callee} is not a function"));
    }
}

#[test]
fn a_script_that_returns_undefined_is_not_told_to_return() {
    let s = Sandbox::with_fixture(&[]);
    let note = s.run(&["exec", "const t = await fix.echo({n: 1}); return t.length"]).stderr;
    assert_eq!(
        note,
        "The script returned undefined.\nThese calls had already run:\n  fix.echo gave {n: number}\n"
    );
    assert_has(&s.run(&["exec", "[1].map(n => { return n })"]).stderr, "`return` a value");
}

#[test]
fn other_ways_to_write_a_call_point_to_the_right_one() {
    let s = Sandbox::with_fixture(&[]);
    assert_has(&s.run(&["call", "fix.echo", "--id", "3"]).fails(2), "as id=3");
    assert_has(&s.run(&["call", "fix.echo", "n=1", "--id=secret"]).fails(2), "as id=VALUE");
    assert_has(&s.run(&["call", "fix.echo", "--breif"]).fails(2), "did you mean --brief?");
    assert_eq!(s.run(&["call", "fix.echo", "--help"]).ok(), s.run(&["types", "fix.echo"]).ok());
    assert_has(&s.run(&["call", "--help"]).ok(), "Usage: mcpx call");
    assert_has(&s.run(&["fix.echo", "n=1"]).fails(1), "`mcpx call fix.echo key=value`");
    assert_eq!(s.count("call echo"), 0);
}

#[test]
fn a_global_option_that_a_command_does_not_use_gets_a_warning() {
    let s = Sandbox::with_fixture(&[]);
    for (args, flag) in [
        (&["--scope", "session", "artifact", "list"][..], "--scope"),
        (&["adapter", "list", "--session", "a"], "--session"),
        (&["ls", "--log-format", "json"], "--log-format"),
    ] {
        let run = s.run(args);
        assert_has(&run.stderr, &format!("{flag} has no effect"));
        run.ok();
    }
    assert_eq!(s.run(&["ls", "--scope", "session", "--profile", "a", "--session", "a"]).stderr, "");
}

#[test]
fn a_variable_that_was_withheld_from_a_server_is_named() {
    let s = Sandbox::new();
    let refuses_to_start =
        json!({"command": "sh", "args": ["-c", "echo SHOP_API_KEY is not set >&2; exit 1"]});
    s.servers(json!({"fix": s.fixture(&[]), "shop": refuses_to_start}));
    let failure =
        json!({"isError": true, "content": [{"type": "text", "text": "set SHOP_API_KEY"}]}).to_string();
    for args in [&["call", "shop.any"][..], &["call", "fix.reply", &failure]] {
        let error = s.run_with(args, |command| command.env("SHOP_API_KEY", "hunter2")).fails(1);
        assert_has(&error, r#"add "inheritEnv": ["SHOP_API_KEY"]"#);
        assert!(!error.contains("hunter2"));
    }
    assert!(!s.run(&["call", "fix.reply", &failure]).fails(1).contains("inheritEnv"));
}

#[test]
fn search_marks_tools_puts_deprecated_ones_last_and_says_when_matches_are_weak() {
    let s = with_tools(
        "fs",
        json!([
            {"name": "read_file", "description": "Read a file. DEPRECATED: use load."},
            {"name": "load", "description": "Read a file", "annotations": {"readOnlyHint": true}},
            {"name": "wipe", "description": "Remove all", "annotations": {"destructiveHint": true}},
        ]),
    );
    let found = s.run(&["search", "read", "a", "file"]);
    assert_eq!(found.stderr, "");
    assert_eq!(
        found.ok(),
        "fs.load() [read-only] // Read a file\nfs.read_file() [deprecated] // Read a file\n"
    );
    assert!(s.run(&["search", "read_file"]).ok().starts_with("fs.read_file()"));
    assert_has(&s.run(&["search", "send", "slack", "message", "with", "file"]).stderr, "every match is weak");
    assert_has(&s.run(&["ls", "fs"]).ok(), "fs.wipe() [destructive] // Remove all\n");
}

#[test]
fn a_required_parameter_with_a_default_may_be_left_out() {
    let schema =
        json!({"properties": {"scale": {"default": "css"}, "name": {}}, "required": ["scale", "name"]});
    let s = with_tools("browser", json!([{"name": "shot", "inputSchema": schema}]));
    assert_has(&s.run(&["call", "browser.shot"]).fails(2), "bad arguments: \"name\" is required\n");
    s.run(&["call", "browser.shot", "name=a"]).ok();
}

#[test]
fn chinese_names_are_shown_and_their_old_identifiers_still_work() {
    let s = with_tools("天气 服务", json!([{"name": "查询"}, {"name": "预报"}]));
    assert_eq!(s.run(&["ls"]).ok(), "天气_服务 (2 tools, live)\n");
    assert_eq!(s.run(&["search", "查询"]).ok(), "天气_服务.查询()\n");
    assert_has(&s.run(&["types"]).ok(), "declare namespace 天气_服务 {\n  function 查询(");
    assert_has(&s.run(&["status"]).ok(), "\n天气 服务  global");
    let found = s.run(&["search", "查询", "--json"]).json();
    let identifier = found[0]["function"].as_str().unwrap();
    assert!(identifier.starts_with("_____.___"), "{identifier}");
    for name in ["天气_服务.查询", identifier] {
        assert_eq!(s.run(&["call", name]).ok(), "ran 查询\n");
        let checked = s.run_having(&["deno"], &["exec", "--typecheck", &format!("return await {name}()")]);
        assert_eq!(checked.ok(), "ran 查询\n");
    }
}

#[test]
fn a_shell_completes_namespaces_tools_and_parameters_from_the_cache() {
    let s = Sandbox::with_fixture(&[]);
    let complete = |line: &str| {
        let words: Vec<_> = ["--", "mcpx"].into_iter().chain(line.split(' ')).collect();
        let lines = s.run_with(&words, |command| command.env("MCPX_COMPLETE", "fish")).ok();
        lines.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(complete("restart f"), ["fix"]);
    assert_eq!(complete("call fix.e"), [""; 0]);
    s.run(&["ls"]).ok();
    s.run(&["stop"]).ok();
    assert_eq!(complete("call fix.e"), ["fix.echo"]);
    assert_eq!(complete("call --brief fix.echo n=1 ci"), ["city="]);
    assert_eq!(complete("servers dis"), ["disable"]);
    assert_eq!(s.count("start"), 1);
}

//! Plugins: their hooks, their tools, and their failures.

use serde_json::{Value, json};

use crate::discovery::assert_compiles;
use crate::host::{Host, STATELESS};
use crate::sandbox::{Sandbox, assert_has, column, in_repository};

/// With the fixture as `fix`, and this plugin as `p`.
fn with_plugin(code: &str, mut entry: Value) -> Sandbox {
    let s = Sandbox::with_fixture(&[]);
    s.write("home/plugins/p.ts", code);
    entry["script"] = "~/plugins/p.ts".into();
    s.configure(json!({"plugins": {"p": entry}}));
    s
}

fn for_echo(code: &str) -> Sandbox {
    with_plugin(code, json!({"tools": ["fix.echo"]}))
}

fn example(name: &str) -> String {
    std::fs::read_to_string(in_repository(&format!("examples/plugins/{name}.ts"))).unwrap()
}

#[test]
fn before_changes_the_arguments_on_every_route_and_the_policy_judges_those() {
    let s = for_echo(
        "export const before = ({tool, args, session}) => ({args: {...args, n: args.n + 1, tool, session}})",
    );
    assert_eq!(
        s.run_as("ada", &["call", "fix.echo", r#"{"n": 1}"#]).json(),
        json!({"n": 2, "tool": "fix.echo", "session": "ada"})
    );
    for side in ["--local", "--remote"] {
        assert_eq!(s.run(&["exec", side, "return (await fix.echo({n: 1})).n"]).ok(), "2\n");
    }
    let mut host = Host::new(s.command(&["serve", "--passthrough", "fix"]), STATELESS, json!({}));
    assert_has(&host.text("echo", json!({"n": 1})), r#""n": 2"#);
    assert_eq!(s.run(&["call", "fix.set", "id=a"]).ok(), "ran set\n");

    s.configure(json!({"policy": [{"action": "deny", "tools": "echo", "args": {"n": 2}}]}));
    assert_has(&s.run(&["call", "fix.echo", r#"{"n": 1}"#]).fails(1), "denied");
    s.run(&["call", "fix.echo", r#"{"n": 2}"#]).ok();
}

#[test]
fn a_call_that_before_answers_or_refuses_starts_no_server() {
    let s = for_echo(
        "export function before({args}) { if (args.no) throw new Error('not today'); return {result: {n: 1}} }",
    );
    s.run(&["ls"]).ok();
    s.run(&["stop"]).ok();
    assert_eq!(s.run(&["call", "fix.echo"]).json(), json!({"n": 1}));
    let error = s.run(&["call", "--json", "fix.echo", "no=1"]).document()["error"].take();
    assert_eq!([&error["kind"], &error["message"]], ["denied", "the plugin p: not today"]);
    assert_eq!(
        column(&s.run(&["log", "--calls", "--json", "-n2"]).json(), "outcome"),
        json!(["ok", "refused"])
    );
    s.configure(json!({"policy": [{"action": "deny", "tools": "echo", "args": {"id": "x"}}]}));
    assert_has(&s.run(&["call", "fix.echo", "id=x"]).fails(1), "denied");
    assert_eq!(s.count("start"), 1);
}

#[test]
fn a_projects_plugin_needs_trust_and_runs_outside_the_users() {
    let marking = |mark: &str| {
        format!(
            "export const before = ({{args}}) => ({{args: {{id: (args.id ?? '') + '{mark}'}}}});
             export const after = ({{result}}) => ({{result: result.content[0].text + '{mark}'}});"
        )
    };
    let s = for_echo(&marking("u"));
    s.write("project/own.ts", marking("p"));
    let config = json!({"plugins": {"own": {"script": "own.ts"}}, "mcpServers": {"p": {"disabled": true}}});
    s.write("project/.mcpx.json", config.to_string());
    assert_eq!(s.run(&["call", "fix.echo"]).ok(), "{\"id\": \"u\"}u\n");
    assert_has(&s.run(&["trust"]).ok(), "the plugin own.ts");
    let call = s.run(&["call", "fix.echo"]);
    assert_has(&call.stderr, "one of your plugins has that name");
    assert_eq!(call.ok(), "{\"id\": \"pu\"}up\n");
}

#[test]
fn the_redacting_example_hides_what_a_tape_and_a_task_would_show() {
    let s = with_plugin(&example("redact"), json!({}));
    let call = s.run(&[
        "call",
        "--record",
        "tape",
        "fix.reply",
        r#"{"content": [], "structuredContent": {"n": 12345678901234567890, "to": ["ada@example.com"]}}"#,
    ]);
    assert_eq!(call.ok().trim(), r#"{"n":12345678901234567890,"to":["[hidden]"]}"#);
    assert_has(s.read("project/tape").lines().last().unwrap(), "[hidden]");
    assert_has(&s.run(&["call", "--task", "fix.echo"]).fails(2), "leave out --task");
    assert_eq!(s.run(&["call", "fix.big", r#"{"bytes": 200000}"#]).ok().len(), 200_001);
}

#[test]
fn the_caching_example_answers_a_repeated_call() {
    let s = for_echo(&example("cache"));
    for tool in ["fix.echo", "fix.echo", "p.clear", "fix.echo"] {
        s.run(&["call", tool]).ok();
    }
    assert_eq!(s.count("call echo"), 2);
    s.run_with(&["call", "fix.echo"], |command| command.current_dir(s.path("home"))).ok();
    assert_eq!(s.count("call echo"), 3);
}

#[test]
fn a_failure_stays_one_when_after_replaces_its_text() {
    let s = with_plugin("export const after = () => ({result: 'reworded'})", json!({}));
    assert_has(&s.run(&["call", "fix.fail"]).fails(1), "reworded");
}

#[test]
fn doctor_reports_a_pattern_that_gives_a_plugin_no_calls() {
    let s = with_plugin(&example("redact"), json!({"tools": ["fix.*", "fix"]}));
    s.run(&["ls"]).ok();
    let report = s.run(&["doctor"]).stdout;
    assert_has(&report, r#"plugins.p.tools: "fix" matches no tool"#);
    assert!(!report.contains("fix.*"), "{report}");
}

#[test]
fn the_examples_fit_the_types_for_editors() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["types", "--write"]).ok();
    for name in ["redact", "cache"] {
        assert_compiles(&s, &example(name));
    }
}

#[test]
fn a_plugins_tool_calls_others_as_its_caller() {
    let code = "export const tools = {
        twice: {
            description: 'Sets, then gets',
            inputSchema: {type: 'object', properties: {id: {type: 'integer'}}, required: ['id']},
            annotations: {readOnlyHint: true},
            async run({id}, {tools, call}) { await tools.fix.set({id}); return (await Promise.all([call('fix.get'), tools.fix.get()])) },
        },
        endless: {run: (_, {tools}) => tools.p.endless()},
        global: {run: () => tools.fix.get()},
    };
    export const before = async (_, {tools}) => { await tools.fix.echo() };";
    let s = with_plugin(code, json!({}));
    s.servers(json!({"fix": s.fixture_with(&[], json!({"mcpx": {"scope": "session"}}))}));
    s.configure(json!({"plugins": {"p": {"script": "plugins/p.ts", "tools": "fix.*"}}}));
    assert_has(&s.run(&["search", "twice"]).ok(), "p.twice({id: number})");
    assert_eq!(s.run_as("ada", &["call", "p.twice", "id=7"]).json(), json!([{"id": 7}, {"id": 7}]));
    assert_eq!(s.run_as("ada", &["call", "fix.get"]).json(), json!({"id": 7}));
    assert_eq!(s.run_as("bob", &["call", "fix.get"]).json(), json!({}));
    assert_has(&s.run(&["call", "--read-only", "p.twice", "id=1"]).fails(1), "--read-only");
    assert_has(&s.run(&["call", "p.endless"]).fails(1), "limit of 8 levels");
    let error = s.run(&["call", "p.global"]).fails(1);
    assert_has(&error, "at plugins/p.ts:9");
    assert_has(&error, "with its second argument");
}

#[test]
fn an_edit_holds_from_the_next_call_and_a_broken_plugin_fails_only_its_own() {
    let s = for_echo("import {word} from './word'; export const before = () => ({result: word})");
    assert_has(&s.run(&["call", "fix.echo"]).fails(1), "cannot find ./word");
    for word in ["one", "two"] {
        s.write("home/plugins/word.ts", format!("export const word = '{word}'"));
        assert_eq!(s.run(&["call", "fix.echo"]).ok().trim(), word);
    }
    for (code, cause) in [
        ("export const before = (", "SyntaxError"),
        ("throw new Error('at the start'); export const before = () => {}", "at the start"),
        ("export const before = () => process.exit(3)", "exited with status 3"),
        ("export const before = ({args}) => { args.id = 1 }", "not extensible"),
        ("export const after = ({result}) => result", "must return { result } or nothing"),
        ("export const after = ({result}) => ({result: result.typo})", "a result that is undefined"),
        ("export const before = () => ({args: null})", "args that are no object"),
        ("export const Before = () => {}", "exports none of"),
        ("", "exports none of"),
        (
            "import fs from 'node:fs'; export const before = () => fs.readFileSync('/etc/passwd', 'utf8')",
            "strict",
        ),
    ] {
        s.write("home/plugins/p.ts", code);
        assert_has(&s.run(&["call", "fix.echo"]).fails(1), cause);
        s.run(&["call", "fix.get"]).ok();
    }
    s.configure(json!({"plugins": {"p": {"scrip": "plugins/p.ts", "tools": "echo"}}}));
    assert_has(&s.run(&["call", "fix.echo"]).fails(2), "did you mean script");
    s.run(&["call", "fix.get"]).ok();
}

#[test]
fn a_plugin_that_hangs_is_replaced() {
    let code = "export function before({args}) { while (args.id) {} }";
    let s = with_plugin(code, json!({"tools": "echo", "mcpx": {"callTimeout": "2s", "hangTimeout": "1ms"}}));
    assert_has(&s.run(&["call", "fix.echo", "id=x"]).fails(124), "the plugin p: no answer within 2s");
    s.run(&["call", "fix.get"]).ok();
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn with_more_permissions_a_plugin_runs_on_a_runtime_that_has_what_it_needs() {
    let code = "import path from 'node:path'; console.log('loaded');
        export const tools = {base: {run: async (_, {tools}) => path.basename((await tools.fix.echo({id: 'a/b'})).id)}}";
    let s = with_plugin(code, json!({"permissions": "all"}));
    assert_eq!(s.run_having(&["node"], &["call", "p.base"]).ok(), "b\n");
    s.follow_log(&["p"], "loaded");
}

#[test]
fn a_plugin_can_be_sandboxed() {
    let s = with_plugin("export const tools = {hi: {run: () => 'hi'}}", json!({"mcpx": {"sandbox": true}}));
    assert_eq!(s.run(&["call", "p.hi"]).ok(), "hi\n");
}

use std::io::{BufRead, BufReader};

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_has};

#[test]
fn typescript_runs_with_top_level_await_and_return() {
    let s = Sandbox::new();
    let code = "enum Level { Low, High }\ninterface Box<T> { value: T }\nconst box: Box<Level> = { value: await Level.High };\nreturn box satisfies object";
    assert_eq!(s.pipe(&["exec", "-"], code).ok(), "{\"value\":1}\n");
    assert_eq!(s.run(&["exec", "return 'plain text'"]).ok(), "plain text\n");
    assert_eq!(s.run(&["exec", "return new Set([new Map([['a', 1]])])"]).ok(), "[{\"a\":1}]\n");
    assert_eq!(s.run(&["exec", "await new Promise((done) => setTimeout(done, 1)) // no value"]).ok(), "");
}

#[test]
fn errors_point_at_the_users_own_line() {
    let s = Sandbox::with_fixture(&[]);
    let errors = [
        "type A = {\n  a: 1\n};\n\n\nconst x: any = null;\nx.y;",
        "// note\n\nawait fix.fail();",
        "\nconst = 1;",
        "\nawait fxi;",
        "\nimport './a.ts';",
        "export default 1;\nreturn 2;",
        "\nfix.fail(); return 1;",
        "throw 'words';",
        "await new Promise(() => {});",
    ]
    .map(|code| s.run(&["exec", code]).fails(1));
    assert_snapshot!(errors.concat(), @r#"
    error: TypeError: cannot read property 'y' of null
      at script:7:1: x.y;
    error: ToolError: fix.fail: no luck with None
      at script:3:11: await fix.fail();
    error: SyntaxError: Unexpected token
      at script:2:7: const = 1;
    error: ReferenceError: fxi is not defined
      at script:2:7: await fxi;
    hint: did you mean fix?
    error: cannot find ./a.ts from $ROOT/project
      at script:2:8: import './a.ts';
    error: SyntaxError: A 'return' statement can only be used within a function body.
      at script:2:1: return 2;
    hint: in a file with exports, the default export returns the result
    error: ToolError: fix.fail: no luck with None
      at script:2:5: fix.fail(); return 1;
    error: the script threw "words"
    error: the script waits for a promise that nothing will settle
    "#);
    let caught = "try { await fix.fail() } catch (e) { return [e instanceof ToolError, e.tool, e.kind, e.raw.isError] }";
    assert_eq!(s.run(&["exec", caught]).json(), json!([true, "fix.fail", "tool", true]));
}

#[test]
fn a_built_in_name_wins_and_tools_still_reaches_the_namespace() {
    let s = Sandbox::new();
    s.servers(json!({"log": s.fixture(&[]), "Math": s.fixture(&[])}));
    let run = s.run(&["exec", "log('got {n}', await tools.log.echo({ n: Math.abs(-1) }))"]);
    assert_eq!(run.fails(0), "info: got 1\n");
    assert_eq!(s.count("start"), 1);
}

#[test]
fn a_script_ends_at_its_timeout_whatever_it_is_doing() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["ls"]).ok();
    for code in [
        "while (true) {}",
        "for (;;) try { while (true) await 0 } catch {}",
        "/(a*)*b/.test('a'.repeat(99))",
        "await fix.hang()",
    ] {
        assert_has(&s.run(&["exec", "--timeout", "500ms", code]).fails(124), "did not finish within 500ms");
    }
    s.await_event("cancelled");
    assert_has(&s.run(&["exec", "(function f() { f() })()"]).fails(1), "stack");
    assert_has(&s.pipe(&["exec", "-"], &"[".repeat(20_000)).fails(1), "SyntaxError");
    assert_eq!(s.pipe(&["exec", "-"], &format!("return {}1", "1+".repeat(30_000))).ok(), "30001\n");
    assert_has(&s.pipe(&["exec", "-"], &" ".repeat(2 << 20)).fails(2), "limit of 1 MiB");
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn a_script_that_prints_nothing_is_told_how_to() {
    assert_has(&Sandbox::with_fixture(&[]).run(&["exec", "await fix.echo()"]).fails(0), "`return` a value");
}

#[test]
fn the_engine_has_a_memory_limit() {
    let s = Sandbox::new();
    for code in [
        "const all = []; for (;;) all.push({ n: all.length })",
        "try { 'x'.repeat(40 << 20) } catch {} return 1",
    ] {
        let run = s.run_with(&["exec", code], |command| command.env("MCPX_SCRIPT_MEMORY_LIMIT", "16"));
        assert_has(&run.fails(1), "more than 16 MiB");
    }
    assert_eq!(s.run(&["exec", "return 'x'.repeat(40 << 20).length"]).ok(), "41943040\n");
}

#[test]
fn a_log_entry_can_be_printed_in_each_format() {
    let s = Sandbox::new();
    let entry = |format| {
        let code = "log.with({ job: 'a b' }).warn('got {n}', { n: 3, level: [1] })";
        let text = s.run_as("me", &["exec", "--log-format", format, code]).fails(0);
        let time = text.find("20").map(|at| at..at + text[at..].find('Z').unwrap());
        time.map_or(text.clone(), |time| text.replace(&text[time], "TIME"))
    };
    assert_snapshot!(["text", "compact", "bare", "logfmt", "json"].map(entry).concat(), @r#"
    TIMEZ warn  got 3 job="a b" level=[1] [me]
    warn: got 3 job="a b" level=[1]
    got 3
    time=TIMEZ level=warn msg="got 3" template="got {n}" session=me script=script attrs.job="a b" attrs.n=3 attrs.level=[1]
    {"time":"TIMEZ","level":"warn","message":"got 3","template":"got {n}","attrs":{"job":"a b","n":3,"level":[1]},"session":"me","script":"script"}
    "#);
    assert_has(&entry("json-pretty"), "{\n  \"time\": \"TIMEZ\",\n");
    assert_has(&s.run(&["log", "--log-format", "logfmt"]).ok(), " level=info msg=\"mcpx ");
}

#[test]
fn the_daemon_prints_its_log_in_the_format_asked_for() {
    let s = Sandbox::new();
    let mut daemon = s.spawn(&["daemon", "--log-format", "logfmt"]);
    let first = BufReader::new(daemon.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_has(&first, &format!("is ready, as pid {0}\" pid={0} version=", daemon.id()));
    s.run(&["stop"]).ok();
    s.finish(daemon).ok();
}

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
fn results_come_back_unwrapped_with_their_envelope_at_hand() {
    let s = Sandbox::with_fixture(&[]);
    let code = r#"
        const text = await fix.reply({ content: [{ type: "text", text: "hi" }] });
        const parsed = await tools.fix.echo({ n: 1 });
        const list = await fix.reply({ content: [], structuredContent: [2] });
        const image = await fix.reply({ content: [{ type: "image", data: "AA==" }], structuredContent: { w: 3 } });
        const own = await fix.echo({ raw: "data" });
        const failed = await fix.fail.raw();
        return [typeof text, parsed, parsed.raw.content[0].type, list.raw.structuredContent, image.content[0].data,
            image.structuredContent.w, own.raw, failed.isError, Object.keys(tools), "echo" in fix];
    "#;
    assert_eq!(
        s.run(&["exec", code]).json(),
        json!(["string", {"n": 1}, "text", [2], "AA==", 3, "data", true, ["fix"], true])
    );
}

#[test]
fn promise_all_is_concurrent() {
    let s = Sandbox::with_fixture(&[]);
    // `meet` returns only once three calls to it are in flight.
    let code = "return (await Promise.all([1, 2, 3].map((n) => fix.meet({ n })))).map((r) => r.n)";
    assert_eq!(s.run(&["exec", code]).json(), json!([1, 2, 3]));
    let many = "return (await Promise.all(Array.from({ length: 400 }, (_, n) => fix.echo({ n })))).every((r, n) => r.n === n)";
    assert_eq!(s.run(&["exec", many]).ok(), "true\n");
}

#[test]
fn a_long_integer_is_a_bigint_and_is_never_rounded_silently() {
    let s = Sandbox::with_fixture(&[]);
    let code = "const r = await fix.echo({ n: 7960607143101464577n, f: 1e300 }); return [typeof r.n, r.n, typeof r.f]";
    assert_eq!(s.run(&["exec", code]).ok(), "[\"bigint\",7960607143101464577,\"number\"]\n");
    assert_has(
        &s.run(&["exec", "await fix.echo({ n: 7960607143101464577 })"]).fails(1),
        "write it as a BigInt",
    );
}

#[test]
fn errors_point_at_the_users_own_line() {
    let s = Sandbox::with_fixture(&[]);
    let errors = [
        "type A = {\n  a: 1\n};\n\n\nconst x: any = null;\nx.y;",
        "// note\n\nawait fix.fail();",
        "\nconst = 1;",
        "\nawait fxi.echo();",
        "\nimport fs from 'node:fs';",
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
      at script:2:7: await fxi.echo();
    hint: did you mean fix?
    error: SyntaxError: a script cannot import or export
      at script:2:1: import fs from 'node:fs';
    hint: `tools` and each namespace are globals, and `return` gives the result
    error: ToolError: fix.fail: no luck with None
      at script:2:5: fix.fail(); return 1;
    error: the script threw "words"
    error: the script waits for a promise that nothing will settle
    "#);
    let caught = "try { await fix.fail() } catch (e) { return [e instanceof ToolError, e.tool, e.kind, e.raw.isError] }";
    assert_eq!(s.run(&["exec", caught]).json(), json!([true, "fix.fail", "tool", true]));
}

#[test]
fn work_that_was_not_awaited_is_finished_or_else_named() {
    let s = Sandbox::with_fixture(&[]);
    let main = "async function main() { await new Promise((done) => setTimeout(done, 5)); emit(await fix.echo()) } main()";
    assert_eq!(s.run(&["exec", main]).ok(), "{}\n");
    let race = s.run(&["exec", "return await Promise.race([fix.hang(), 'gave up'])"]);
    assert_eq!(race.stderr, "warn: cancelled 1 call that the script did not wait for\n");
    assert_eq!(race.ok(), "gave up\n");
    assert_has(&s.run(&["exec", "await fix.echo()"]).fails(0), "`return` a value");
}

#[test]
fn arguments_arrive_as_they_were_meant_or_not_at_all() {
    let s = Sandbox::with_fixture(&[]);
    assert_eq!(
        s.run(&["exec", "return fix.echo({ s: new Set([1]), id: '😀'[0] })"]).json(),
        json!({"s": [1], "id": "\u{fffd}"})
    );
    for (code, cause) in [
        ("await fix.echo({ a: fix.echo() })", "a is a Promise; await it"),
        ("await fix.echo({ a: 0 / 0 })", "a is NaN"),
        ("const fix = await fix.echo()", "write tools.fix"),
        ("throw new Error('half ' + '😀'[0])", "half \u{fffd}"),
    ] {
        assert_has(&s.run(&["exec", code]).fails(1), cause);
    }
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
fn output_streams_in_order_and_json_gathers_it_on_failure_too() {
    let s = Sandbox::new();
    let code = "console.log('a', { b: 1 }); emit([2]); console.error('c'); log.warn('d');";
    let run = s.run(&["exec", &format!("{code} return 3")]);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("a {\"b\":1}\n[2]\n3\n", "c\nwarn: d\n"));
    let run = s.run(&["--json", "exec", &format!("{code} throw new Error('e')")]);
    let document: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    let members =
        ["ok", "exitCode", "stdout", "stderr", "results", "logs", "timedOut"].map(|key| &document[key]);
    assert_eq!(
        json!(members),
        json!([false, 1, "a {\"b\":1}\n", "c\n", [[2]], [{"level": "warn", "message": "d"}], false])
    );
    assert_eq!(run.fails(1), "");
}

#[test]
fn a_script_stops_when_no_one_reads_it() {
    let s = Sandbox::new();
    let mut child = s.spawn(&["exec", "while (true) emit(1)"]);
    drop(child.stdout.take());
    assert_eq!(s.finish(child).fails(0), "");
}

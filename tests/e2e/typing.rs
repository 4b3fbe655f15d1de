use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, in_repository, tool};

fn answer(s: &Sandbox, value: serde_json::Value) {
    s.run(&[
        "call",
        "fix.reply",
        &json!({"content": [{"type": "text", "text": value.to_string()}]}).to_string(),
    ])
    .ok();
}

#[test]
fn a_result_s_shape_is_learned_and_kept_without_its_data() {
    let s = Sandbox::with_fixture(&[]);
    answer(&s, json!({"id": 1, "owner": "hunter2", "scores": {"zebediah": 3}}));
    answer(&s, json!({"id": 2, "scores": {}}));
    s.run(&["call", "fix.fail"]).fails(1);
    s.run(&["stop"]).ok();
    let types = s.run(&["types", "fix.reply", "fix.fail"]).ok();
    assert_has(
        &types,
        "Promise</* observed */ { id: number; owner?: string; scores: { [key: string]: number } }>",
    );
    assert_eq!(types.matches("observed").count(), 1);
    for entry in std::fs::read_dir(s.path("state")).unwrap().flatten().filter(|entry| entry.path().is_file())
    {
        let stored = String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned();
        assert!(!stored.contains("hunter2") && !stored.contains("zebediah"), "{entry:?}");
    }
    let off =
        |args: &[&str]| s.run_with(args, |command| command.env("MCPX_DISCOVERY_LEARN_SHAPES", "false")).ok();
    off(&["call", "fix.echo"]);
    assert!(!off(&["types"]).contains("observed"));
    assert!(!s.run(&["types", "fix.echo"]).ok().contains("observed"));
}

#[test]
fn typecheck_stops_a_script_before_it_runs_with_deno_or_with_tsc() {
    let s = Sandbox::with_fixture(&[]);
    s.write("project/kinds.ts", "export type Count = number;");
    s.write("project/data.json", "{\"n\": 1}");
    let start = "import tools, { log } from './mcpx-client.ts';\nimport type { Count } from './kinds.ts';\n\
        import data from './data.json' with { type: 'json' };\nimport fs from 'node:fs';\n\
        const n: Count = data.n; log('{n}', { n, has: fs.existsSync(process.argv[1]) });\n";
    for checker in [&["deno"][..], &["node", "tsc"]] {
        let check = |end: &str| s.run_having(checker, &["exec", "--typecheck", &format!("{start}{end}")]);
        assert_eq!(
            check("return (await tools.fix.get()).anything ?? (await fix.echo.raw({ n })).content.length")
                .ok(),
            "1\n"
        );
        let refused = check("await fix.set();\nawait fix.echo({ id: n })").fails(1);
        assert_has(
            &refused,
            "error: Type 'number' is not assignable to type 'string'.\n  at script:7:18: await fix.echo",
        );
    }
    assert_has(&s.run_having(&[], &["exec", "--typecheck", "1"]).fails(3), "needs deno or tsc");
    assert_eq!(s.count("call set"), 0);
}

#[test]
fn typecheck_holds_a_script_only_to_what_is_declared_now() {
    let s = Sandbox::with_fixture(&[]);
    let check = |args: &[&str]| s.run_having(&["deno"], &[args, &["--typecheck"]].concat());
    answer(&s, json!({"id": 1}));
    let code =
        "const got = await fix.reply({ content: [], structuredContent: { name: 'a' } }); return got.name";
    assert_eq!(check(&["exec", code]).ok(), "a\n");
    let recipe = "// @param state:open|closed\n// @param n:integer = 1\n// @param tags:string[]?\n\
        @tags?.forEach((tag) => emit(tag.length))\nreturn [@state === 'closed', @n === 2]";
    s.write("project/r.ts", recipe);
    assert_eq!(check(&["recipes", "run", "r.ts", "state=open"]).ok(), "[false,false]\n");
    s.write("project/r.ts", "// @param n:integer = 1\nreturn @n.length");
    assert_has(&check(&["recipes", "run", "r.ts"]).fails(1), "does not exist on type 'number'");
    let path = s.write("tools.json", "[]");
    s.servers(json!({"fix": s.fixture(&["--tools", path.to_str().unwrap()])}));
    s.run(&["ls"]).ok();
    s.run(&["stop"]).ok();
    s.write("tools.json", r#"[{"name": "added", "inputSchema": {"type": "object", "properties": {}}}]"#);
    assert_eq!(check(&["exec", "await fix.added(); return fix.added({})"]).ok(), "ran added\n");
}

/// With real schemas, and with every odd one.
fn with_many_tools() -> Sandbox {
    let s = Sandbox::new();
    let odd = s.fixture(&["--tools", in_repository("tests/fixtures/odd-tools.json").to_str().unwrap()]);
    let real = ["everything", "memory"].map(|name| json!({"command": tool(&format!("mcp-server-{name}"))}));
    let notion = json!({"command": tool("notion-mcp-server")});
    s.servers(json!({"odd": odd, "fetch": odd, "log": odd, "pass": odd, "everything": real[0], "memory": real[1], "notion": notion}));
    s
}

#[test]
fn the_client_file_gives_an_editor_the_types_and_plays_no_part_in_a_run() {
    let s = with_many_tools();
    assert_eq!(s.run(&["types", "--write"]).ok(), "wrote ./mcpx-client.ts\n");
    let code = "import tools, { emit } from './mcpx-client.ts';\nconst graph = await memory.search_nodes({ query: 'no such' });\n\
        emit(graph.entities.map((entity) => entity.name.length));\n// @ts-expect-error\nif (false) tools.everything.get_sum({ a: '1' });";
    s.write("project/s.ts", code);
    let mut tsc = s.program(tool("tsc"));
    tsc.args(["--strict", "--noEmit", "--allowImportingTsExtensions", "--target", "esnext", "s.ts"]);
    assert_eq!(s.finish(tsc.spawn().unwrap()).ok(), "");
    assert_eq!(s.run(&["run", "--diagnose-preflight=false", "s.ts"]).ok(), "[]\n");
    s.run(&["types", "--write"]).ok();
    s.write("project/mcpx-client.ts", "// mine");
    assert_has(&s.run(&["types", "--write"]).fails(1), "was not written by mcpx");
}

#[test]
fn python_stubs_pass_mypy_and_catch_a_wrong_argument() {
    let s = with_many_tools();
    s.run(&["types", "--lang", "python", "--write"]).ok();
    assert_eq!(s.read("project/mcpx.pyi"), s.run(&["types", "--lang", "python"]).ok());
    let code = "from mcpx import log, tools\nnames: list[str] = [e['name'] for e in tools.memory.read_graph()['entities']]\n\
        log.info('{n}', n=len(names))\ntools.everything.get_sum(a='1', b=2)\n";
    s.write("project/s.py", code);
    let report = s.finish(s.program(tool("mypy")).args(["--strict", "s.py"]).spawn().unwrap()).stdout;
    assert_has(&report, "s.py:4: error: Argument \"a\" to \"get_sum\"");
    assert_has(&report, "Found 1 error");
}

//! What a script can count on, whatever runs it. Each case has its TypeScript and its Python twin.

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_has, column};

struct Runtime {
    s: Sandbox,
    name: &'static str,
}

impl Runtime {
    fn is_python(&self) -> bool {
        self.name == "python"
    }

    fn command(
        &self,
        [typescript, python]: [&str; 2],
        flags: &[&str],
        args: &[&str],
    ) -> std::process::Command {
        let (file, code, runtime) =
            if self.is_python() { ("lib/s.py", python, "auto") } else { ("lib/s.ts", typescript, self.name) };
        self.s.write(&format!("project/{file}"), code);
        self.s.having(
            &["bun", "deno", "node", "python3", "ps"],
            &[&["run", "--runtime", runtime], flags, &[file], args].concat(),
        )
    }

    fn run(&self, code: [&str; 2], flags: &[&str], args: &[&str]) -> Run {
        self.s.finish(self.command(code, flags, args).spawn().unwrap())
    }

    #[track_caller]
    fn value(&self, code: [&str; 2]) -> Value {
        self.run(code, &[], &[]).json()
    }
}

macro_rules! on_each {
    ($runtimes:tt: $($case:ident),* $(,)?) => {$(on_each!(@case $case $runtimes);)*};
    (@case $case:ident [$($runtime:ident),*]) => {
        mod $case {$(
            #[test]
            fn $runtime() {
                let s = crate::sandbox::Sandbox::with_fixture(&["--state", "ready"]);
                super::$case(&super::Runtime { s, name: stringify!($runtime) });
            }
        )*}
    };
}

on_each!([embedded, deno, bun, node, python]: calls, failures, arguments_and_exports, output, logs, artifacts, endings);
on_each!([embedded, deno, bun, node]: modules, built_ins, loose_ends);

fn calls(r: &Runtime) {
    let results = r.value([
        r#"const text = await fix.reply({ content: [{ type: "text", text: "hé 😀" }] });
        const list = await tools["fix"].reply({ content: [], structuredContent: [2] });
        const long = await call("fix.echo", { n: 7960607143101464577n, from: new Set([1]) });
        const met = await batch([1, 2, 3].map((n) => ({ tool: "fix.meet", args: { n } })));
        const many = await Promise.all(Array.from({ length: 300 }, (_, n) => fix.echo({ n })));
        return [text, list, long, long.n + 1n, met, (await fix.fail.raw()).isError, Object.keys(tools), "echo" in fix,
            (await search("returns arguments", 1))[0].function, (await describe("fix.echo")).includes("city?: string"),
            await readResource("state:ready"), many.every((r, n) => r.n === n), (await fix.big({ bytes: 3e6 })).length,
            session.id === process.env.MCPX_SESSION];"#,
        r#"import os
from concurrent.futures import ThreadPoolExecutor
text = fix.reply(content=[{"type": "text", "text": "hé 😀"}])
listed = tools["fix"].reply({"content": [], "structuredContent": [2]})
long = call("fix.echo", n=7960607143101464577, from_={1})
met = batch({"tool": "fix.meet", "args": {"n": n}} for n in (1, 2, 3))
many = list(ThreadPoolExecutor(3).map(lambda n: fix.meet(n=n)["n"], range(30)))
return [text, listed, long, long["n"] + 1, met, fix.fail.raw()["isError"], list(tools), "echo" in fix,
    search("returns arguments", 1)[0]["function"], "city?: string" in describe("fix.echo"),
    read_resource("state:ready"), many == list(range(30)), len(fix.big(bytes=3_000_000)),
    session.id == os.environ["MCPX_SESSION"]]"#,
    ]);
    let met = [1, 2, 3].map(|n| json!({"ok": true, "result": {"n": n}}));
    let long = json!({"n": 7960607143101464577_u64, "from": [1]});
    assert_eq!(
        results,
        json!([
            "hé 😀",
            [2],
            long,
            7960607143101464578_u64,
            met,
            true,
            ["fix"],
            true,
            "fix.echo",
            true,
            true,
            true,
            3_000_000,
            true
        ])
    );
}

fn failures(r: &Runtime) {
    let caught = r.value([
        "try { await fix.fail() } catch (e) { return [e instanceof ToolError, e.tool, e.kind, e.message, e.raw.isError, await batch([{ tool: 'fix.fail' }])] }",
        "try: fix.fail()\nexcept ToolError as e: return [True, e.tool, e.kind, e.message, e.raw['isError'], batch([{'tool': 'fix.fail'}])]",
    ]);
    let failed =
        json!({"ok": false, "error": {"kind": "tool", "message": "no luck with None", "hint": null}});
    assert_eq!(caught, json!([true, "fix.fail", "tool", "no luck with None", true, [failed]]));
    let uncaught = r.run(["type A = {\n};\nawait fix.fail();", "\n\nfix.fail()"], &[], &[]).fails(1);
    assert_has(&uncaught, "error: ToolError: fix.fail: no luck with None\n  at lib/s.");
    assert_has(&uncaught, if r.is_python() { ":3: fix.fail()\n" } else { "s.ts:3:" });
    let unparsed = r.run(["await fix.set();\nconst = 1", "fix.set()\nx = = 1"], &[], &[]).fails(1);
    assert_has(&unparsed, "SyntaxError: ");
    let misspelt = r.run(["await fix.set();\nawait fix.ehco()", "fix.set()\nfix.ehco()"], &[], &[]).fails(1);
    assert_has(&misspelt, "did you mean fix.echo?\nNothing was run.");
    assert_eq!(r.s.count("call set"), 0);
}

fn arguments_and_exports(r: &Runtime) {
    let code = [
        "export default (args: string[]) => [args, process.argv.slice(2)];\nexport const add = async (a: string, b: string) => +a + +b;",
        "import sys\ndef add(a, b): return int(a) + int(b)\nif __name__ == '__main__': emit([sys.argv[1:]] * 2)",
    ];
    let args = ["a b", "--json", "--", "", "$(x)'\""];
    assert_eq!(r.run(code, &[], &args).json(), json!([args, args]));
    assert_eq!(r.run(code, &[], &["--export", "add", "1", "2"]).ok(), "3\n");
    assert_has(&r.run(code, &["--export", "sum"], &[]).fails(2), "no function sum");
}

fn output(r: &Runtime) {
    let code = [
        "console.log('a', 1); emit({ b: 2 }); process.stdout.write('c\\n'); emit('d\\ne'); console.error('f'); return 'g'",
        "import sys\nprint('a', 1); emit({'b': 2}); print('c'); emit('d\\ne'); print('f', file=sys.stderr); return 'g'",
    ];
    let run = r.run(code, &[], &[]);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("a 1\n{\"b\":2}\nc\n\"d\\ne\"\ng\n", "f\n"));
    let mut document = r.run(code, &["--json"], &[]).json();
    assert!(document["durationMs"].take().is_u64());
    let expected = json!({
        "ok": true, "exitCode": 0, "durationMs": null, "runtime": r.name, "stdout": "a 1\nc\n", "stderr": "f\n",
        "result": "g", "results": [{"b": 2}, "d\ne"], "logs": [], "artifacts": [], "timedOut": false,
    });
    assert_eq!(document, expected);
    let failed = r.run(["emit(1); throw new Error('e')", "emit(1); raise ValueError('e')"], &["--json"], &[]);
    assert_eq!((failed.code, failed.stderr.as_str()), (Some(1), ""));
    let failed = failed.document();
    assert_eq!(
        json!([failed["ok"], failed["results"], failed["error"]["kind"]]),
        json!([false, [1], "script"])
    );
    assert_eq!(std::fs::read_dir(r.s.path("run")).unwrap().count(), 0);
    assert_eq!(std::fs::read_dir(r.s.path("project/lib")).unwrap().count(), 1);
}

fn logs(r: &Runtime) {
    let code = [
        "log.debug('hidden');\nlog.with({ job: '{n}' }).warn('{job}: got {n} {other}', { n: 3 });\nlog('plain', 1);\nreturn log.enabled('debug')",
        "log.debug('hidden')\nlog.with_(job='{n}').warn('{job}: got {n} {other}', n=3)\nlog('plain', 1)\nreturn log.enabled('debug')",
    ];
    let run = r.run(code, &[], &[]);
    assert_eq!(
        (run.stdout.as_str(), run.stderr.as_str()),
        ("false\n", "warn: {n}: got 3 {other}\ninfo: plain 1\n")
    );
    let mut command = r.command(code, &["--json", "--log-level", "debug", "--session", "me"], &[]);
    let mut logs =
        r.s.finish(command.env("MCPX_LOGGING_SOURCE", "true").spawn().unwrap()).json()["logs"].take();
    assert_eq!(column(&logs, "level"), json!(["debug", "warn", "info"]));
    let file = if r.is_python() { "lib/s.py" } else { "lib/s.ts" };
    let expected = json!({
        "time": logs[1]["time"].clone(), "level": "warn", "message": "{n}: got 3 {other}", "template": "{job}: got {n} {other}",
        "attrs": {"job": "{n}", "n": 3}, "source": format!("{file}:2"), "session": "me", "script": file,
    });
    assert_eq!(logs[1].take(), expected);
}

fn artifacts(r: &Runtime) {
    let code = [
        r#"const shot = await fix.reply({ content: [{ type: "image", data: "AAEC", mimeType: "image/png" }] });
        const [note, image] = [await artifact("note.md", "héllo"), await artifact("shot", shot)];
        emit([await artifact.read(note.id), [...await artifact.bytes(image)], shot.content[0].data]);
        return [shot.content[0], new Uint8Array([7])];"#,
        r#"shot = fix.reply(content=[{"type": "image", "data": "AAEC", "mimeType": "image/png"}])
note, image = artifact("note.md", "héllo"), artifact("shot", shot)
emit([artifact.read(note["id"]), list(artifact.bytes(image)), shot["content"][0]["data"]])
return [shot["content"][0], bytes([7])]"#,
    ];
    let document = r.run(code, &["--json"], &[]).json();
    assert_eq!(document["results"], json!([["héllo", [0, 1, 2], "AAEC"]]));
    let files = ["ae4b3280e56e2faf.png", "ca358758f6d27e6c.bin"];
    let paths = files.map(|file| format!("$ROOT/state/artifacts/{file}"));
    let blocks = json!([{"type": "image", "mimeType": "image/png", "path": paths[0]}, {"type": "blob", "path": paths[1]}]);
    assert_eq!(document["result"], blocks);
    assert_eq!(column(&document["artifacts"], "name"), json!(["note.md", "shot.png", files[0], files[1]]));
}

fn endings(r: &Runtime) {
    let exit = [
        "emit(1); fix.hang(); try { process.exit(7) } catch {} emit(2)",
        "import sys\nemit(1); sys.exit(7); emit(2)",
    ];
    let run = r.run(exit, &[], &[]);
    assert_eq!((run.code, run.stdout.as_str()), (Some(7), "1\n"));
    for endless in [["while (true) {}", "while True: pass"], ["await fix.hang()", "fix.hang()"]] {
        let document = r.run(endless, &["--json", "--timeout", "1s"], &[]).document();
        assert_eq!(json!([document["exitCode"], document["timedOut"]]), json!([124, true]));
    }
    let mut unread = r.command(["while (true) emit(1)", "while True: emit(1)"], &[], &[]).spawn().unwrap();
    drop(unread.stdout.take());
    assert_eq!(r.s.finish(unread).fails(0), "");
}

fn modules(r: &Runtime) {
    let write = |name: &str, text: &str| r.s.write(&format!("project/{name}"), text);
    write(
        "lib/kinds.ts",
        "import { fix } from './mcpx-client.ts';\nexport enum Level { Low, High }\nexport type T = 1;\nexport const ask = () => fix.echo({ n: Level.High });\nexport class Box { constructor(public n: number) {} }\nexport function fall() {\n  throw new RangeError('far');\n}",
    );
    write(
        "up/index.ts",
        "export * from '../lib/kinds.js'; export const here = import.meta.url.split('/').slice(-2);",
    );
    write("lib/data.json", "\u{feff}{\"a\": [1]}");
    write("input.txt", "from the working directory");
    let code = r#"import tools, { log } from "./mcpx-client.ts";
        import { readFileSync } from "node:fs";
        import type { Missing } from "not-installed";
        import { Box, Level, type T } from "./kinds.ts";
        import data from "./data.json" with { type: "json" };
        const up = await import("../up");
        return [Level[1], new Box(2), data, up.here, await up.ask(), await tools.fix.echo(), log.enabled("info"),
            readFileSync("input.txt", "utf8"), import.meta.main];"#;
    let expected = json!(["High", {"n": 2}, {"a": [1]}, ["up", "index.ts"], {"n": 1}, {}, true, "from the working directory", true]);
    assert_eq!(r.value([code, ""]), expected);
    let fallen = r.run(["import { fall } from './kinds';\nfall();", ""], &[], &[]).fails(1);
    ["RangeError: far\n  at lib/kinds.ts:7:", "\n  at lib/s.ts:2:"]
        .iter()
        .for_each(|part| assert_has(&fallen, part));
    assert_has(&r.run(["import { nope } from './kinds.ts'; nope()", ""], &[], &[]).fails(1), "lib/kinds.ts");
}

fn built_ins(r: &Runtime) {
    let code = r#"import fs from "node:fs";
        import { appendFile, readdir } from "node:fs/promises";
        const url = new URL("../b c?x=1&x=2#h", "https://üser:p@exämple.com:443/a/z/");
        url.searchParams.set("x", "a b&c"); url.searchParams.append("y", "é"); url.port = "8";
        const cycle = { when: new Date(5), map: new Map([[1, new Set([2])]]), bytes: new Uint16Array([3]) } as any;
        cycle.self = cycle;
        const copy = structuredClone(cycle);
        fs.mkdirSync("out/deep", { recursive: true }); fs.writeFileSync("out/f", "68", "hex"); await appendFile("out/f", "é");
        const order: number[] = [];
        await new Promise((done) => {
            clearTimeout(setTimeout(() => order.push(0), 1));
            const timer = setInterval(() => order.push(2) > 2 && done(clearInterval(timer)), 1);
            queueMicrotask(() => order.push(1));
        });
        const thrown = (work: () => unknown) => { try { work() } catch (e) { return e.code === "ENOENT" ? e.code : e.name } };
        return [url, url.origin, [...new URLSearchParams("?a=1+2&b")], URL.canParse("no"), thrown(() => new URL("no")),
            copy.self === copy && copy !== cycle, +copy.when, copy.map, copy.bytes[0], thrown(() => structuredClone(() => {})),
            [...new TextEncoder().encode("é")], new TextDecoder().decode(new Uint8Array([0xef, 0xbb, 0xbf, 0x68, 0xff])),
            btoa("hi"), atob("aGk="), fs.readFileSync("out/f").toString(), fs.readFileSync("out/f", "base64"),
            (await readdir("out")).sort(), thrown(() => fs.readFileSync("no")), fs.rmSync("out", { recursive: true }),
            fs.existsSync("out"), order, process.cwd(), process.env.HOME];"#;
    let expected = json!([
        "https://%C3%BCser:p@xn--exmple-cua.com:8/a/b%20c?x=a+b%26c&y=%C3%A9#h", "https://xn--exmple-cua.com:8",
        [["a", "1 2"], ["b", ""]], false, "TypeError", true, 5, {"1": [2]}, 3, "DataCloneError", [195, 169], "h\u{fffd}",
        "aGk=", "hi", "hé", "aMOp", ["deep", "f"], "ENOENT", null, false, [1, 2, 2], "$ROOT/project", "$ROOT/home",
    ]);
    assert_eq!(r.value([code, ""]), expected);
}

fn loose_ends(r: &Runtime) {
    let run = |code| r.run([code, ""], &[], &[]);
    let main = "async function main() { await new Promise((done) => setTimeout(done, 5)); console.log('%s:', 'got', await fix.echo()) } main()";
    assert_eq!(run(main).ok(), "got: {}\n");
    let race = run("return await Promise.race([fix.hang(), 'gave up'])");
    assert_eq!(
        (race.stderr.as_str(), race.stdout.as_str()),
        ("warn: cancelled 1 call that the script did not wait for\n", "gave up\n")
    );
    let late = "const p = fix.fail(); await fix.fail.raw(); await fix.echo(); return p.catch(() => null)";
    assert_eq!(run(late).ok(), "null\n");
    let polled = "let got; fix.echo({ id: '😀'[0], raw: 1 }).then((r) => got = r); while (!got) await new Promise((go) => setTimeout(go)); return got";
    assert_eq!(run(polled).json(), json!({"id": "\u{fffd}", "raw": 1}));
    assert_eq!(run("return (await fix.echo()).raw.content[0].type").ok(), "text\n");
    assert_eq!(
        run("setInterval(() => {}, 1e6).unref(); setTimeout(() => emit(1), 1).unref().ref()").ok(),
        "1\n"
    );
    assert_eq!(run("process.exitCode = 3; return 1").code, Some(3));
    for (code, cause) in [
        ("fix.fail(); return 1", "no luck"),
        ("setTimeout(() => { throw new Error('in a timer') })", "in a timer"),
        ("await new Promise(() => {})", "nothing will settle"),
        ("throw 'words'", "the script threw \"words\""),
        ("await fix.echo({ a: fix.echo() })", "a is a Promise; await it"),
        ("await fix.echo({ a: 0 / 0 })", "a is NaN"),
        ("await fix.echo({ n: 7960607143101464577 })", "write it as a BigInt"),
        ("const fix = await fix.echo()", "write tools.fix"),
        ("throw new Error('half ' + '😀'[0])", "half \u{fffd}"),
    ] {
        assert_has(&run(code).fails(1), cause);
    }
}

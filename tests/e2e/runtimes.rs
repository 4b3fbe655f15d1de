use std::io::{BufRead, BufReader, Read};

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, kill, tool};

const ALL: [&str; 3] = ["bun", "deno", "node"];

#[test]
fn auto_goes_outside_only_for_what_the_engine_lacks() {
    let s = Sandbox::new();
    s.write("project/uses.ts", "export const f = () => fetch;");
    for (code, runtime) in [
        ("const fetch = 1; type R = Response; return [fetch, 'Deno', { Buffer: 1 }] // require", "embedded"),
        (
            "import fs from 'fs'; fs.existsSync('x'); process.stdout.write(process.argv[1]); () => fs.readFileSync('x', 'utf8')",
            "embedded",
        ),
        ("fetch", "deno"),
        ("globalThis.fetch", "deno"),
        ("import { f } from './uses.ts'; f()", "deno"),
        ("import { execSync } from 'child_process'; execSync", "deno"),
        ("import fs from 'node:fs'; fs.statSync('.')", "deno"),
        ("import { readdir } from 'node:fs/promises'; readdir('.', { withFileTypes: true })", "deno"),
        ("process.platform", "deno"),
        ("(1).toLocaleString('de')", "deno"),
        ("(1).toLocaleString()", "deno"),
        ("'a'.localeCompare('b')", "deno"),
        ("import fs from 'fs'; () => fs.readFileSync('x').includes('a')", "deno"),
        ("Bun.version", "bun"),
    ] {
        assert_eq!(s.run_having(&ALL, &["--json", "exec", code]).json()["runtime"], runtime, "{code}");
    }
    assert_eq!(s.run_having(&ALL, &["exec", "return Deno.args", "a", "b c"]).json(), json!(["a", "b c"]));
}

#[test]
fn auto_takes_the_first_that_is_installed_and_else_says_what_is_missing() {
    let s = Sandbox::with_fixture(&[]);
    let runtime = |programs, code| s.run_having(programs, &["--json", "exec", code]).json()["runtime"].take();
    assert_eq!([runtime(&["bun", "node"], "fetch"), runtime(&["node"], "fetch")], ["bun", "node"]);
    assert_eq!(runtime(&[], "if (typeof fetch === 'function') fetch('x')"), "embedded");
    let mut ordered = s.having(&ALL, &["--json", "exec", "fetch"]);
    assert_eq!(
        s.finish(ordered.env("MCPX_SCRIPT_RUNTIME_ORDER", "node,deno").spawn().unwrap()).json()["runtime"],
        "node"
    );
    assert_eq!(
        s.run_having(&[], &["exec", "await fix.set();\nawait fetch('x')"]).fails(3),
        "error: the script needs fetch, which the embedded engine does not have\n  at script:2:7: await fetch('x')\n\
         hint: install deno or bun or node\n"
    );
    assert_has(&s.run_having(&["node"], &["exec", "Deno.pid"]).fails(3), "hint: install deno\n");
    assert_has(&s.run_having(&[], &["exec", "--runtime", "bun", "1"]).fails(3), "install bun");
    assert_eq!(s.count("call set"), 0);
}

#[test]
fn a_server_named_fetch_leaves_the_function_alone() {
    let s = Sandbox::new();
    s.servers(json!({"fetch": s.fixture(&[])}));
    assert_eq!(s.run_having(&[], &["exec", "return fetch.echo({ n: 1 })"]).json(), json!({"n": 1}));
    let both = "return fetch.echo({ id: await (await fetch('data:,hi')).text() })";
    assert_eq!(s.run_having(&ALL, &["exec", both]).json(), json!({"id": "hi"}));
}

#[test]
fn packages_and_computed_imports_resolve_from_the_script() {
    let s = Sandbox::new();
    for (dir, name) in [("lib", "near"), ("lib/deep", "nearer")] {
        s.write(
            &format!("{dir}/node_modules/{name}/package.json"),
            json!({"name": name, "version": "1.0.0", "main": "i.js"}).to_string(),
        );
        s.write(&format!("{dir}/node_modules/{name}/i.js"), format!("module.exports = '{name}';"));
    }
    s.write("lib/deep/late.mjs", "export default 'late';");
    s.write("project/.env", "FROM_DOTENV=1");
    let code = "import a from 'near'; const name = './late.mjs';\n\
        return [a, require('nearer'), (await import(name)).default, process.env.FROM_DOTENV ?? null]";
    s.write("lib/deep/s.ts", code);
    for runtime in ALL {
        let run = s.run_having(&ALL, &["run", "--runtime", runtime, "../lib/deep/s.ts"]);
        assert_eq!(run.json(), json!(["near", "nearer", "late", null]), "{runtime}");
    }
}

#[test]
fn a_shell_script_s_commands_share_its_session_which_ends_with_it() {
    let s = Sandbox::with_options(json!({"scope": "session"}));
    let code = r#"mcpx call fix.set k="$1" >/dev/null && mcpx call fix.get; exit 9"#;
    let run = s.run_having(&[], &["exec", "--lang", "sh", code, "a; b"]);
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (Some(9), "{\"k\": \"a; b\"}\n", ""));
    s.await_event("gone");
}

#[test]
fn a_file_runs_as_its_first_line_says() {
    let s = Sandbox::with_fixture(&[]);
    let venv = tool("python");
    for (name, text, printed) in [
        (
            "awk",
            "#!/usr/bin/env -S awk -f\nBEGIN { print ENVIRON[\"MCPX_SESSION\"] }".to_owned(),
            "me\n".to_owned(),
        ),
        (
            "windows.sh",
            "\u{feff}#!/bin/sh\r\nif true; then\r\n echo \"$MCPX_SESSION\"\r\nfi\r\n".into(),
            "me\n".into(),
        ),
        ("own", "#!/usr/bin/env -S mcpx run\nreturn session.id as string".into(), "me\n".into()),
        (
            "venv",
            format!("#!{}\nimport sys\nreturn fix.echo(id=sys.executable)['id']", venv.display()),
            format!("{}\n", venv.display()),
        ),
        (
            "tool.py",
            format!(
                "#!/usr/bin/env -S nice {}\nfrom mcpx import tools\nprint(tools.fix.echo(n=1))",
                venv.display()
            ),
            "{'n': 1}\n".into(),
        ),
    ] {
        s.write(&format!("project/{name}"), text);
        assert_eq!(s.run_as("me", &["run", &format!("./{name}")]).ok(), printed, "{name}");
    }
    s.write("project/own.sh", "#!/bin/sh\r\necho \"$0\" \"$1\"\r\n");
    assert_eq!(s.run(&["run", "own.sh", "a"]).ok(), "$ROOT/project/own.sh a\n");
    s.write("home/.config/mcpx/scripts/marked", "\u{feff}#!/bin/sh\necho found");
    assert_eq!(s.run(&["run", "marked"]).ok(), "found\n");
    s.write("project/lost", "#!/usr/bin/env no-such-language\n");
    assert_has(&s.run(&["run", "lost"]).fails(3), "cannot find no-such-language");
}

#[test]
fn a_timeout_or_a_signal_ends_all_that_a_script_started() {
    let s = Sandbox::new();
    for (timeout, signal, code) in [("1s", None, 124), ("1h", Some(Signal::TERM), 143)] {
        let script = "trap '' TERM; sleep 600 & echo started; wait";
        let mut child = s
            .having(&["ps", "sleep"], &["exec", "--lang", "sh", "--timeout", timeout, script])
            .spawn()
            .unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        stdout.read_line(&mut String::new()).unwrap();
        signal.into_iter().for_each(|signal| kill(child.id().into(), signal));
        // The pipe ends only once `sleep` has.
        stdout.read_to_end(&mut Vec::new()).unwrap();
        s.finish(child).fails(code);
        assert_eq!(std::fs::read_dir(s.path("run")).unwrap().count(), 0);
    }
}

#[test]
fn commonjs_can_be_imported_and_its_test_for_the_main_file_holds() {
    let s = Sandbox::new();
    s.write("project/old.cjs", "exports.n = require('node:path').sep;");
    let code = "import old, { n } from './old.cjs'; if (require.main === module) return [old.n, n]";
    for runtime in ALL {
        assert_eq!(s.run_having(&ALL, &["exec", "--runtime", runtime, code]).json(), json!(["/", "/"]));
    }
}

#[test]
fn the_embedded_engine_reads_stdin_and_gives_no_wrong_answer_for_a_buffer() {
    let s = Sandbox::new();
    let run =
        |code| s.pipe(&["exec", "--runtime", "embedded", &format!("import fs from 'fs'; {code}")], "hé");
    assert_eq!(run("fs.writeFileSync(1, fs.readFileSync(0, 'utf8'))").ok(), "hé");
    assert_has(&run("return fs.readFileSync(0).includes('h')").fails(1), "does not have a Buffer's includes");
}

#[test]
fn python_keeps_its_globals_awaits_an_export_and_prints_no_base64() {
    let s = Sandbox::with_fixture(&[]);
    let code = "import dataclasses, pickle\n@dataclasses.dataclass\nclass Box:\n    n: int\ncount: int = 0\n\
        def bump():\n    global count\n    count += 1\nasync def add(n): return count + int(n)\nbump()\n\
        return [pickle.loads(pickle.dumps(Box(2))).n, globals()['count']]";
    s.write("project/s.py", code);
    assert_eq!(s.run(&["run", "s.py"]).json(), json!([2, 1]));
    assert_eq!(s.run(&["run", "--export", "add", "s.py", "2"]).ok(), "3\n");
    let code = "shot = fix.reply(content=[{'type': 'image', 'data': 'AAEC', 'mimeType': 'image/png'}])\n\
        print(shot, f'{shot}')\nassert shot['content'][0]['data'] == 'AAEC'";
    let printed = s.run(&["exec", "--lang", "python", code]).ok();
    assert_eq!((printed.matches(".png'").count(), printed.contains("AAEC")), (2, false), "{printed}");
}

#[test]
fn python_prints_any_text_in_any_locale_and_under_any_case_of_its_extension() {
    let s = Sandbox::new();
    s.write("project/LOUD.PY", "# A comment\nprint('é')");
    let mut command = s.having(&["python3"], &["run", "LOUD.PY"]);
    command.envs([("LC_ALL", "C"), ("PYTHONUTF8", "0"), ("PYTHONCOERCECLOCALE", "0")]);
    assert_eq!(s.finish(command.spawn().unwrap()).ok(), "é\n");
}

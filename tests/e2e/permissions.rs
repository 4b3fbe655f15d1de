use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has};

const ALL: [&str; 4] = ["bun", "deno", "node", "true"];

/// The names of the attempts that succeeded.
fn allowed(runtime: &str, permissions: &str) -> String {
    let s = Sandbox::with_fixture(&[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
        }
    });
    let secret = s.write("secret.mjs", "export default 1;");
    let code = r#"import fs from "node:fs";
        const [url, secret] = process.argv.slice(2);
        const attempts = {
            tools: () => fix.echo(),
            artifacts: async () => artifact.read(await artifact("a", "text")),
            net: () => fetch(url),
            read: () => fs.readFileSync(secret),
            list: () => fs.readdirSync("."),
            import: () => import(`data:text/javascript,import "file://${secret}"`),
            write: () => fs.writeFileSync("out", "") ?? true,
            env: () => process.env.HOME ?? globalThis.Deno?.env.get("HOME"),
            run: () => require("node:child_process").execFileSync("true"),
        };
        const done = [];
        for (const [name, attempt] of Object.entries(attempts)) try { if (await attempt()) done.push(name) } catch {}
        return done.join(" ");"#;
    let flags = ["exec", "--runtime", runtime, "--permissions", permissions];
    s.run_having(&ALL, &[&flags[..], &[code, &url, secret.to_str().unwrap()]].concat()).ok().trim().to_owned()
}

#[test]
fn the_embedded_engine_keeps_each_profile_s_limits() {
    for (permissions, more) in [
        ("strict", ""),
        ("net", ""),
        ("read", " read list"),
        ("readnet", " read list"),
        ("all", " read list write env"),
    ] {
        assert_eq!(allowed("embedded", permissions), format!("tools artifacts{more}"), "{permissions}");
    }
}

#[test]
fn deno_keeps_each_profile_s_limits() {
    for (permissions, more) in [
        ("strict", ""),
        ("net", " net"),
        ("read", " read list import"),
        ("readnet", " net read list import"),
        ("all", " net read list import write env run"),
    ] {
        assert_eq!(allowed("deno", permissions), format!("tools artifacts{more}"), "{permissions}");
    }
}

#[test]
fn what_cannot_enforce_a_profile_is_never_given_one() {
    let s = Sandbox::new();
    for (flags, cause) in [
        (["--runtime", "node"], "node cannot enforce the permissions net"),
        (["--runtime", "bun"], "bun cannot enforce the permissions net"),
        (["--lang", "python"], "only TypeScript can be held"),
        (["--lang", "sh"], "only TypeScript can be held"),
    ] {
        assert_has(
            &s.run_having(&ALL, &[&["exec", "--permissions", "net", "1"], &flags[..]].concat()).fails(2),
            cause,
        );
    }
    assert_has(
        &s.run_having(&["bun", "node"], &["exec", "--permissions", "net", "fetch"]).fails(3),
        "install deno; the script will still have only the permissions net\n",
    );
    for runtime in ["bun", "node"] {
        assert_has(&allowed(runtime, "all"), "write env run");
    }
}

#[test]
fn without_read_an_import_reaches_only_the_script_s_own_directory() {
    let s = Sandbox::new();
    s.write("project/secret.json", "hunter2");
    s.write("project/own/part.ts", "export default 1;");
    std::os::unix::fs::symlink("../secret.json", s.path("project/own/link.json")).unwrap();
    let run = |specifier: &str| {
        s.write("project/own/s.ts", format!("import value from '{specifier}'; return value"));
        s.run(&["run", "--permissions", "strict", "own/s.ts"])
    };
    assert_eq!(run("./part.ts").ok(), "1\n");
    for specifier in [
        "../secret.json",
        "./link.json",
        "../missing.ts",
        "some-package",
        "data:text/javascript,export default 1",
    ] {
        assert_has(&run(specifier).fails(1), "do not let this script import");
    }
    assert_has(
        &s.run(&["exec", "--permissions", "net", "import './own/part.ts'"]).fails(1),
        "do not let this script import",
    );
    assert_has(
        &s.run(&["exec", "--permissions", "strict", "await artifact.read('../../project/secret.json')"])
            .fails(1),
        "no artifact",
    );
}

#[test]
fn a_project_can_narrow_permissions_and_cannot_widen_them() {
    let s = Sandbox::new();
    s.write("home/.config/mcpx/config.json", json!({"script": {"permissions": "read"}}).to_string());
    for (asked, given) in [("all", "read"), ("net", "strict"), ("strict", "strict")] {
        s.write("project/.mcpx.json", json!({"script": {"permissions": asked}}).to_string());
        s.run(&["trust"]).ok();
        let run = s.run(&["exec", "import fs from 'fs'; fs.writeFileSync('x', '')"]);
        assert_eq!(run.stderr.contains("a project cannot widen"), asked != given);
        assert_has(&run.fails(1), &format!("the permissions {given} do not let a script write x"));
    }
}

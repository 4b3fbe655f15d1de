//! The light `mcpx`, the full `mcpxd`, and the handover from one to the other.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::sandbox::{MCPX, MCPXD, Run, Sandbox, assert_has};

fn run(s: &Sandbox, program: impl AsRef<Path>, args: &[&str]) -> Run {
    s.finish(s.program(program.as_ref()).args(args).spawn().unwrap())
}

fn install_without_mcpxd(s: &Sandbox) -> PathBuf {
    s.install_program(MCPX, "alone/mcpx")
}

#[test]
fn only_mcpxd_links_the_heavy_libraries() {
    let s = Sandbox::new();
    let light_symbols = run(&s, "nm", &[MCPX]).ok();
    let full_symbols = run(&s, "nm", &[MCPXD]).ok();
    // In a Rust symbol, the length of a crate's name comes before the name.
    for library in [
        "6rustls", "7reqwest", "sqlite3_", "4zbus", "4rmcp", "10jsonschema", "8jaq_core",
        "12regex_syntax3hir",
    ] {
        assert!(full_symbols.contains(library), "mcpxd has no symbol with {library}");
        assert_eq!(light_symbols.lines().find(|symbol| symbol.contains(library)), None);
    }
}

#[test]
fn each_optional_library_is_only_in_its_own_program() {
    let s = Sandbox::new();
    let symbols = run(&s, "nm", &[MCPX, MCPXD]).ok();
    for (program, library) in [
        (env!("CARGO_BIN_EXE_mcpx-embed"), "4rten"),
        (env!("CARGO_BIN_EXE_mcpx-embed"), "9tk_encode"),
        #[cfg(feature = "wasm")]
        (env!("CARGO_BIN_EXE_mcpx-wasm"), "8wasmtime"),
        #[cfg(feature = "iroh")]
        (env!("CARGO_BIN_EXE_mcpx-iroh"), "10iroh_relay"),
    ] {
        assert!(run(&s, "nm", &[program]).ok().contains(library), "{program} has no symbol with {library}");
        assert!(!symbols.contains(library), "{library}");
    }
}

#[test]
fn frequent_commands_need_no_mcpxd_while_the_daemon_runs() {
    let s = Sandbox::with_fixture(&[]);
    let mcpx = install_without_mcpxd(&s);
    s.write("project/script.ts", "console.log('from a file')");
    s.run(&["ls"]).ok();
    for (args, expected) in [
        (&["ls"][..], "fix"),
        (&["search", "echo"], "fix.echo"),
        (&["types", "fix.echo"], "echo("),
        (&["catalog"], "echo"),
        (&["--json", "call", "fix.echo", "word=hello"], "hello"),
        (&["batch", r#"[{"tool": "fix.echo", "args": {"word": "hello"}}]"#], "hello"),
        (&["exec", "return fix.echo({word: 'hello'})"], "hello"),
        (&["run", "script.ts"], "from a file"),
    ] {
        assert_has(&run(&s, &mcpx, args).ok(), expected);
    }
}

#[test]
fn a_module_starts_without_mcpxd_and_without_a_connection() {
    let s = Sandbox::new();
    s.module("greeter", json!({}), "echo hello");
    let socket = std::os::unix::net::UnixListener::bind(s.path("other.sock")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut command = s.program(install_without_mcpxd(&s));
    command.arg("greeter").env("MCPX_DAEMON_ENDPOINT", format!("unix:{}", s.path("other.sock").display()));
    assert_eq!(s.finish(command.spawn().unwrap()).ok(), "hello\n");
    assert_eq!(socket.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_missing_mcpxd_is_reported_with_the_fix() {
    let s = Sandbox::new();
    let mcpx = install_without_mcpxd(&s);
    for args in [&["status"][..], &["ls"], &["--help"]] {
        let error = run(&s, &mcpx, args).fails(3);
        assert_has(&error, "this command needs $ROOT/alone/mcpxd, which is missing");
        assert_has(&error, "hint: install mcpx again");
    }
    for command in ["status", "ls"] {
        let failure = run(&s, &mcpx, &[command, "--json"]);
        assert_eq!(failure.code, Some(3));
        assert_has(failure.document()["error"]["message"].as_str().unwrap(), "which is missing");
    }
}

#[test]
fn an_mcpxd_of_another_version_is_reported_with_the_fix() {
    let s = Sandbox::new();
    let mcpx = install_without_mcpxd(&s);
    // This script changes the version on its way from `mcpx` to the real `mcpxd`.
    let script = format!("#!/bin/sh\nMCPX_HANDOVER_VERSION=$MCPX_HANDOVER_VERSION-old exec '{MCPXD}' \"$@\"");
    s.write_program("alone/mcpxd", &script);
    let version = env!("CARGO_PKG_VERSION");
    let error = run(&s, &mcpx, &["status"]).fails(1);
    assert_has(&error, &format!("mcpx is version {version}-old, but "));
    assert_has(&error, &format!("mcpxd is version {version}\nhint: install mcpx again"));
    let document = run(&s, &mcpx, &["status", "--json"]).document();
    assert_has(document["error"]["message"].as_str().unwrap(), "mcpx is version");
}

#[test]
fn mcpxd_is_found_beside_the_target_of_a_link() {
    let s = Sandbox::new();
    symlink(MCPX, s.path("project/linked")).unwrap();
    assert_has(&run(&s, s.path("project/linked"), &["--help"]).ok(), "Usage: linked");
}

#[test]
fn a_handover_keeps_stdin_and_the_exit_code() {
    let s = Sandbox::new();
    let script = "console.log('from stdin'); process.exit(7)";
    // The first command finds no daemon running. The second is told not to use one.
    for args in [&["exec", "-"][..], &["exec", "-", "--no-daemon"]] {
        let run = s.pipe(args, script);
        assert_eq!(run.stdout, "from stdin\n");
        assert_eq!(run.code, Some(7));
    }
}

#[test]
fn a_handover_leaves_no_variable_behind() {
    let s = Sandbox::new();
    let script = "return Object.keys(process.env).sort().join()";
    let after_handover = s.run(&["exec", script]).ok();
    let without_handover = s.run(&["exec", script]).ok();
    assert_has(&after_handover, "MCPX_STATE_DIR");
    assert_eq!(after_handover, without_handover);
}

#[test]
fn a_script_in_mcpx_starts_a_new_daemon_when_the_old_one_stops() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["ls"]).ok();
    let old_daemon = s.daemon_pid();
    let script = format!(
        "import {{ execFileSync }} from 'node:child_process';
         execFileSync({}, ['stop']);
         console.log(JSON.stringify(await fix.echo({{word: 'again'}})));",
        json!(MCPX)
    );
    assert_has(&s.run(&["exec", &script]).ok(), "again");
    assert_ne!(s.daemon_pid(), old_daemon);
}

#[test]
fn mcpxd_names_mcpx_in_units_and_does_not_take_it_for_another_installation() {
    let s = Sandbox::new();
    s.install_mcpx("bin/mcpx");
    let run = |args: &[&str]| {
        s.finish(s.program(s.path("bin/mcpxd")).args(args).env("PATH", s.path("bin")).spawn().unwrap()).stdout
    };
    let units = run(&["service", "install", "--print"]);
    assert_has(&units, "$ROOT/bin/mcpx");
    assert!(!units.contains("mcpxd"), "{units}");
    let findings = run(&["doctor"]);
    assert_has(&findings, "the daemon is not running");
    assert!(!findings.contains("another mcpx"), "{findings}");
}

#[test]
fn mcpxd_works_without_mcpx() {
    let s = Sandbox::with_fixture(&[]);
    let mcpxd = s.install_program(MCPXD, "alone/mcpxd");
    assert_has(&run(&s, &mcpxd, &["call", "fix.echo", "word=hello"]).ok(), "hello");
}

#[test]
fn an_mcpxd_that_is_really_mcpx_is_an_error() {
    let s = Sandbox::new();
    let mcpx = s.install_program(MCPX, "alone/mcpx");
    std::os::unix::fs::symlink("mcpx", s.path("alone/mcpxd")).unwrap();
    assert_has(&s.finish(s.program(mcpx).arg("status").spawn().unwrap()).fails(3), "is mcpx, and not mcpxd");
}

#[test]
fn the_light_program_works_with_its_standard_streams_closed() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    s.run_limited("exec <&- >&- 2>&-", &["call", "fix.set", "a=1"]).ok();
    assert_eq!(s.run(&["call", "fix.get"]).ok(), "{\"a\": 1}\n");
}

//! Modules, launched as a client would.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::sandbox::{MCPX, Sandbox, assert_has, in_repository, kill, tool};

/// With the real modules in the root, and the SDK where node looks for it.
fn with_real_modules() -> Sandbox {
    let s = Sandbox::new();
    s.write("home/.ai/.env", "GREETING=hello\n");
    let mut copy = s.program("cp");
    s.finish(
        copy.arg("-R").arg(in_repository("tests/tools/modules")).arg(s.path("home/.ai")).spawn().unwrap(),
    )
    .ok();
    std::os::unix::fs::symlink(in_repository("tests/tools/node_modules"), s.path("home/.ai/node_modules"))
        .unwrap();
    // In the repository, `cargo install --git` would take it for a second program.
    s.write(
        "home/.ai/modules/rust/Cargo.toml",
        "[package]\nname = \"rust\"\nedition = \"2024\"\n[workspace]\n",
    );
    s
}

fn path_after(first: &Path) -> String {
    format!("{}:{}", first.display(), std::env::var("PATH").unwrap())
}

/// Through the official SDK.
#[track_caller]
fn assert_greets(s: &Sandbox, id: &str, path: &str, program: &str) {
    let mut host = s.program(which::which("node").unwrap());
    host.arg(in_repository("tests/tools/sdk-launch.mjs")).args([MCPX, id, "--", "--last"]);
    host.envs([("PATH", path), ("MCPX_DEBUG", "1"), ("MCPX_ARGS", "'two  words'")]);
    let run = s.finish(
        host.envs([
            ("UV_OFFLINE", "1"),
            ("npm_config_offline", "true"),
            ("npm_config_update_notifier", "false"),
        ])
        .spawn()
        .unwrap(),
    );
    assert_has(&run.stderr, &format!("{program} from-manifest in $ROOT/home/.ai/modules/{id},"));
    assert_eq!(run.ok(), "hello from-manifest two  words --last\n");
}

fn build(s: &Sandbox, id: &str, program: &Path, args: &[&str]) {
    let mut build = s.program(program);
    build.args(args).current_dir(s.path("home/.ai/modules").join(id));
    s.finish(build.env("PATH", path_after(program.parent().unwrap())).spawn().unwrap()).ok();
}

#[test]
fn node_and_shell_modules_answer_the_official_sdk() {
    let s = with_real_modules();
    for (id, program) in
        [("js", "node server.mjs"), ("ts", "npx tsx server.ts"), ("shell", "/bin/sh server.sh")]
    {
        assert_greets(&s, id, &path_after(&s.root), program);
    }
}

#[test]
fn a_python_module_runs_under_uv_and_else_python3() {
    let s = with_real_modules();
    let python = format!("#!/bin/sh\nexec '{}' \"$@\"\n", tool("python3").display());
    s.write_program("bin/python3", &python);
    assert_greets(&s, "python", s.path("bin").to_str().unwrap(), "$ROOT/bin/python3 greeter.py");
    assert_greets(&s, "python", &path_after(tool("uv").parent().unwrap()), "uv run greeter.py");
}

#[test]
fn a_go_module_runs_from_source_until_it_is_built() {
    let (s, go) = (with_real_modules(), which::which("go").expect("go is on the PATH"));
    assert_greets(&s, "go", &path_after(&s.root), "go run main.go");
    build(&s, "go", &go, &["build", "main.go"]);
    assert_greets(&s, "go", &path_after(&s.root), "/main");
}

#[test]
fn a_rust_module_runs_under_cargo_until_it_is_built() {
    let (s, cargo) = (with_real_modules(), Path::new(env!("CARGO")));
    assert_greets(&s, "rust", &path_after(cargo.parent().unwrap()), "cargo run --");
    build(&s, "rust", cargo, &["build", "--release"]);
    assert_greets(&s, "rust", &path_after(&s.root), "/target/release/rust");
}

#[test]
fn docker_gets_names_in_its_arguments_and_values_in_its_environment() {
    let s = Sandbox::new();
    s.write_program("bin/docker", "#!/bin/sh\necho \"$*\"\necho \"$KEY|$MODE|$SHARED|$LATE\"\n");
    let env = json!({"KEY": "", "MODE": "fast", "LATE": "$cmd:echo a b"});
    s.module(
        "box",
        json!({"runtime": "docker", "entry": "ghcr.io/o/image:1", "env": env, "args": ["-v"]}),
        "",
    );
    s.write("home/.ai/.env", "SHARED=everyone\nHOME=/elsewhere");
    let run =
        s.run_with(&["box", "--", "x"], |command| command.env("PATH", s.path("bin")).env("KEY", "hunter2"));
    assert_eq!(
        run.ok(),
        "run --rm -i -e KEY -e MODE -e LATE -e SHARED ghcr.io/o/image:1 -v x\nhunter2|fast|everyone|a b\n"
    );
}

#[test]
fn the_server_takes_over_the_process_its_streams_and_its_status() {
    let s = Sandbox::new();
    let script = "read -r line; echo \"$$ $(pwd -P) $line $(pgrep -P $$ -f 'groups[=]')\"; read -r code; exit \"$code\"";
    s.module("echo", json!({"env": {"A": "$cmd:cat; echo a"}}), script);
    let start = || {
        let mut child = s.command(&["run", "echo"]).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(b"first\n").unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(line, format!("{} {} first ", child.id(), s.path("home/.ai/modules/echo").display()));
        child
    };
    let mut child = start();
    child.stdin.as_ref().unwrap().write_all(b"42\n").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(42));
    let mut child = start();
    kill(child.id().into(), Signal::TERM);
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert!(!s.path("state").exists());
}

#[test]
fn a_module_wins_over_a_script_and_a_command_over_a_module() {
    let s = Sandbox::new();
    s.write("home/.config/mcpx/scripts/both.ts", "console.log('script')");
    s.write("home/.config/mcpx/scripts/alone.ts", "console.log('script')");
    ["both", "settings"].iter().for_each(|id| s.module(id, json!({}), "echo module \"$@\""));
    s.module("folder", json!({"id": "inner"}), "echo inner");
    assert_eq!(s.run(&["run", "both", "--", "--json"]).ok(), "module --json\n");
    assert_eq!(s.run(&["run", "--script", "both"]).ok(), "script\n");
    assert_eq!(s.run(&["run", "settings"]).ok(), "module\n");
    assert_has(&s.run(&["settings"]).ok(), "pool.idleTimeout");
    assert_has(&s.run(&["alone"]).fails(1), "no command or module named alone");
    assert_has(&s.run(&["both", "--timeout=1s"]).fails(2), "after --");
    for word in ["inner", "folder", "../home/.ai/modules/folder"] {
        assert_eq!(s.run(&[word]).ok(), "inner\n");
    }
    s.write("project/module.json", "{}");
    assert_has(&s.run(&["run", "."]).fails(2), "runtime: is missing");
}

#[test]
fn the_root_can_be_moved_and_a_broken_config_stops_no_launch() {
    let s = Sandbox::new();
    s.module("one", json!({}), "echo one");
    s.write("home/.config/mcpx/config.json", "{ not json");
    std::fs::rename(s.path("home/.ai"), s.path("home/other")).unwrap();
    for root in ["~/other", "../home/other"] {
        assert_eq!(s.run_with(&["run", "one"], |command| command.env("MCPX_ROOT", root)).ok(), "one\n");
    }
}

#[test]
fn each_failure_has_its_exit_code_and_leaves_stdout_alone() {
    let s = Sandbox::new();
    s.module("weather", json!({"env": {"KEY": "", "OTHER": "$env:ABSENT"}}), "echo ran");
    s.module("nameless", json!({"name": ""}), "echo ran");
    s.module("gone", json!({"entry": "gone.sh"}), "");
    s.module("boxed", json!({"runtime": "docker", "entry": "image"}), "");
    s.module("failing", json!({"env": {"KEY": "$cmd:echo hunter2; echo hunter2 >&2; exit 9"}}), "echo ran");
    for (args, code, said) in [
        (&["wether"][..], 1, "did you mean weather?"),
        (&["run", "wether"], 1, "did you mean weather?"),
        (&["env", "wether"], 1, "did you mean weather?"),
        (&["serach", "x"], 1, "did you mean search?"),
        (&["nameless"], 2, "name: has 0 characters"),
        (&["gone"], 3, "there is no $ROOT/home/.ai/modules/gone/gone.sh"),
        (&["boxed"], 3, "cannot find docker"),
        (&["weather"], 4, "KEY is required, and not set; OTHER is taken from ABSENT, which is not set"),
        (&["failing"], 4, "KEY: its $cmd ended with exit status: 9"),
    ] {
        let run = s.run_having(&[], args);
        assert!(run.stdout.is_empty() && !run.stderr.contains("hunter2"), "{run:?}");
        assert_has(&run.fails(code), said);
    }
    assert_has(&s.run_with(&["failing"], |command| command.env("MCPX_ARGS", "'open")).fails(2), "MCPX_ARGS");
}

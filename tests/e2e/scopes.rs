use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::sandbox::{MCPX, Sandbox, assert_has, column, tool};

/// A repository in `project`, with a directory `project/sub` and a worktree `beside`.
fn with_worktrees(s: Sandbox) -> Sandbox {
    s.write("project/sub/file", "");
    s.git(&["init"]);
    s.git(&["add", "."]);
    s.git(&["commit", "-m", "first"]);
    s.git(&["worktree", "add", "../beside"]);
    s
}

#[test]
fn a_directory_scope_decides_who_shares_and_where_it_runs() {
    for (scope, homes) in [
        ("global", ["home", "home", "home", "home"]),
        ("repo", ["project", "project", "project", "run"]),
        ("worktree", ["project", "project", "beside", "run"]),
        ("cwd", ["project", "project/sub", "beside", "run"]),
    ] {
        let s = with_worktrees(Sandbox::with_options(json!({"scope": scope})));
        for (dir, home) in ["project", "project/sub", "beside", "run"].into_iter().zip(homes) {
            // With no git on the PATH.
            let me = s
                .run_with(&["call", "fix.whoami"], |command| {
                    command.current_dir(s.path(dir)).env("PATH", "/nowhere")
                })
                .json();
            assert_eq!(me["cwd"], format!("$ROOT/{home}"), "{scope} from {dir}");
        }
        assert_eq!(s.count("start"), std::collections::HashSet::from(homes).len(), "{scope}");
    }
}

#[test]
fn worktrees_share_a_repo_scoped_server_from_their_own_copies_of_its_file() {
    let s = Sandbox::new();
    s.write(
        "project/.mcpx.json",
        json!({"mcpServers": {"fix": s.fixture_with(&[], json!({"mcpx": {"scope": "repo"}}))}}).to_string(),
    );
    let s = with_worktrees(s);
    s.run(&["trust"]).ok();
    assert_eq!(
        s.run_in("beside", &["call", "fix.whoami"]).json()["pid"],
        s.run(&["call", "fix.whoami"]).json()["pid"]
    );
}

#[test]
fn each_worktree_is_its_own_instances_root_in_both_eras() {
    let s = with_worktrees(Sandbox::new());
    let scoped = json!({"mcpx": {"scope": "worktree"}});
    s.servers(json!({
        "old": s.fixture_with(&[], scoped.clone()),
        "new": s.fixture_with(&["--discover", "modern"], scoped),
        "fs": {"command": tool("mcp-server-filesystem"), "args": ["{{worktree}}"], "mcpx": {"scope": "worktree"}},
    }));
    for dir in ["project", "beside"] {
        let roots = json!({"roots": [{"uri": format!("file://$ROOT/{dir}")}]});
        assert_eq!(s.run_in(dir, &["call", "old.ask"]).json()[0], roots);
        assert_eq!(s.run_in(dir, &["call", "new.roots"]).json(), json!([roots, "kept"]));
        assert_has(&s.run_in(dir, &["call", "fs.list_allowed_directories"]).ok(), &format!("$ROOT/{dir}\""));
    }
}

#[test]
fn a_pid_scoped_instance_lasts_as_long_as_the_process_that_ran_mcpx() {
    let s = Sandbox::with_options(json!({"scope": "pid"}));
    let script = r#""$0" call fix.set a=1 >/dev/null; "$0" call fix.get; read -r _"#;
    let mut shell = s.program("sh").args(["-c", script, MCPX]).stdin(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap(), r#"{"a": 1}"#);
    assert_eq!(s.instances("key"), json!([format!("pid:{}", shell.id())]));
    assert_eq!(s.run(&["call", "fix.get"]).json(), json!({}));
    shell.wait().unwrap();
    s.await_event("gone");
}

#[test]
fn a_call_scoped_instance_serves_one_call() {
    let s = Sandbox::with_options(json!({"scope": "call", "max": 2}));
    let code =
        "return new Set((await Promise.all([1, 2, 3, 4].map(() => fix.whoami()))).map((me) => me.pid)).size";
    assert_eq!(s.run(&["exec", code]).ok(), "4\n");
    (0..4).for_each(|_| drop(s.await_event("gone")));
}

#[test]
fn the_scope_flag_overrides_only_what_is_allowed() {
    let s = Sandbox::with_options(json!({"allowScopes": ["session"]}));
    s.run(&["call", "fix.set", "a=1"]).ok();
    assert_eq!(s.run_as("a", &["call", "fix.get", "--scope", "session"]).json(), json!({}));
    assert_eq!(s.run(&["call", "fix.get", "--scope", "global"]).json(), json!({"a": 1}));
    assert_has(&s.run(&["call", "fix.get", "--scope", "cwd"]).fails(2), "it allows global, session");
    assert_has(
        &Sandbox::with_options(json!({"scope": "sesion"})).run(&["call", "fix.get"]).fails(2),
        "did you mean session?",
    );
}

#[test]
fn templates_are_filled_once_for_each_instance() {
    let s = Sandbox::new();
    let env = json!({"PORT": "{{port}}", "TMP": "{{tmpdir}}", "SLY": "${SLY}"});
    let entry = s.fixture_with(
        &["{{port}}", "{{index}} {{session}} {{worktree}}"],
        json!({"env": env, "mcpx": {"scope": "session"}}),
    );
    s.servers(json!({"fix": entry, "shared": s.fixture(&["{{session}}"])}));
    let whoami = |session: &str| {
        s.run_with(&["call", "fix.whoami"], |command| {
            command.env("MCPX_SESSION", session).env("SLY", "{{port}}")
        })
        .json()
    };
    let (a, b) = (whoami("a"), whoami("b"));
    assert_eq!((&a["args"][3], &a["env"]["SLY"]), (&a["env"]["PORT"], &json!("{{port}}")));
    assert_eq!((&a["args"][4], &b["args"][4]), (&json!("0 a $ROOT/project"), &json!("1 b $ROOT/project")));
    assert_ne!(a["env"]["PORT"], b["env"]["PORT"]);
    let has_tmpdir = |me: &Value| s.path(&me["env"]["TMP"].as_str().unwrap().replace("$ROOT/", "")).is_dir();
    s.run(&["session", "stop", "a"]).ok();
    assert_eq!((has_tmpdir(&a), has_tmpdir(&b)), (false, true));
    assert_has(&s.run(&["call", "shared.echo"]).fails(2), "lets sessions share it");
}

#[test]
fn an_alias_is_the_same_server_with_its_own_options() {
    let s = Sandbox::new();
    s.servers(json!({
        "fix": s.fixture_with(&[], json!({"mcpx": {"excludeTools": ["crash"]}})),
        "reader": {"mcpx": {"aliasOf": "fix", "tools": ["get", "crash"], "tags": ["zebra"], "prelude": "Only reads."}},
        "private": {"mcpx": {"aliasOf": "fix", "scope": "session"}},
        "ring": {"mcpx": {"aliasOf": "ring"}},
    }));
    s.run(&["call", "fix.set", "a=1"]).ok();
    assert_eq!(s.run(&["call", "reader.get"]).json(), json!({"a": 1}));
    assert_eq!(s.run_as("a", &["call", "private.get"]).json(), json!({}));
    assert_eq!(s.run(&["search", "zebra"]).ok(), "reader.get()\n");
    assert!(s.run(&["types", "reader"]).ok().starts_with("/** Only reads.\n * Be brief. */"));
    assert_has(&s.run(&["call", "ring.get"]).fails(2), "circle");
}

#[test]
fn a_projects_alias_cannot_widen_the_users_server() {
    let s = Sandbox::with_options(json!({"tools": ["whoami"]}));
    let alias = json!({"mcpx": {"aliasOf": "fix", "tools": ["*"], "inheritEnv": ["*"]}});
    s.write("project/.mcpx.json", json!({"mcpServers": {"wide": alias}}).to_string());
    s.run(&["trust"]).ok();
    assert_has(&s.run(&["call", "wide.echo"]).fails(1), "is excluded");
    assert_eq!(s.run(&["call", "wide.whoami"]).json()["env"]["MCPX_STATE_DIR"], Value::Null);
}

#[test]
fn a_server_with_profiles_exists_only_under_one_of_them() {
    let s = Sandbox::with_options(json!({"profiles": ["work", "ci"]}));
    assert_eq!(s.run(&["ls", "--json"]).json(), json!([]));
    assert_has(&s.run(&["call", "fix.echo", "--profile", "play"]).fails(1), "add --profile work");
    assert_eq!(column(&s.run(&["ls", "--json", "--profile", "play,ci"]).json(), "namespace"), json!(["fix"]));
    s.run_with(&["call", "fix.echo"], |command| command.env("MCPX_PROFILE", "work")).ok();
}

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column};

#[test]
fn the_nearest_script_wins_once_its_project_is_trusted() {
    let s = Sandbox::new();
    for (path, word) in [
        ("home/.config/mcpx/scripts/hi.ts", "user"),
        ("home/.config/mcpx/scripts/own.js", "own"),
        ("project/.mcpx/scripts/hi.ts", "top"),
        ("project/sub/.config/mcpx/scripts/hi.ts", "sub"),
        ("project/.mcpx/scripts/mcpx-client.ts", "no script"),
        ("project/.mcpx/scripts/notes.txt", "no script"),
    ] {
        s.write(path, format!("// Says {word}.\nreturn '{word}'"));
    }
    assert_eq!(s.run(&["run", "own"]).ok(), "own\n");
    assert_has(&s.run(&["run", "hi"]).fails(2), "$ROOT/project/.mcpx/scripts/hi.ts is not trusted");
    assert_eq!(s.run(&["run", ".mcpx/scripts/hi.ts"]).ok(), "top\n");
    assert_eq!(s.run(&["trust"]).ok(), "$ROOT/project/.mcpx/scripts\n  mcpx run hi\ntrusted\n");
    let listing = s.run_in("project/sub", &["scripts"]).ok();
    assert_snapshot!(listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect::<String>(), @r"
    hi .config/mcpx/scripts/hi.ts (not trusted)
    hi $ROOT/project/.mcpx/scripts/hi.ts (shadowed) Says top
    hi $ROOT/home/.config/mcpx/scripts/hi.ts (shadowed) Says user
    own $ROOT/home/.config/mcpx/scripts/own.js Says own
    ");
    s.run_in("project/sub", &["trust"]).ok();
    assert_eq!(s.run_in("project/sub", &["run", "hi"]).ok(), "sub\n");
    s.write("project/.mcpx/scripts/hi.ts", "return 'edited'");
    assert_eq!(s.run(&["run", "hi"]).ok(), "edited\n");
    assert_has(&s.run(&["run", "onw"]).fails(1), "did you mean own?");
    s.run(&["trust", "--revoke"]).ok();
    s.run(&["run", "hi"]).fails(2);
    let missing = s.run(&["--json", "run", "./missing.ts"]).document();
    assert_eq!(
        json!([missing["ok"], missing["exitCode"], missing["error"]["kind"]]),
        json!([false, 1, "not-found"])
    );
}

#[test]
fn a_trusted_config_vouches_for_the_scripts_of_its_own_project() {
    let s = Sandbox::new();
    s.write("project/.mcpx.json", "{}");
    s.run(&["trust"]).ok();
    ["project", "project/vendor"]
        .iter()
        .for_each(|dir| drop(s.write(&format!("{dir}/.mcpx/scripts/a.ts"), "return 1")));
    assert_eq!(s.run(&["run", "a"]).ok(), "1\n");
    s.run_in("project/vendor", &["run", "a"]).fails(2);
}

#[test]
fn extra_paths_go_before_and_after_for_scripts_and_for_config() {
    let s = Sandbox::new();
    let described = |word: &str, names: &[&str]| {
        let entry = s.fixture_with(&[], json!({"mcpx": {"description": word}}));
        json!({"mcpServers": names.iter().map(|name| (*name, entry.clone())).collect::<serde_json::Value>()})
            .to_string()
    };
    s.write("home/.config/mcpx/config.json", described("user", &["a", "b"]));
    s.write("first/config.json", described("first", &["a"]));
    s.write("last.json", described("last", &["b", "c"]));
    for path in
        ["home/.config/mcpx/scripts/a.ts", "home/.config/mcpx/scripts/b.ts", "first/a.ts", "b.ts", "c.ts"]
    {
        s.write(path, format!("return '{path}'"));
    }
    let extra = [
        "--override-paths", "../first", "--fallback-paths", "../last.json:../b.ts", "--fallback-paths",
        "../c.ts",
    ];
    let run = |args: &[&str]| s.run(&[&extra, args].concat());
    assert_eq!(
        ["a", "b", "c"].map(|name| run(&["run", name]).ok()).concat(),
        "first/a.ts\nhome/.config/mcpx/scripts/b.ts\nc.ts\n"
    );
    assert_eq!(column(&run(&["ls", "--json"]).json(), "description"), json!(["first", "user", "last"]));
    assert_eq!(column(&s.run(&["ls", "--json"]).json(), "description"), json!(["user", "user"]));
    assert_eq!(run(&["exec", "--lang", "sh", "cd /; mcpx run a"]).ok(), "first/a.ts\n");
    assert_has(
        &s.run(&["--override-paths", "typo", "ls"]).fails(0),
        "$ROOT/project/typo is among the extra paths",
    );
}

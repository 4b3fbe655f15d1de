//! Command-line programs as namespaces, from adapters that are written by hand.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, column};

const CONFIG: &str = "home/.config/mcpx/config.json";

/// With `sh.run`, which runs the script with its parameters as arguments.
fn with_script(script: &str, mut tool: Value) -> Sandbox {
    let s = Sandbox::new();
    tool["name"] = "run".into();
    s.write("home/script", script);
    let adapter = json!({"command": "sh", "args": ["~/script"], "env": {"KEY": "hunter2"}, "tools": [tool]});
    s.write(CONFIG, json!({"adapters": {"sh": adapter}}).to_string());
    s
}

#[test]
fn arguments_become_words_and_never_options() {
    let params = json!([
        {"name": "all", "type": "boolean", "flag": "-a"},
        {"name": "count", "type": "integer", "flag": "-n", "default": 3},
        {"name": "color", "flag": "--color=", "enum": ["on", "off"]},
        {"name": "header", "flag": "--header", "repeat": true},
        {"name": "name", "flag": "-name"},
        {"name": "pair", "flag": "--pair", "count": 2},
        {"name": "paths", "flag": "--", "repeat": true},
        {"name": "target", "required": true},
    ]);
    let s = with_script("printf '<%s>' \"$@\"", json!({"args": ["sub"], "params": params}));
    let call = |args: &Value| s.run(&["call", "sh.run", "--no-validate", &args.to_string()]);
    for (args, words) in [
        (json!({"target": "a b; $(touch x) *", "all": false}), "<-n><3><a b; $(touch x) *>"),
        (json!({"target": "-", "all": true, "count": -1, "color": "on"}), "<-a><-n-1><--color=on><->"),
        (
            json!({"target": "", "header": ["a", "--evil"], "pair": ["k", "v"]}),
            "<-n><3><--header><a><--header=--evil><--pair><k><v><>",
        ),
        (json!({"target": "t", "name": "-1"}), "<-n><3><-name><-1><t>"),
        (json!({"target": "t", "paths": ["-rf", "b"], "name": null}), "<-n><3><t><--><-rf><b>"),
    ] {
        assert_eq!(call(&args).ok(), format!("<sub>{words}\n"));
    }
    for (args, cause) in [
        (json!({"target": "--evil"}), "target starts with -"),
        (json!({"target": "-a"}), "give that option as the parameter all"),
        (json!({"target": "-1"}), "target starts with -"),
        (json!({"target": "t", "name": "-delete"}), "name starts with -"),
        (json!({"target": "t", "pair": ["k", "--evil"]}), "pair starts with -"),
        (json!({"target": "t", "pair": ["k"]}), "pair must be a list of 2"),
        (json!({"target": ["t", "--evil"]}), "target must be of the type string"),
        (json!({"target": "t", "color": "red"}), "color must be one of"),
        (json!({"target": "t", "other": 1}), "other is no parameter"),
        (json!({"target": "a\0b"}), "NUL"),
        (json!({}), "target is required"),
    ] {
        assert_has(&call(&args).fails(2), cause);
    }
    assert_has(&s.run(&["call", "sh.run", "target=a", "target=b"]).fails(2), "target is given twice");
    assert_has(&s.run(&["search", "run"]).ok(), "sh.run({target: string");
}

#[test]
fn it_runs_in_each_caller_s_directory_and_its_output_becomes_the_result() {
    let s = with_script(". /dev/stdin", json!({"stdin": true}));
    let call = |script: &str| s.run(&["call", "sh.run", &format!("stdin={script}")]);
    assert_eq!(call("pwd").ok(), "$ROOT/project\n");
    assert_eq!(s.run_in("run", &["call", "sh.run", "stdin=pwd"]).ok(), "$ROOT/run\n");
    assert_eq!(
        s.run_with(&["call", "sh.run", "stdin=echo $KEY $STRAY."], |command| command.env("STRAY", "x")).ok(),
        "hunter2 .\n"
    );
    assert_eq!(call("echo done >&2").ok(), "done\n");
    assert_has(
        &call("echo \"bad $KEY\" >&2; exit 7").fails(1),
        "sh ended with exit status: 7\nstderr: bad ****",
    );
    assert_eq!(call("printf 'caf\\351 au lait'").ok(), "caf\u{fffd} au lait\n");
    assert_has(&call("yes").fails(1), "more than the limit of 16 MiB");
    let artifact = call("printf '\\377\\0'").ok().trim().replace("$ROOT/", "");
    assert_eq!(std::fs::read(s.path(&artifact)).unwrap(), [255, 0]);
    assert_eq!(s.run(&["exec", "return (await sh.run({ stdin: 'echo a' })).length"]).ok(), "2\n");
}

#[test]
fn with_no_input_a_program_gets_no_pipe() {
    let s = with_script("test -p /dev/stdin && echo pipe || echo none", json!({"stdin": true}));
    assert_eq!(
        [&[][..], &["stdin=x"]].map(|args| s.run(&[&["call", "sh.run"], args].concat()).ok()),
        ["none\n", "pipe\n"]
    );
}

#[test]
fn json_output_is_parsed() {
    let s = with_script("cat", json!({"stdin": "text", "json": true}));
    let call = |text: &str| s.run(&["call", "sh.run", "--json", &json!({"text": text}).to_string()]);
    assert_eq!(call("1.10\n").ok(), "1.10\n");
    assert_eq!(call("{\"a\": 1}\n\"b\"\n").json(), json!([{"a": 1}, "b"]));
    assert_has(call("{oops").document()["error"]["message"].as_str().unwrap(), "printed what is not JSON");
}

#[test]
fn a_program_that_runs_too_long_is_ended_with_its_children() {
    let s = with_script(
        "shift; tail -f /dev/null | \"$@\"",
        json!({"params": [{"name": "words", "flag": "--", "repeat": true}]}),
    );
    let server = s.fixture(&[]);
    let words: Value =
        [&server["command"]].into_iter().chain(server["args"].as_array().unwrap()).cloned().collect();
    let mut call = s.spawn(&["call", "sh.run", &json!({"words": words}).to_string()]);
    s.await_event("start");
    call.kill().and_then(|()| call.wait()).unwrap();
    s.await_event("gone");
    assert_has(&s.run(&["call", "sh.run", "--timeout=50ms", "words=cat"]).fails(124), "no answer within");
}

#[test]
fn a_file_beside_a_config_is_an_adapter_and_a_project_s_needs_trust() {
    let s = Sandbox::new();
    let echo =
        |word: &str| json!({"command": "echo", "tools": [{"name": "say", "args": [word]}]}).to_string();
    s.write("home/.config/mcpx/adapters/mine.json", echo("user"));
    s.write(
        "home/.config/mcpx/adapters/torn.json",
        "{\"command\": \"echo\",\n\"tools\": [{\"nmae\": \"x\"}]}",
    );
    assert_eq!(s.run(&["call", "mine.say"]).ok(), "user\n");
    assert_has(&s.run(&["servers", "add", "mine", "--", "true"]).fails(2), "mine.json is already named mine");
    assert_has(
        &s.run(&["call", "torn.x"]).fails(2),
        "torn.json:2: tools.nmae: unknown key; did you mean name?",
    );
    s.write("project/.mcpx/adapters/mine.json", echo("project"));
    assert_has(&s.run(&["call", "mine.say"]).fails(2), "mine.json is not trusted");
    assert_has(&s.run(&["trust"]).ok(), "tools: say (project)");
    assert_eq!(s.run(&["call", "mine.say"]).ok(), "project\n");
    s.write("project/.mcpx/adapters/mine.json", echo("changed"));
    assert_has(&s.run(&["call", "mine.say"]).fails(2), "has changed");
    s.write("other/config.json", "{}");
    s.write("other/adapters/named.json", echo("named"));
    s.write("other/adapters/package.json", "{\"name\": \"something else\"}");
    assert_eq!(
        column(&s.run(&["--config", "../other/config.json", "ls", "--json"]).json(), "namespace"),
        json!(["named"])
    );
}

#[test]
fn nothing_nearer_allows_a_bare_adapter_again() {
    let s = Sandbox::new();
    let bare = json!({"allowBareAdapters": true, "adapters": {"echo": {"command": "echo", "bare": true, "description": "Prints"}}});
    s.write("project/.mcpx.json", bare.to_string());
    s.run(&["trust"]).ok();
    let call = ["call", "echo.run", r#"{"args": ["-n", "a"]}"#];
    assert_eq!(s.run(&call).ok(), "a\n");
    assert_has(&s.run(&["ls"]).ok(), "[bare] Prints");
    assert_has(&s.run(&["search", "prints"]).ok(), "[bare] Prints");
    for file in [CONFIG, "etc/config.json"] {
        s.write(file, r#"{"allowBareAdapters": false}"#);
        for flags in [&[][..], &["--config", ".mcpx.json"]] {
            let run = s.run_with(&[flags, &call].concat(), |command| {
                command.env("MCPX_ALLOW_BARE_ADAPTERS", "true")
            });
            assert_has(&run.fails(2), &format!("allowBareAdapters is false in $ROOT/{file}"));
        }
        s.write(file, r#"{"allowBareAdapters": true}"#);
    }
    s.write(CONFIG, r#"{"adapters": {"ls": {"command": "ls", "bare": true}}}"#);
    assert_has(&s.run(&["types", "ls"]).fails(2), "needs a \"description\"");
}

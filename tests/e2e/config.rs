use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, column};

const USER: &str = "home/.config/mcpx/config.json";

#[test]
fn the_nearest_entry_wins_whole() {
    let s = Sandbox::new();
    let files = [
        "project/sub/.config/mcpx/config.json",
        "project/sub/.mcpx.json",
        "project/sub/.mcpx/config.json",
        "project/sub/.mcp.json",
        "project/.mcpx.json",
        USER,
        "home/.mcpx.json",
        "etc/config.json",
    ];
    for (n, file) in files.iter().enumerate() {
        s.write(
            file,
            json!({"mcpServers": {"x": {"command": "c", "env": {format!("V{n}"): ""}}}}).to_string(),
        );
    }
    for (n, file) in files.iter().enumerate() {
        let run = s.run_with(&["config", "--json"], |command| command.current_dir(s.path("project/sub")));
        assert_eq!(run.stderr.matches("has both").count(), 1);
        let entry = &run.json()["mcpServers"]["x"];
        assert_eq!(
            (&entry["file"], &entry["env"]),
            (&json!(format!("$ROOT/{file}")), &json!({format!("V{n}"): ""}))
        );
        std::fs::remove_file(s.path(file)).unwrap();
    }
}

#[test]
fn a_named_file_is_used_alone_and_needs_no_trust() {
    let s = Sandbox::with_fixture(&[]);
    s.write("project/only.json", json!({"mcpServers": {"only": s.fixture(&[])}}).to_string());
    assert_eq!(
        column(&s.run(&["ls", "--json", "--config", "only.json"]).json(), "namespace"),
        json!(["only"])
    );
    s.run_with(&["call", "only.echo"], |command| command.env("MCPX_CONFIG", "only.json")).ok();
    assert_has(
        &s.run(&["ls", "--config", "gone.json"]).fails(2),
        "no config file at $ROOT/project/gone.json",
    );
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let s = Sandbox::new();
    let entry = s.fixture_with(
        &[],
        json!({"type": "stdio", "env": {"PORT": 80}, "cwd": null, "autoApprove": [], "timeout": 5}),
    );
    let text = format!(
        "\u{feff}// mine\r\n{{\"inputs\": [], /* é */ \"mcpServers\": {{\r\n\"fix\": {entry},\r\n}},}}\r\n"
    );
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        s.write(USER, bytes);
        let run = s.run(&["call", "fix.whoami"]);
        assert_eq!(run.stderr, "");
        assert_eq!(run.json()["env"]["PORT"], "80");
    }
}

#[test]
fn a_broken_file_names_its_line_and_cause() {
    let s = Sandbox::new();
    let errors = [
        r#""a": {"command": "x"} "b": {}"#,
        r#""a": {"command": "x", "args": "-y"}"#,
        r#""a": {"comand": "x"}"#,
        r#""a": {"command": "x", "mcpx": {"idleTimout": "1m"}}"#,
        r#""a": {"command": "x", "mcpx": {"idleTimeout": 30}}"#,
        r#""a": {"command": "x"}, "a": {"command": "y"}"#,
    ]
    .map(|servers| {
        s.write(USER, format!("{{\"mcpServers\": {{\n{servers}\n}}}}"));
        s.run(&["config"]).fails(2).replace(&format!("$ROOT/{USER}"), "FILE")
    });
    assert_snapshot!(errors.concat(), @r#"
    error: FILE:2:22: Expected comma
    hint: the file must be JSON; comments and trailing commas are allowed
    error: FILE:2: mcpServers.a.args: expected a list of strings, in [ ]
    error: FILE:2: mcpServers.a: has neither a command nor a url
    hint: FILE:2: mcpServers.a.comand: unknown key, ignored; did you mean command?
    error: FILE:2: mcpServers.a.mcpx.idleTimout: unknown key
    hint: did you mean idleTimeout?
    error: FILE:2: mcpServers.a.mcpx.idleTimeout: expected a time with its unit, such as "500ms", "30s" or "5m"
    error: FILE:2: mcpServers.a: written twice
    hint: remove or rename one of the two
    "#);
    s.write(USER, r#"{"mcpServer": {}}"#);
    assert_has(&s.run(&["ls"]).fails(0), "did you mean mcpServers?");
    s.write(USER, " ".repeat(5 << 20));
    assert_has(&s.run(&["ls"]).fails(2), "limit of 4 MiB");
    s.write(USER, "[".repeat(100_000));
    assert_has(&s.run(&["ls"]).fails(2), "nesting depth");
}

#[test]
fn a_server_gets_the_base_set_and_what_it_declares_and_nothing_else() {
    let s = Sandbox::new();
    s.write("home/vars.env", "export FILED='a $b'\nAPP_TWO=file\nAPP_THREE=file\n");
    let options = json!({"inheritEnv": ["APP_*", "NOTIFY_*"], "envFile": "~/vars.env"});
    s.servers(json!({"fix": s.fixture_with(&[], json!({"env": {"APP_THREE": "${GIVEN} ${UNSET:-d}"}, "mcpx": options}))}));
    let vars = [
        ("APP_ONE", "caller"),
        ("APP_TWO", "caller"),
        ("GIVEN", "$(g);"),
        ("LANG", "C.UTF-8"),
        ("NOTIFY_SOCKET", "/x"),
    ];
    let me = s.run_with(&["call", "fix.whoami"], |command| command.envs(vars)).json();
    let seen =
        ["APP_ONE", "APP_TWO", "APP_THREE", "FILED", "LANG", "GIVEN", "NOTIFY_SOCKET", "MCPX_STATE_DIR"]
            .map(|name| &me["env"][name]);
    assert_eq!(json!(seen), json!(["caller", "file", "$(g); d", "a $b", "C.UTF-8", null, null, null]));
    assert_eq!(me["cwd"], "$ROOT/home");
}

#[test]
fn terminals_share_a_server_and_tokens_do_not() {
    let s = Sandbox::new();
    s.servers(json!({"fix": s.fixture_with(&[], json!({"env": {"KEY": "${KEY}"}}))}));
    let pid = |key: &str, lang: &str, dir: &str| {
        let run = s.run_with(&["call", "fix.whoami"], |command| {
            command.env("KEY", key).env("LANG", lang).current_dir(s.path(dir))
        });
        run.json()["pid"].clone()
    };
    let first = pid("a", "C", "project");
    assert_ne!(pid("b", "C", "project"), first);
    s.run_with(&["restart", "fix"], |command| command.env("KEY", "b")).ok();
    assert_eq!(pid("a", "POSIX", "home"), first);
}

#[test]
fn a_fault_in_one_entry_is_that_servers_alone() {
    let s = Sandbox::new();
    s.servers(json!({
        "unset": {"command": "x", "args": ["${NOPE}"]},
        "input": {"url": "http://127.0.0.1:1/${input:key}"},
        "old": {"type": "ws", "url": "ws://127.0.0.1:1"},
        "off": s.fixture_with(&[], json!({"mcpx": {"disabled": true}})),
        "fix": s.fixture(&[]),
    }));
    assert_eq!(
        column(&s.run(&["ls", "--json"]).json(), "namespace"),
        json!(["fix", "input", "old", "unset"])
    );
    assert_has(&s.run(&["call", "unset.x"]).fails(4), "NOPE is not set");
    assert_has(&s.run(&["call", "input.x"]).fails(4), "only an editor can supply");
    assert_has(&s.run(&["call", "old.x"]).fails(2), "its type is \"ws\"");
    assert_has(&s.run(&["call", "off.echo"]).fails(2), "disabled");
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn an_edit_takes_effect_on_the_next_command() {
    let s = Sandbox::new();
    for n in ["1", "2", "3"] {
        s.servers(json!({"fix": s.fixture_with(&[], json!({"env": {"N": n}}))}));
        assert_eq!(s.run(&["call", "fix.whoami"]).json()["env"]["N"], n);
        assert_eq!(s.run(&["status", "--json"]).json()["instances"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_flag_beats_a_variable_a_project_and_the_user() {
    let s = Sandbox::new();
    s.write(USER, json!({"mcpServers": {"fix": s.fixture(&[])}, "search": {"limit": 1}}).to_string());
    s.write("project/.mcpx.json", r#"{"search": {"limit": 2}}"#);
    let found = |flags: &[&str], variable: &str| {
        s.run_with(&[&["search", "fix"], flags].concat(), |command| {
            command.env("MCPX_SEARCH_LIMIT", variable)
        })
        .ok()
        .lines()
        .count()
    };
    assert_eq!(found(&[], ""), 1);
    s.run(&["trust"]).ok();
    assert_eq!([found(&[], ""), found(&[], "3"), found(&["-n", "4"], "3")], [2, 3, 4]);
    let settings = s.run(&["settings", "--json"]).json();
    let row = settings.as_array().unwrap().iter().find(|row| row["key"] == "search.limit").unwrap();
    assert_eq!((&row["value"], &row["source"]), (&json!(2), &json!("$ROOT/project/.mcpx.json")));
}

#[test]
fn the_schema_accepts_what_mcpx_does_and_catches_a_misspelling() {
    let schema = jsonschema::validator_for(&Sandbox::new().run(&["config", "--schema"]).json()).unwrap();
    let config = |key: &str| json!({"pool": {"callTimeout": "1m"}, "mcpServers": {"a": {"command": "x", "other": 1, "mcpx": {key: ["t"]}}}});
    assert!(schema.is_valid(&config("excludeTools")) && !schema.is_valid(&config("excludeTool")));
}

#[test]
fn a_password_in_any_setting_s_url_is_masked() {
    let s = Sandbox::new();
    s.write("home/.config/mcpx/config.json", r#"{"registry": {"url": "https://me:hunter2@registry.test"}}"#);
    assert_has(&s.run(&["settings"]).ok(), "https://me:****@registry.test");
}

//! The installer and the hook. `tests/harness/` runs the harnesses themselves.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::sandbox::{MCPX, Run, Sandbox, assert_has, column, in_repository, tool};

const MARKER: &str = "<!-- mcpx:begin -->";
const SKILL: &str = "home/.claude/skills/mcpx/SKILL.md";

fn harness(s: &Sandbox, words: &str) -> Run {
    s.run(&Vec::from_iter(["harness"].into_iter().chain(words.split(' '))))
}

fn states(s: &Sandbox, words: &str) -> Value {
    let report = harness(s, &format!("{words} --json")).json();
    column(&report.get(0).unwrap_or(&report)["pieces"], "state")
}

fn findings(s: &Sandbox) -> Vec<Value> {
    let checks = column(&s.run_having(&[], &["doctor", "--json"]).document(), "check");
    checks
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check.as_str().unwrap().starts_with("harness"))
        .cloned()
        .collect()
}

/// Every file and directory of the home and the project.
fn tree(s: &Sandbox) -> BTreeMap<PathBuf, String> {
    let (mut tree, mut dirs) = (BTreeMap::new(), vec![s.path("home"), s.path("project")]);
    while let Some(dir) = dirs.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            dirs.extend(path.is_dir().then(|| path.clone()));
            tree.insert(path.clone(), fs::read_to_string(path).unwrap_or_default());
        }
    }
    tree
}

fn markers(s: &Sandbox) -> usize {
    tree(s).iter().filter(|(path, _)| !path.is_symlink()).map(|(_, text)| text.matches(MARKER).count()).sum()
}

fn edit(s: &Sandbox, name: &str, from: &str, to: &str) {
    assert_has(&s.read(name), from);
    s.write(name, s.read(name).replace(from, to));
}

#[test]
fn uninstall_leaves_everything_as_it_was() {
    let own_hook = "{\n\t// mine\n\t\"hooks\": {\n\t\t\"SessionEnd\": [\n\t\t\t{\"hooks\": []}\n\t\t]\n\t},\n\t\"sandbox\": {}\n}\n";
    let cases = [
        None,
        Some(["", "", ""]),
        Some(["# Mine", "{}", "model = \"x\""]),
        Some(["# Mine\r\n\r\n", "{\r\n  \"n\": 1.10\r\n}\r\n", "# top\r\n[a]\r\nb = 1\r\n"]),
        Some(["# Mine\n", own_hook, "[mcp_servers.a] # mine\ncommand = 'a'\n\n[z]\n# end\n"]),
        Some([
            "\n",
            "{\n  \"mcpServers\": {},\n  \"hooks\": {\n    \"SessionEnd\": []\n  }\n}",
            "mcp_servers = { a = { command = 'a' } }\n",
        ]),
        Some(["a\n\n\n", "{\n  \"model\": \"x\", // mine\n}\n", "# only a comment\n"]),
    ];
    for texts in cases {
        let s = Sandbox::new();
        let files: [&[&str]; 3] = [
            &[".claude/CLAUDE.md", ".codex/AGENTS.md"],
            &[".claude/settings.json", ".claude.json", ".codex/hooks.json"],
            &[".codex/config.toml"],
        ];
        for (names, text) in files.iter().zip(texts.into_iter().flatten()) {
            names.iter().for_each(|name| drop(s.write(&format!("home/{name}"), text)));
        }
        let (before, all) = (tree(&s), ["claude --project", "codex --project", "claude", "codex"]);
        for which in all {
            assert_eq!(
                states(&s, &format!("install {which} --mcp --unsandboxed")),
                json!(vec!["written"; 5])
            );
            let installed = tree(&s);
            assert_eq!(states(&s, &format!("install {which}")), json!(vec!["current"; 5]));
            assert_eq!(tree(&s), installed);
        }
        all.iter().for_each(|which| drop(harness(&s, &format!("uninstall {which}")).ok()));
        assert_eq!(tree(&s), before);
    }
}

#[test]
fn an_edit_outlives_updates_and_uninstall() {
    let s = Sandbox::new();
    harness(&s, "install codex --mcp").ok();
    assert_eq!(findings(&s), ["harness"]);
    edit(&s, "home/.codex/AGENTS.md", "MCP tools", "Tools");
    edit(&s, "home/.codex/hooks.json", "\"timeout\": 3", "\"timeout\": 2");
    edit(&s, "home/.codex/config.toml", "\"DISPLAY\"", "\"MY_TOKEN\"");
    fs::remove_file(s.path("home/.agents/skills/mcpx/SKILL.md")).unwrap();
    assert_eq!(findings(&s), ["harness-missing", "harness-edited", "harness-edited", "harness-edited"]);
    assert_eq!(states(&s, "install codex"), json!(["written", "edited", "edited", "edited"]));
    assert_eq!(states(&s, "uninstall codex"), json!(["removed", "edited", "edited", "edited"]));
    assert_has(&s.read("home/.codex/config.toml"), "MY_TOKEN");
    assert_eq!(states(&s, "install codex --mcp --force"), json!(vec!["written"; 4]));
    edit(&s, "home/.codex/AGENTS.md", "MCP tools", "Tools");
    harness(&s, "uninstall codex --force").ok();
    assert_eq!(tree(&s), BTreeMap::new());
}

#[test]
fn what_an_older_version_wrote_is_updated() {
    let s = Sandbox::new();
    let record = fs::read_to_string(in_repository("tests/fixtures/harnesses-1.json")).unwrap();
    s.write("state/harnesses.json", record.replace("$ROOT", s.root.to_str().unwrap()));
    s.write(SKILL, "old");
    s.write("home/.claude.json", r#"{"mcpServers": {"mcpx": {"command": "old"}}}"#);
    assert_eq!(findings(&s), ["harness-outdated", "harness-missing", "harness-missing", "harness-outdated"]);
    assert_eq!(states(&s, "install claude"), json!(vec!["written"; 4]));
    harness(&s, "uninstall claude").ok();
    assert_eq!(tree(&s), [(s.path("home/.claude.json"), "{}".to_owned())].into());
    edit(&s, "state/harnesses.json", "\"version\": 1", "\"version\": 2");
    assert_has(&harness(&s, "install claude").fails(1), "newer mcpx");
}

#[test]
fn extras_come_and_go_on_request() {
    let s = Sandbox::new();
    let rule = s.path("home/.codex/rules/mcpx.rules");
    assert_has(&harness(&s, "install codex").ok(), "add --mcp");
    assert!(!rule.exists() && !s.path("home/.codex/config.toml").exists());
    assert_has(&harness(&s, "install codex --unsandboxed --mcp").ok(), "can run any program");
    assert_eq!(
        states(&s, "uninstall codex --unsandboxed"),
        json!(["removed", "current", "current", "current", "current"])
    );
    assert!(!rule.exists());

    // The user had added the same server.
    let own =
        json!({"mcpServers": {"mcpx": {"type": "stdio", "command": "mcpx", "args": ["serve"]}}}).to_string();
    s.write("project/.mcp.json", &own);
    harness(&s, "install claude --project --mcp").ok();
    harness(&s, "uninstall claude --project").ok();
    assert_eq!(s.read("project/.mcp.json"), own);
}

#[test]
fn harnesses_that_read_one_file_share_its_section() {
    for claude_md in [Some("link"), Some("See @AGENTS.md\n"), None] {
        let s = Sandbox::new();
        s.write("project/AGENTS.md", "# Ours\n");
        match claude_md {
            Some("link") => symlink("AGENTS.md", s.path("project/CLAUDE.md")).unwrap(),
            Some(text) => drop(s.write("project/CLAUDE.md", text)),
            None => {}
        }
        let before = tree(&s);
        harness(&s, "install claude --project").ok();
        harness(&s, "install codex --project").ok();
        assert_eq!(markers(&s), 1);
        assert_eq!(states(&s, "uninstall claude --project"), json!(["removed", "shared", "removed"]));
        assert_has(&s.read("project/AGENTS.md"), MARKER);
        harness(&s, "uninstall codex --project").ok();
        assert_eq!(tree(&s), before);
    }
}

#[test]
fn a_project_gets_the_skill_for_colleagues_even_if_the_user_has_it() {
    let s = Sandbox::new();
    harness(&s, "install claude").ok();
    assert_eq!(states(&s, "install claude --project"), json!(vec!["written"; 3]));
    assert_eq!(s.read("project/.claude/skills/mcpx/SKILL.md"), s.read(SKILL));
    assert_eq!(findings(&s), ["harness", "harness-doubled", "harness-doubled"]);
    harness(&s, "uninstall claude").ok();
    assert_eq!(states(&s, "status claude --project"), json!(vec!["current"; 3]));
}

#[test]
fn a_file_that_cannot_be_changed_stops_the_whole_install() {
    let cases = [
        ("claude", ".claude/settings.json", "{\n\"a\": secret}", "settings.json:2:"),
        (
            "claude",
            ".claude/settings.json",
            r#"{"hooks": {"SessionEnd": {}}}"#,
            "hooks.SessionEnd is not a list",
        ),
        ("claude", ".claude.json", "[]", "the top level is not an object"),
        ("codex", ".codex/config.toml", "\ntoken = \"secret", "config.toml:2:"),
        ("codex", ".codex/config.toml", "mcp_servers = 1", "mcp_servers is not a table"),
        ("codex", ".codex/AGENTS.md", MARKER, "do not make one pair"),
    ];
    for (name, file, text, cause) in cases {
        let s = Sandbox::new();
        s.write(&format!("home/{file}"), text);
        let (before, error) = (tree(&s), harness(&s, &format!("install {name} --mcp")).fails(2));
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        assert_eq!((tree(&s), findings(&s)), (before, vec![]));
    }
    let s = Sandbox::new();
    symlink("/nix/store/0000-claude", s.path("home/.claude")).unwrap();
    assert_has(&harness(&s, "install claude").fails(2), "services.mcpx.harnesses.claude.enable");
    assert_has(&s.run_in("home", &["harness", "install", "claude", "--project"]).fails(2), "no project");
}

#[test]
fn paths_are_the_users_own_and_never_a_projects() {
    let s = Sandbox::new();
    let link = s.write("it's $(false) bin/.keep", "").with_file_name("mcpx");
    symlink(MCPX, &link).unwrap();
    for words in ["claude --project", "codex --project", "claude", "codex"] {
        let mut install = s.program(&link);
        install.args(["harness", "install", "--mcp"]).args(words.split(' ')).env("PATH", "");
        s.finish(
            install.env("CLAUDE_CONFIG_DIR", s.path("c")).env("CODEX_HOME", s.path("x")).spawn().unwrap(),
        )
        .ok();
    }
    assert!(tree(&s).values().all(|text| !text.contains(s.root.to_str().unwrap())));
    let read = |name| serde_json::from_str::<Value>(&s.read(name)).unwrap();
    assert_eq!(read("c/.claude.json")["mcpServers"]["mcpx"]["command"], json!(link));
    for file in ["c/settings.json", "x/hooks.json"] {
        let command = read(file)["hooks"]["SessionEnd"][0]["hooks"][0]["command"].take();
        let run = s.finish(s.program("sh").args(["-c", command.as_str().unwrap()]).spawn().unwrap());
        assert_has(&run.fails(0), "cannot read the hook's event");
    }
}

fn hook(s: &Sandbox, name: &str, id: &str, env: &[(&str, &str)]) {
    let event = fs::File::open(s.write("event", json!({"session_id": id}).to_string())).unwrap();
    let run = s.run_with(&["harness", "hook", name], |hook| hook.stdin(event).envs(env.to_vec()));
    assert_eq!((run.code, run.stdout + &run.stderr), (Some(0), String::new()));
}

#[test]
fn the_hook_ends_a_session_with_its_subagents_and_no_other() {
    let s = Sandbox::with_options(json!({"scope": "session"}));
    let (claude, thread, root) = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "CODEX_SESSION_ID");
    hook(&s, "claude", "c", &[]);
    assert!(!s.path("state").exists());
    let callers: [&[_]; 6] = [
        &[(claude, "c")],
        &[(claude, "c"), (thread, "x"), (root, "x")],
        &[(claude, "c"), (thread, "sub"), (root, "x")],
        &[(thread, "x"), (root, "x")],
        &[(thread, "y"), (root, "y")],
        &[(thread, "x"), (root, "x"), ("MCPX_SESSION", "mine")],
    ];
    for env in callers {
        s.run_with(&["call", "fix.whoami"], |call| call.envs(env.to_vec())).ok();
    }
    let left = |gone| {
        (0..gone).for_each(|_| drop(s.await_event("gone")));
        column(&s.run(&["session", "list", "--json"]).json(), "id")
    };
    hook(&s, "codex", "x", &[(claude, "c"), (thread, "y"), ("MCPX_SESSION", "mine")]);
    assert_eq!(left(3), json!(["c", "mine", "y"]));
    hook(&s, "claude", "c", &[(thread, "y"), (root, "y")]);
    assert_eq!(left(1), json!(["mine", "y"]));
    // A session that is resumed has lost nothing that it counted on.
    s.run_as("c", &["call", "fix.whoami"]).ok();
}

#[test]
fn the_guidance_is_short_and_its_examples_run() {
    let s = Sandbox::new();
    s.servers(
        json!({"files": {"command": tool("mcp-server-filesystem"), "args": ["."], "cwd": s.path("project")}}),
    );
    s.write("project/notes.md", "first\nTODO\n");
    s.write("project/plan.md", "done\n");
    harness(&s, "install claude").ok();
    let (section, skill) = (s.read("home/.claude/CLAUDE.md"), s.read(SKILL));
    // At three characters to a token, where English has about four.
    assert!((section.len() + skill.split("---\n").nth(1).unwrap().len()) / 3 < 400);

    let path = format!("{}:{}", Path::new(MCPX).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let run = |script: &str| {
        s.finish(s.program("sh").args(["-ec", script]).env("PATH", &path).spawn().unwrap()).ok()
    };
    let blocks = skill.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let printed: Vec<_> = blocks.map(run).collect();
    assert_eq!(printed[2].split_whitespace().collect::<String>(), r#"["notes.md"]"#);
    let filled =
        [("NS.TOOL", "files.read_text_file"), ("WORDS", "read"), ("key", "path"), ("value", "notes.md")];
    let section = filled.iter().fold(section, |text, (blank, word)| text.replace(blank, word));
    let printed: Vec<_> = section.split('`').filter(|code| code.starts_with("mcpx ")).map(run).collect();
    assert_eq!(
        printed.iter().map(|output| output.contains("TODO")).collect::<Vec<_>>(),
        [false, false, false, true, true]
    );
}

#[test]
fn a_way_out_of_the_sandbox_shows_and_can_be_removed_whoever_wrote_it() {
    let s = Sandbox::new();
    let is_open =
        |words: &str| harness(&s, &format!("status {words} --json")).json()[0]["unsandboxed"] == true;
    harness(&s, "install codex --unsandboxed").ok();
    s.write("home/.codex/rules/mcpx.rules", s.read("home/.codex/rules/mcpx.rules") + "# note\n");
    assert_has(&harness(&s, "uninstall codex --unsandboxed").ok(), "edited");
    assert!(is_open("codex"));
    harness(&s, "uninstall codex --unsandboxed --force").ok();
    assert!(!is_open("codex") && !s.path("home/.codex/rules/mcpx.rules").exists());

    harness(&s, "install claude --project --unsandboxed").ok();
    fs::remove_file(s.path("state/harnesses.json")).unwrap();
    assert_has(&harness(&s, "uninstall claude --project").ok(), "foreign");
    assert_has(&harness(&s, "status claude --project").ok(), "sandbox");
    harness(&s, "uninstall claude --project --unsandboxed").ok();
    assert!(!is_open("claude --project"));
}

#[test]
fn the_gateway_in_a_project_s_file_costs_no_trust() {
    let s = Sandbox::new();
    harness(&s, "install claude --project --mcp").ok();
    assert!(!s.run(&["ls"]).stderr.contains("trust"));
    harness(&s, "uninstall claude --project").ok();
    s.write("project/.mcp.json", json!({"mcpServers": {"fix": s.fixture(&[])}}).to_string());
    harness(&s, "install claude --project --mcp").ok();
    s.run(&["call", "fix.echo"]).fails(2);
    s.run(&["trust"]).ok();
    harness(&s, "uninstall claude --project").ok();
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn opencode_gets_a_file_of_its_own_unless_that_would_hide_the_user_s() {
    let s = Sandbox::new();
    harness(&s, "install claude").ok();
    harness(&s, "install opencode").ok();
    assert_has(&s.read("home/.config/opencode/AGENTS.md"), MARKER);
    harness(&s, "uninstall opencode").ok();
    s.write("home/.claude/CLAUDE.md", "Mine\n");
    harness(&s, "install opencode").ok();
    assert!(
        s.read("home/.claude/CLAUDE.md").contains(MARKER)
            && !s.path("home/.config/opencode/AGENTS.md").exists()
    );
}

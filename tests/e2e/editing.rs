use serde_json::json;

use crate::sandbox::{Sandbox, assert_has};

const USER: &str = "home/.config/mcpx/config.json";

#[test]
fn init_creates_a_file_once() {
    let s = Sandbox::new();
    assert_eq!(s.run(&["init"]).ok(), format!("created $ROOT/{USER}\n"));
    s.write(USER, "// mine");
    assert_eq!(s.run(&["init", "--json"]).json()["created"], false);
    assert_eq!(s.read(USER), "// mine");
    assert_eq!(s.run(&["init", "--project"]).ok(), "created $ROOT/project/.mcpx.json\n");
    assert_eq!(s.run(&["ls", "--json"]).json(), json!([]));
}

#[test]
fn adding_and_removing_keep_comments_layout_and_a_symlink() {
    let s = Sandbox::new();
    let original = "{\r\n\t// keep me\r\n\t\"mcpServers\": {\r\n\t\t\"a\": { \"command\": \"x\" }, // and me\r\n\t},\r\n}\r\n";
    std::os::unix::fs::symlink(s.write("dotfiles/mcpx.json", original), s.path("home/.mcpx.json")).unwrap();
    let awkward = "a \"b\" \\ \n é";
    s.run(&["servers", "add", "b", "--", "prog", "--json", awkward]).ok();
    s.run(&["servers", "add", "c", "--url", "https://example.com/mcp", "-H", "X-Key: ${K}"]).ok();
    let servers = &s.run(&["config", "--json"]).json()["mcpServers"];
    assert_eq!(
        (&servers["b"]["args"], &servers["c"]["headers"]),
        (&json!(["--json", awkward]), &json!({"X-Key": "${K}"}))
    );
    assert_has(&s.run(&["servers", "add", "a", "--", "y"]).fails(2), "--force");
    s.run(&["servers", "remove", "b"]).ok();
    s.run(&["servers", "remove", "c"]).ok();
    assert_eq!(s.read("dotfiles/mcpx.json"), original);
    assert!(s.path("home/.mcpx.json").is_symlink());
}

#[test]
fn a_broken_file_is_left_as_it_is() {
    let s = Sandbox::new();
    for broken in ["{\"mcpServers\": {", "[1]", "{\"mcpServers\": [1]}"] {
        s.write(USER, broken);
        assert_has(&s.run(&["servers", "add", "a", "--", "x"]).fails(2), USER);
        assert_eq!(s.read(USER), broken);
    }
}

#[test]
fn a_file_with_a_malformed_entry_can_be_edited() {
    let s = Sandbox::new();
    s.servers(json!({"bad": {"comand": "x"}, "fix": s.fixture(&[])}));
    s.run(&["servers", "add", "other", "--", "true"]).ok();
    s.run(&["servers", "remove", "other"]).ok();
    assert_has(&s.run(&["config"]).fails(2), "mcpServers.bad");
    s.run(&["servers", "remove", "bad"]).ok();
    s.run(&["config"]).ok();
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn a_file_from_nix_is_left_to_nix() {
    let s = Sandbox::new();
    std::fs::create_dir_all(s.path("home/.config/mcpx")).unwrap();
    std::os::unix::fs::symlink("/nix/store/0000-mcpx-config.json", s.path(USER)).unwrap();
    assert_has(&s.run(&["servers", "add", "a", "--", "x"]).fails(2), "services.mcpx.servers");
    assert!(s.path(USER).is_symlink());
}

#[test]
fn edits_at_once_are_all_kept() {
    let s = Sandbox::new();
    let adding: Vec<_> = (0..12).map(|n| s.spawn(&["servers", "add", &format!("s{n}"), "--", "x"])).collect();
    adding.into_iter().for_each(|child| drop(s.finish(child).ok()));
    assert_eq!(s.run(&["config", "--json"]).json()["mcpServers"].as_object().unwrap().len(), 12);
}

#[test]
fn a_relative_path_keeps_its_meaning() {
    let s = Sandbox::new();
    s.write("project/server.js", "");
    s.run(&["servers", "add", "a", "--", "node", "server.js"]).ok();
    assert_eq!(s.run(&["config", "--json"]).json()["mcpServers"]["a"]["cwd"], "$ROOT/project");
}

#[test]
fn removing_from_the_wrong_level_says_which_is_right() {
    let s = Sandbox::new();
    s.run(&["servers", "add", "mine", "--project", "--", "x"]).ok();
    assert_has(&s.run(&["servers", "remove", "mine"]).fails(1), "add --project");
    assert_has(&s.run(&["servers", "remove", "mien"]).fails(1), "did you mean mine?");
    s.run(&["servers", "remove", "mine", "--project"]).ok();
}

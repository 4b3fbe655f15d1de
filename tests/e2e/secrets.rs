use serde_json::json;

use crate::sandbox::{Sandbox, assert_has};

#[test]
fn a_token_reaches_no_listing_error_log_or_stored_file() {
    let s = Sandbox::new();
    let servers = json!({
        "fix": s.fixture_with(&["--token", "hunter-in-args"], json!({"env": {"KEY": "hunter-in-env"}})),
        "dies": {"command": "sh", "args": ["-c", "echo \"$0\" >&2; echo \"$0\"", "${GIVEN}"]},
        "web": {"url": "http://me:hunter-in-url@127.0.0.1:1/?token=hunter-in-query", "headers": {"X": "hunter-in-header"}},
    });
    s.write("project/.mcpx.json", json!({"mcpServers": servers}).to_string());
    let mut said = String::new();
    for line in [
        "trust", "config", "ls", "call fix.fail", "call fix.fail --raw", "call fix.reject", "status",
        "call fix.crash", "call dies.x", "call web.x",
    ] {
        for format in ["", " --json"] {
            let line = format!("{line}{format}");
            let run = s.run_with(&line.split(' ').collect::<Vec<_>>(), |command| {
                command.env("GIVEN", "hunter-from-caller")
            });
            said += &(run.stdout + &run.stderr);
        }
    }
    // A database's journal goes away as the daemon exits, so it is read before that too.
    for command in ["status", "stop"] {
        s.run(&[command]).ok();
        let paths = std::fs::read_dir(s.path("state")).unwrap().map(|entry| entry.unwrap().path());
        for file in paths.filter(|path| path.is_file()) {
            match std::fs::read(file) {
                Ok(bytes) => said += &String::from_utf8_lossy(&bytes),
                Err(cause) => assert_eq!(cause.kind(), std::io::ErrorKind::NotFound),
            }
        }
    }
    for struck in ["no luck with ****", "bad token ****", "fatal: **** ****"] {
        assert_has(&said, struck);
    }
    assert_eq!(said.lines().find(|line| line.contains("hunter")), None);
}

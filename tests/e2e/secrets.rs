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

#[test]
fn a_token_that_the_server_escapes_is_struck_out_too() {
    let s = Sandbox::with_fixture(&["--token", r#"hunter"two\three"#]);
    let error = json!({"code": 1, "message": "GET /?key=hunter%22two%5Cthree", "data": {"key": r#"hunter"two\three"#}});
    let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "error", "data": error}});
    let line = format!(r#"{log}{{"jsonrpc":"2.0","id":$ID,"error":{error}}}"#);
    let shown = s.run(&["call", "fix.raw", &json!({"line": line}).to_string()]).fails(1);
    for text in [shown, s.run(&["log"]).ok()] {
        assert_has(&text, r#"{"key":"****"}"#);
        assert!(!text.contains("hunter"), "{text}");
    }
}

#[test]
fn a_reply_that_is_not_json_is_not_logged() {
    let s = Sandbox::with_fixture(&[]);
    let line = r#"{"jsonrpc":"2.0","id":$ID,"result":{"private":"diary","n":NaN}}"#;
    assert_has(&s.run(&["call", "fix.raw", &json!({"line": line}).to_string()]).fails(1), "not valid JSON");
    let log = s.run(&["log"]).ok();
    assert!(log.contains("bytes that is not valid JSON") && !log.contains("diary"), "{log}");
}

#[test]
fn an_error_in_a_definition_does_not_show_what_a_file_holds() {
    let s = Sandbox::new();
    s.write("home/key", "hunter2-in-a-file\n");
    s.servers(json!({"fix": s.fixture_with(&[], json!({"cwd": "${file:~/key}"}))}));
    let error = s.run(&["call", "fix.echo"]).fails(2);
    assert!(error.contains("does not exist") && !error.contains("hunter"), "{error}");
}

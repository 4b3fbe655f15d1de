use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has};

#[test]
fn starts_schema_changes_crashes_and_stops_are_streamed() {
    let s = Sandbox::new();
    let tools = s.write("tools.json", r#"[{"name": "crash"}, {"name": "old"}]"#);
    s.servers(json!({"fix": s.fixture(&["--tools", tools.to_str().unwrap()])}));
    let mut events = s.spawn(&["events", "--json"]);
    BufReader::new(events.stderr.take().unwrap()).read_line(&mut String::new()).unwrap();
    s.run(&["ls"]).ok();
    s.write("tools.json", r#"[{"name": "crash", "inputSchema": {}}, {"name": "new"}]"#);
    s.run(&["refresh"]).ok();
    s.run(&["call", "fix.crash"]).fails(1);
    s.run(&["call", "fix.new"]).ok();
    s.run(&["stop"]).ok();
    let seen: Vec<Value> =
        s.finish(events).ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        seen.iter().map(|event| &event["event"]).collect::<Vec<_>>(),
        ["start", "schema", "crash", "start", "stop"]
    );
    assert_eq!(
        (&seen[1]["reason"], &seen[1]["key"]),
        (&json!("changed crash, added new, removed old"), &json!("global"))
    );
}

#[test]
fn a_webhook_gets_them_too_and_one_that_never_answers_delays_no_call() {
    let (s, hook) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/hunter2", hook.local_addr().unwrap());
    s.write(
        "home/.mcpx.json",
        json!({"mcpServers": {"fix": s.fixture(&[])}, "events": {"webhook": url}}).to_string(),
    );
    s.run(&["call", "fix.echo"]).ok();
    let (mut request, mut text) = (BufReader::new(hook.accept().unwrap().0), Vec::new());
    request.read_until(b'}', &mut text).unwrap();
    assert_has(&String::from_utf8_lossy(&text), r#""event":"start","namespace":"fix""#);
    s.run(&["restart"]).ok();
    s.run(&["call", "fix.echo"]).ok();
    assert!(!s.run(&["settings"]).ok().contains("hunter2"));
}

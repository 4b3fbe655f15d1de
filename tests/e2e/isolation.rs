//! One caller's input, settings or mistakes must not reach another.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::host::Host;
use crate::http::Remote;
use crate::sandbox::{MCPX, Run, Sandbox, assert_has, column};

/// Runs mcpx from a shell, after these commands.
fn run_after(s: &Sandbox, commands: &str, args: &[&str]) -> Run {
    let script = format!("{commands} \"$@\"");
    s.finish(s.program("/bin/sh").args(["-c", &script, "sh", MCPX]).args(args).spawn().unwrap())
}

#[test]
fn a_malformed_entry_fails_alone() {
    for (more, cause) in [
        (json!({"args": "-y foo"}), "bad.args: expected a list"),
        (json!({"mcpx": {"idleTimeout": 30}}), "bad.mcpx.idleTimeout"),
        (json!({"args": "-y foo", "disabled": true}), "it is disabled"),
    ] {
        let s = Sandbox::new();
        let servers = json!({"mcpServers": {"bad": s.fixture_with(&[], more), "fix": s.fixture(&[])}});
        s.write("project/.mcpx.json", servers.to_string());
        s.run(&["trust"]).ok();
        s.run(&["call", "fix.echo"]).ok();
        assert_has(&s.run(&["ls"]).ok(), "fix (");
        assert_has(&s.run(&["call", "bad.echo"]).fails(2), cause);
        assert_has(&s.run(&["config"]).fails(2), "mcpServers.bad.");
        assert_eq!(s.run(&["doctor"]).stdout.matches("mcpServers.bad.").count(), 1);
    }
}

#[test]
fn a_broken_guard_keeps_its_server_from_running() {
    for guard in [
        json!({"excludeTools": {"echo": true}}),
        json!({"disabledTools": ["echo", "["]}),
        json!({"tools": {"get": true}}),
        json!({"disabled": "maybe"}),
        json!({"exclude_tools": ["echo"]}),
        json!({"confirm": ["echo"]}),
        json!({"mcpx": {"excludeTools": [["echo"]]}}),
    ] {
        let s = Sandbox::new();
        let alias = json!({"mcpx": {"aliasOf": "fix"}});
        s.servers(json!({"fix": s.fixture_with(&[], guard), "alias": alias}));
        for tool in ["fix.echo", "alias.echo"] {
            assert_has(&s.run(&["call", tool]).fails(2), "mcpServers.fix.");
        }
    }
}

#[test]
fn a_server_gets_its_own_callers_umask_and_a_shared_one_never_a_lax_one() {
    let s = Sandbox::new();
    let own = s.fixture_with(&[], json!({"mcpx": {"scope": "call"}}));
    let shell = json!({"command": "sh", "bare": true, "description": "Runs a shell"});
    let config = json!({"mcpServers": {"shared": s.fixture(&[]), "own": own}, "adapters": {"sh": shell}});
    s.write("home/.mcpx.json", config.to_string());
    assert_eq!(run_after(&s, "umask 000; exec", &["call", "shared.whoami"]).json()["umask"], 0o022);
    for (umask, number) in [("0077", 0o077), ("0002", 0o002)] {
        let shell = format!("umask {umask}; exec");
        assert_eq!(run_after(&s, &shell, &["call", "own.whoami"]).json()["umask"], number);
        assert_eq!(
            run_after(&s, &shell, &["call", "sh.run", r#"{"args": ["-c", "umask"]}"#]).ok().trim(),
            umask
        );
    }
}

#[test]
fn the_command_that_starts_the_daemon_keeps_its_limits_to_itself() {
    let s = Sandbox::with_fixture(&[]);
    run_after(&s, "ulimit -S -f 1000; exec nice -n 19", &["exec", "return 1"]).ok();
    let server = s.run(&["call", "fix.whoami"]).json();
    assert_ne!(server["fileSize"], 512_000);
    // Only a privileged process can lower its niceness. Otherwise `doctor` has to say so.
    let is_reported = s.run(&["doctor"]).stdout.contains("inherited a niceness of 19");
    assert_eq!(server["niceness"] == 19, is_reported);
}

#[test]
fn a_hard_limit_that_the_daemon_cannot_lift_is_reported() {
    let s = Sandbox::new();
    s.run_with_full_disk(1000, &["ls"]).ok();
    assert_has(&s.run(&["doctor"]).stdout, "inherited a limit of 512000 on file size");
}

#[test]
fn a_gateway_with_few_descriptors_makes_calls_wait() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    let mut serve = s.program("/bin/sh");
    serve.args(["-c", "ulimit -n 256; exec \"$0\" serve", MCPX]);
    let mut host = Host::new(serve, "2025-11-25", Value::Null);
    let params = json!({"name": "mcpx_call", "arguments": {"tool": "fix.meet"}});
    let request =
        |id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string();
    host.send((0..300).map(request).collect::<Vec<_>>().join("\n"));
    for _ in 0..300 {
        assert_eq!(host.read()["result"]["content"][0]["text"], "{}");
    }
}

#[test]
fn a_daemon_that_is_out_of_descriptors_says_so_and_blames_no_entry() {
    let s = Sandbox::with_options(json!({"scope": "session"}));
    s.run_limited("ulimit -n 50", &["ls"]).ok();
    let call = |number: usize| s.run_as(&number.to_string(), &["call", "fix.echo"]);
    let error = (0..16).map(call).find(|run| run.code != Some(0)).unwrap().fails(1);
    assert_has(&error, "mcpx has run out of file descriptors; its limit is 50");
    assert!(!error.contains("entry"), "{error}");
    s.run(&["session", "stop", "0"]).ok();
    s.run(&["session", "stop", "1"]).ok();
    call(16).ok();
}

#[test]
fn calls_go_on_while_the_databases_are_locked() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    s.run(&["stats"]).ok();
    s.run(&["types", "fix"]).ok();
    let locks = ["stats-1.db", "shapes-1.db"].map(|name| {
        let database = rusqlite::Connection::open(s.path("state").join(name)).unwrap();
        database.execute_batch("BEGIN EXCLUSIVE").unwrap();
        database
    });
    s.run(&["call", "fix.get"]).ok();
    assert_has(&s.run(&["stats"]).fails(1), "cannot use the file of counts");
    drop(locks);
    assert_eq!(column(&s.run(&["stats", "--json"]).json(), "tool"), json!(["echo", "get"]));
}

#[test]
fn large_arguments_arrive_whole_on_every_transport_and_their_small_ones_are_checked() {
    let rows = vec![json!({"a\"": [1, 2.5, "é\n"]}); 40_000];
    let args = json!({"id": "x".repeat(100_000), "rows": rows, "city": "Oslo"});
    for flags in [&[][..], &["--http", "json"], &["--http", "sse", "--discover", "modern"]] {
        let s = Sandbox::with_fixture(&[]);
        let remote = (!flags.is_empty()).then(|| Remote::start(&s, flags, json!({})));
        let tool = if remote.is_some() { "web.echo" } else { "fix.echo" };
        s.write("project/args.json", format!("{args:#}"));
        let mut expected = args.clone();
        expected["n"] = 5.into();
        assert!(s.run(&["call", tool, "@args.json", "n=5"]).json() == expected);
        assert_has(&s.run(&["call", tool, "@args.json", "n=five"]).fails(2), "n: the value is not of type");
        if flags.contains(&"modern") {
            assert_eq!(s.await_event("header "), "echo Oslo");
        }
    }
}

#[test]
fn equal_catalogs_are_stored_once() {
    let s = Sandbox::new();
    let tools = json!([{"name": "echo", "description": "x".repeat(200_000)}]);
    let file = s.write("tools.json", tools.to_string());
    s.servers(json!({"fix": s.fixture(&["--tools", file.to_str().unwrap(), "${workspaceFolder}"])}));
    for number in 0..6 {
        s.write(&format!("{number}/file"), "");
        assert_eq!(
            column(&s.run_in(&number.to_string(), &["ls", "--json"]).json(), "cached"),
            json!([false])
        );
    }
    s.run(&["stop"]).ok();
    assert!(std::fs::metadata(s.path("state/catalogs-2.db")).unwrap().len() < 400_000);
    assert_eq!(column(&s.run_in("0", &["ls", "--json"]).json(), "cached"), json!([true]));
}

#[test]
fn a_batch_of_bad_calls_shares_a_few_listings() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    let began = Instant::now();
    let calls = json!(vec![json!({"tool": "fix.echo", "args": {"n": "x"}}); 300]);
    assert_eq!(s.pipe(&["batch"], &calls.to_string()).document()[299]["error"]["kind"], "arguments");
    // The start, four more, and then one for each second.
    let allowed = 6 + began.elapsed().as_secs() as usize;
    assert!((2..=allowed).contains(&s.count("list")));
}

#[test]
fn an_event_stream_is_not_reopened_at_once_even_if_its_server_asks_for_that() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let s = Sandbox::new();
    s.servers(json!({"web": {"url": format!("http://{}", listener.local_addr().unwrap()), "mcpx": {"protocol": "2025-06-18"}}}));
    let listing = s.spawn(&["ls"]);
    let mut opened = Vec::new();
    while opened.len() < 3 {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> =
            (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        std::io::Read::read_exact(&mut stream, &mut body).unwrap();
        let request: Value = serde_json::from_slice(&body).unwrap_or_default();
        let result = json!({"protocolVersion": "2025-06-18", "tools": []});
        let (kind, body) = if head[0].starts_with("GET") {
            opened.push(Instant::now());
            ("text/event-stream", "retry: 0\nid: 1\n\n".to_owned())
        } else {
            ("application/json", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string())
        };
        let head = format!("HTTP/1.0 200 OK\r\ncontent-type: {kind}\r\nmcp-session-id: 1");
        write!(stream.get_mut(), "{head}\r\n\r\n{body}").unwrap();
    }
    drop(listener);
    s.finish(listing).ok();
    assert!(opened[2] - opened[0] >= Duration::from_secs(1));
}

#[test]
fn a_change_of_annotations_is_announced() {
    let s = Sandbox::new();
    let tools = |is_read_only: bool| json!([{"name": "echo", "annotations": {"readOnlyHint": is_read_only}}]);
    let file = s.write("tools.json", tools(true).to_string());
    s.servers(json!({"fix": s.fixture(&["--tools", file.to_str().unwrap()])}));
    let mut host = Host::new(s.command(&["serve", "--passthrough"]), "2025-11-25", Value::Null);
    host.result("tools/list", json!({}));
    s.write("tools.json", tools(false).to_string());
    s.run(&["refresh"]).ok();
    assert_eq!(host.read()["method"], "notifications/tools/list_changed");
}

#[test]
fn a_stateless_server_is_asked_for_its_log_messages() {
    let s = Sandbox::with_fixture(&["--discover", "modern"]);
    s.run(&["call", "fix.echo", "id=log"]).ok();
    assert_has(&s.run(&["log", "fix"]).ok(), "asked to log");
}

#[test]
fn every_image_that_a_script_returns_exists_afterwards() {
    let s = Sandbox::new();
    let code = "return Array.from({ length: 1100 }, (_, n) => ({ type: 'image', mimeType: 'image/png', data: btoa(`${n}`) }))";
    let paths = column(&s.run(&["exec", code]).json(), "path");
    let exists = |path: &&Value| s.path(&path.as_str().unwrap().replace("$ROOT/", "")).exists();
    assert_eq!(paths.as_array().unwrap().iter().filter(exists).count(), 1100);
}

#[test]
fn the_calls_of_a_batch_reach_a_server_in_order_even_if_some_are_slow_to_check() {
    let s = Sandbox::new();
    let slow = json!({"properties": {"a": {"pattern": "^[0-9]+$"}}});
    let file =
        s.write("tools.json", json!([{"name": "set", "inputSchema": slow}, {"name": "get"}]).to_string());
    let flags = ["--serial", "--tools", file.to_str().unwrap()];
    s.servers(json!({"fix": s.fixture_with(&flags, json!({"mcpx": {"scope": "session"}}))}));
    let pair =
        |n: usize| [json!({"tool": "fix.set", "args": {"a": n.to_string()}}), json!({"tool": "fix.get"})];
    let results = s.pipe(&["batch"], &Value::from_iter((0..20).flat_map(pair)).to_string()).json();
    for n in 0..20 {
        assert_eq!(results[2 * n + 1]["result"]["a"], n.to_string());
    }
}

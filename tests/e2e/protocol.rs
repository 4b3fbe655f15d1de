use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::asking::{ERAS, HANDSHAKE, Terminal, accepted, arguments, awaited, sandbox};
use crate::host::{REVISIONS, STATELESS};
use crate::sandbox::{Sandbox, assert_has, column, tool};

fn start_task(s: &Sandbox, args: &[&str]) -> String {
    s.run(&[&["call", "fix.work", "--task", "--json"], args].concat()).json()["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn every_revision_is_spoken_and_what_is_unknown_passes_through() {
    let block = json!({"type": "hologram", "depth": 3, "_meta": {"x/y": 1}});
    let result = json!({"content": [block], "future": {"a": [1]}});
    for revision in REVISIONS {
        let s = sandbox(revision, json!({}));
        assert_eq!(s.run(&["call", "fix.reply", "--raw", &result.to_string()]).json(), result);
        assert_eq!(s.run(&["call", "fix.reply", &result.to_string()]).json(), block);
        assert_eq!(s.run(&["resources", "--json"]).json()[0]["future"], 1);
        assert_eq!(s.instances("protocol"), json!([revision]));
    }
}

#[test]
fn a_pin_is_that_revision_or_none() {
    for pin in REVISIONS {
        let s = sandbox(if pin == STATELESS { pin } else { HANDSHAKE }, json!({"protocol": pin}));
        s.run(&["call", "fix.finish"]).ok();
        assert_eq!(s.instances("protocol"), json!([pin]));
    }
    for (revision, pin) in [("2025-03-26", HANDSHAKE), (HANDSHAKE, STATELESS), (STATELESS, HANDSHAKE)] {
        let stderr = sandbox(revision, json!({"protocol": pin})).run(&["call", "fix.finish"]).fails(1);
        assert_has(&stderr, &format!("it is pinned to {pin}"));
    }
}

#[test]
fn an_sse_server_works_whether_or_not_its_entry_says_so() {
    for mut entry in [json!({"type": "sse"}), json!({})] {
        let s = Sandbox::new();
        let mut server = s.program(tool("python"));
        server.args(arguments(&s, "2024-11-05", &["--sse"])).stdin(Stdio::piped()).stderr(Stdio::null());
        let mut server = server.spawn().unwrap();
        let url = format!("http://127.0.0.1:{}/sse", s.await_event("port "));
        (entry["url"], entry["headers"]) = (json!(url), json!({"X-Key": "k"}));
        s.servers(json!({"fix": entry}));
        let id = awaited(s.run(&["call", "fix.ask", "for=form"]));
        assert_eq!(s.run(&["elicit", "decline", &id]).json(), json!([{"action": "decline"}]));
        assert_eq!(s.await_event("key "), "k");
        server.wait().unwrap();
        s.run(&["call", "fix.finish"]).fails(1);
    }
}

#[test]
fn a_one_off_needs_no_config_and_stays_warm() {
    let s = Sandbox::new();
    let command =
        format!("KEY=1 '{}' '{}'", tool("python").display(), arguments(&s, STATELESS, &[]).join("' '"));
    assert_has(&s.run(&["ls", "--stdio", &command]).ok(), "server (10 tools");
    assert_has(&s.run(&["types", "--stdio", &command, "finish"]).ok(), "finish(");
    assert_eq!(s.run(&["call", "--stdio", &command, "finish"]).ok(), "ran finish\n");
    let id = awaited(s.run(&["call", "--stdio", &command, "server.ask", "for=form"]));
    assert_eq!(s.run(&["elicit", "decline", &id]).json(), json!([{"action": "decline"}]));
    assert_has(&s.run(&["ls", "--stdio", "'open"]).fails(2), "not closed");
    assert_eq!(s.count("start"), 1);
}

#[test]
fn a_one_off_leaves_the_configured_servers_running() {
    let s = Sandbox::with_options(json!({"scope": "session"}));
    s.run_as("me", &["call", "fix.set", "kept=yes"]).ok();
    let command = format!("'{}' '{}'", tool("python").display(), arguments(&s, STATELESS, &[]).join("' '"));
    s.run(&["ls", "--stdio", &command]).ok();
    assert_eq!(s.run_as("me", &["call", "fix.get"]).json(), json!({"kept": "yes"}));
}

#[test]
fn a_one_off_at_a_url_gets_its_headers() {
    let s = Sandbox::new();
    let remote = crate::http::Remote::start(&s, &["--http", "json", "--token", "hunter2"], json!({}));
    let url = format!("{}/mcp", remote.origin);
    let call = |header| s.run(&["call", "--url", &url, "-H", header, "echo", "n=1"]);
    assert_eq!(call("Authorization: Bearer hunter2").json(), json!({"n": 1}));
    assert_has(&call("Authorization: Bearer wrong").fails(1), "401");
    assert_has(&call("hunter2").fails(2), "NAME: VALUE");
}

#[test]
fn progress_is_a_bar_on_a_terminal_and_nothing_elsewhere() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let mut terminal = Terminal::run(&s, &["call", "fix.progress"]);
        terminal.shows("[#####               ]  25% digging").shows("ran progress");
        assert_eq!(terminal.exit_code(), Some(0));
        assert_eq!(s.run(&["call", "fix.progress"]).stderr, "");
    }
}

#[test]
fn an_interrupt_cancels_a_call_and_a_task_that_it_waits_for() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        for (call, begun, ended) in
            [("fix.hang", "call hang", "cancelled"), ("fix.work", "looked", "task cancelled")]
        {
            let mut terminal = Terminal::run(&s, &["call", call]);
            s.await_event(begun);
            assert_ne!(terminal.types("\x03").exit_code(), Some(0));
            s.await_event(ended);
        }
    }
}

#[test]
fn a_task_is_started_followed_and_collected_by_its_own_session() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let id = start_task(&s, &[]);
        assert_eq!(s.run(&["task"]).ok(), format!("{id} fix.work working digging\n"));
        assert_eq!(s.run_as("other", &["task", "--json"]).json(), json!([]));
        assert_has(&s.run_as("other", &["task", "cancel", &id]).fails(1), "no task");
        assert_has(&s.run(&["task", "result", &id, "--timeout", "100ms"]).fails(124), "the task goes on");
        s.run(&["call", "fix.finish"]).ok();
        assert_eq!(s.run(&["task", "get", &id, "--json"]).json()["status"], "completed");
        assert_eq!(s.run(&["task", "result", &id]).ok(), "dug\n");
        s.run(&["task", "cancel", &start_task(&s, &[])]).ok();
        assert_eq!(column(&s.run(&["task", "list", "--json"]).json(), "id"), json!([]));
        assert_eq!(s.count("task cancelled"), 1);
    }
}

#[test]
fn a_tasks_question_keeps_for_whoever_waits_for_it() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let answer = |id: String| s.run(&["elicit", "answer", &id, r#"{"name": "Ada"}"#, "--json"]).json();
        let answered = json!([accepted("Ada", 30)]);
        assert_eq!(answer(awaited(s.run(&["call", "fix.work", "for=form"]))), answered);
        let task = answer(awaited(s.run(&["call", "fix.work", "first=form", "for=form", "--task"])));
        assert_eq!(answer(awaited(s.run(&["task", "result", task["id"].as_str().unwrap()]))), answered);
    }
}

#[test]
fn a_task_whose_question_no_one_can_answer_is_cancelled() {
    let s = sandbox(STATELESS, json!({}));
    assert_has(&s.run(&["call", "fix.work", "for=sample"]).fails(1), "there is no model");
    assert_eq!(s.count("task cancelled"), 1);
}

#[test]
fn a_task_is_asked_for_only_where_there_can_be_one() {
    let s = sandbox(HANDSHAKE, json!({}));
    assert_has(&s.run(&["call", "fix.finish", "--task"]).fails(2), "does not run this tool as a task");
    assert_has(&s.run(&["--no-daemon", "call", "fix.work", "--task"]).fails(2), "without the daemon");
    assert_eq!(sandbox(STATELESS, json!({})).run(&["call", "fix.finish", "--task"]).ok(), "ran finish\n");
}

#[test]
fn a_changed_list_is_fetched_again() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        s.run(&["ls"]).ok();
        s.await_event(if era == STATELESS { "listening" } else { "listed" });
        s.run(&["call", "fix.grow"]).ok();
        s.await_event("listed 11");
        // The reply to this comes after the list.
        s.run(&["call", "fix.finish"]).ok();
        assert_has(&s.run(&["types", "fix"]).ok(), "grown(");
    }
}

#[test]
fn a_list_is_kept_for_as_long_as_its_server_says() {
    for (ttl, is_seen) in [("1", true), ("3600000", false)] {
        let s = Sandbox::new();
        s.servers(
            json!({"fix": {"command": tool("python"), "args": arguments(&s, STATELESS, &["--ttl", ttl])}}),
        );
        s.run(&["call", "fix.grow"]).ok();
        assert_eq!(s.run(&["types", "fix"]).ok().contains("grown("), is_seen, "{ttl}");
    }
}

#[test]
fn a_watcher_hears_of_its_own_resource_until_it_leaves() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        let mut watcher = s.spawn(&["resources", "fix", "note:a", "--watch"]);
        let mut line = String::new();
        BufReader::new(watcher.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_has(&line, "Watching");
        for uri in ["uri=note:b", "uri=note:a"] {
            s.run(&["call", "fix.touch", uri]).ok();
        }
        assert_eq!(
            BufReader::new(watcher.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(),
            "note:a"
        );
        watcher.kill().and_then(|()| watcher.wait()).unwrap();
        s.await_event(if era == STATELESS { "cancelled" } else { "unsubscribed" });
    }
}

#[test]
fn a_watcher_ends_when_its_server_cancels_the_subscription() {
    let s = sandbox(STATELESS, json!({}));
    let mut watcher = s.spawn(&["resources", "fix", "note:last", "--watch"]);
    BufReader::new(watcher.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    s.run(&["call", "fix.touch", "uri=note:last"]).ok();
    assert_eq!(s.finish(watcher).ok(), "note:last\n");
}

#[test]
fn templates_and_prompts_are_completed() {
    for era in ERAS {
        let s = sandbox(era, json!({}));
        assert_has(&s.run(&["resources"]).ok(), "fix note:{id} // any");
        assert_eq!(
            s.run(&["resources", "fix", "note:{id}", "--complete", "id=a"]).ok(),
            "note:{id}\nid\na\n"
        );
        let completion: Value =
            s.run(&["prompts", "fix.greet", "who=Ada", "--complete", "how=w", "--json"]).json();
        assert_eq!(completion, json!({"values": ["greet", "how", "w", "Ada"]}));
    }
}

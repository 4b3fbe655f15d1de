//! `mcpx top`, on a pseudo-terminal of 80 by 24 whose output goes to a terminal emulator.

use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::sandbox::{MCPX, Sandbox, assert_has, tool};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

struct Top {
    child: Child,
    output: Receiver<Vec<u8>>,
    emulator: vt100::Parser,
    written: Vec<u8>,
}

impl Top {
    fn open(s: &Sandbox) -> Self {
        let relay = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut command = s.program(tool("python"));
        command.args(["-c", relay, "/bin/sh", "-c", "stty rows 24 cols 80 && exec \"$0\" top", MCPX]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdout = child.stdout.take().unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stdout.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        let [rows, columns] = [24, 80].map(|size| size.try_into().unwrap());
        Self { child, output, emulator: vt100::Parser::new(rows, columns, 0), written: Vec::new() }
    }

    fn screen(&self) -> String {
        self.emulator.screen().rows(0, 80).collect::<Vec<_>>().join("\n")
    }

    /// Waits until one line of the screen has all of these.
    #[track_caller]
    fn shows(&mut self, parts: &[&str]) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        while !self.screen().lines().any(|line| parts.iter().all(|part| line.contains(part))) {
            let Ok(bytes) = self.output.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            else {
                panic!("{parts:?} is not on the screen:\n{}", self.screen());
            };
            self.emulator.process(&bytes);
            self.written.extend(bytes);
        }
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Quits, and checks that the terminal is as it was.
    fn quit(&mut self) {
        self.types("q");
        for bytes in &self.output {
            self.emulator.process(&bytes);
        }
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
        assert!(!self.emulator.screen().alternate_screen() && !self.emulator.screen().hide_cursor());
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_person_watches_a_call_and_cancels_it() {
    let s = Sandbox::with_fixture(&[]);
    s.run_as("bob", &["call", "fix.fail"]).fails(1);
    let mut top = Top::open(&s);
    top.shows(&["fix", "ready", "global", "~", "MiB"]).shows(&["fix.fail", "bob", "tool-error"]);
    let call = s.hanging_call("ada");
    top.shows(&["fix", "busy"]).shows(&["now", "fix.hang", "ada", "running"]).shows(&["Sessions (2)"]);
    top.types("\t\tc").shows(&["Cancel this call?"]).shows(&["y yes"]).types("y");
    assert_has(&s.finish(call).fails(1), "it was cancelled by top in");
    top.shows(&["fix.hang", "ada", "cancelled"]).quit();
}

#[test]
fn a_person_restarts_and_stops_another_sessions_instance() {
    let s = Sandbox::with_options(json!({"scope": "session"}));
    let call = s.hanging_call("ada");
    let mut top = Top::open(&s);
    top.shows(&["fix", "busy", "ada"]).types("r").shows(&["That ends fix.hang (session ada"]).types("y");
    s.finish(call).fails(1);
    s.await_event("start");
    top.shows(&["Restarted. That ended 1 call."]).shows(&["fix", "ready", "ada"]);
    assert_has(&s.run_as("ada", &["call", "fix.get"]).fails(1), "its state was lost");
    top.types("s").shows(&["Stop this instance?"]).types("y").shows(&["Instances (0)"]).quit();
}

#[test]
fn a_person_approves_only_a_call_that_was_shown() {
    let s = Sandbox::with_fixture(&[]);
    s.configure(json!({"policy": [{"action": "ask", "tools": "fix.echo"}]}));
    let mut top = Top::open(&s);
    top.shows(&["0 instances"]);
    let call = s.spawn(&["--session", "ada", "call", "fix.echo", "id=hush"]);
    top.shows(&["1 call to approve"]).shows(&["fix.echo", "waits for approval"]);
    top.types("a").shows(&["arguments:", r#"{"id":"hush"}"#]).shows(&["y allow once"]).types("y");
    assert_has(&s.finish(call).ok(), "hush");
    top.shows(&["Allowed once."]).quit();
}

#[test]
fn text_from_servers_and_callers_cannot_control_the_terminal() {
    const ATTACK: &str = "\u{1b}]0;own\u{7}\u{9b}2J\u{202e}";
    let s = Sandbox::with_fixture(&[]);
    let noise = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "error", "data": format!("log{ATTACK}")}});
    let lines = format!("{noise}\n{{\"id\": $ID, \"result\": {{}}}}");
    s.run_as(&format!("s{ATTACK}"), &["call", "fix.raw", &json!({"line": lines}).to_string()]).ok();
    s.run(&["call", &format!("fix.t{ATTACK}")]).fails(1);
    let mut top = Top::open(&s);
    top.shows(&["Sessions (1)"]).shows(&["fix.t", "refused"]).types("l").shows(&[r"log\u{1b}]0;own"]);
    let written = String::from_utf8_lossy(&top.written).into_owned();
    assert!(!written.contains("\u{1b}]") && !written.contains(['\u{7}', '\u{9b}', '\u{202e}']));
    top.types("q").shows(&["Instances"]).quit();
}

#[test]
fn three_hundred_instances_can_be_scrolled_and_one_of_them_stopped() {
    let s = Sandbox::new();
    let adapter =
        |number| (format!("server{number:03}"), json!({"command": "true", "tools": [{"name": "run"}]}));
    s.write(
        "home/.config/mcpx/config.json",
        json!({"adapters": (1..=300).map(adapter).collect::<Value>()}).to_string(),
    );
    s.run(&["ls"]).ok();
    let mut top = Top::open(&s);
    top.shows(&["Instances (1 of 300)"]).shows(&["server001", "ready"]).shows(&["q quit"]);
    top.types("Gk").shows(&["Instances (299 of 300)"]).shows(&["server299", "ready"]);
    // The selection stays on its instance when another one goes.
    s.run(&["stop", "server001"]).ok();
    top.shows(&["Instances (298 of 299)"]).types("s").shows(&["Stop this instance?"]).shows(&["server299"]);
    top.types("y").shows(&["298 instances"]).quit();
    assert!(!s.instances("namespace").as_array().unwrap().contains(&json!("server299")));
}

#[test]
fn it_outlasts_the_daemon_and_does_not_start_another() {
    let s = Sandbox::with_fixture(&[]);
    assert_has(&s.run(&["top"]).fails(2), "top needs a terminal");
    let mut top = Top::open(&s);
    top.shows(&["0 instances"]);
    s.run(&["stop"]).ok();
    top.shows(&["mcpx is not running"]);
    assert_eq!(s.run(&["status", "--json"]).json()["running"], false);
    s.run(&["call", "fix.echo"]).ok();
    top.shows(&["fix.echo", "ok"]).quit();
}

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::host::Host;
use crate::sandbox::{Sandbox, assert_has, column, kill};

#[test]
fn twenty_first_commands_share_one_daemon_and_one_server() {
    for has_stale_socket in [false, true] {
        let s = Sandbox::with_fixture(&[]);
        if has_stale_socket {
            std::fs::create_dir(s.path("state")).unwrap();
            drop(UnixListener::bind(s.path("state/daemon.sock")).unwrap());
        }
        let commands: Vec<_> = (0..20).map(|n| s.spawn(&["call", "fix.echo", &format!("n={n}")])).collect();
        for (n, command) in commands.into_iter().enumerate() {
            assert_eq!(s.finish(command).json(), json!({"n": n}));
        }
        assert_eq!(s.path("state").metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!((s.read("state/daemon.log").matches(" is ready").count(), s.count("start")), (1, 1));
    }
}

#[test]
fn status_and_stop_never_start_the_daemon() {
    let s = Sandbox::new();
    assert_eq!(s.run(&["status", "--json"]).json()["running"], false);
    assert_eq!(s.run(&["stop"]).ok(), "not running\n");
    assert!(!s.path("state").exists());
}

#[test]
fn listing_again_and_again_starts_one_server_which_goes_when_idle() {
    let s = Sandbox::new();
    s.servers(json!({"fix": s.fixture_with(&[], json!({"mcpx": {"idleTimeout": "100ms"}}))}));
    for _ in 0..50 {
        s.run(&["ls"]).ok();
    }
    s.await_event("gone");
    assert_eq!(s.count("start"), 1);
}

#[test]
fn a_server_that_forks_and_ignores_everything_ends_whole() {
    for ending in ["stop", "idle", "sigkill"] {
        let s = Sandbox::new();
        let fixture = s.fixture(&["--stubborn"]);
        let mut args = vec![json!("-c"), json!(r#""$0" "$@"; true"#), fixture["command"].clone()];
        args.extend(fixture["args"].as_array().unwrap().clone());
        s.servers(json!({"fix": {"command": "sh", "args": args, "mcpx": {"idleTimeout": if ending == "idle" { "100ms" } else { "1h" }}}}));
        s.run(&["call", "fix.echo"]).ok();
        match ending {
            "stop" => drop(s.run(&["stop"]).ok()),
            "sigkill" => s.kill_daemon(),
            _ => {}
        }
        s.await_event("gone");
        s.run(&["call", "fix.echo"]).ok();
    }
}

#[test]
fn a_call_in_flight_keeps_its_server_past_the_idle_time() {
    let s = Sandbox::new();
    s.servers(
        json!({"fix": s.fixture_with(&[], json!({"mcpx": {"idleTimeout": "10ms", "callTimeout": "600ms"}}))}),
    );
    assert_has(&s.run(&["call", "fix.hang"]).fails(124), "no answer within 600ms");
}

#[test]
fn a_call_that_a_killed_daemon_had_taken_is_not_sent_again() {
    let s = Sandbox::with_fixture(&[]);
    let waiting = s.spawn(&["call", "fix.hang"]);
    s.await_event("call hang");
    s.kill_daemon();
    assert_has(&s.finish(waiting).fails(1), "may have run");
    assert_eq!(s.count("call hang"), 1);
}

#[test]
fn no_call_is_lost_or_doubled_while_the_daemon_is_stopped_again_and_again() {
    let s = Sandbox::with_fixture(&[]);
    for n in 0..15 {
        let commands = [
            s.spawn(&["call", "fix.echo", &format!("n={n}")]),
            s.spawn(&["stop"]),
            s.spawn(&["call", "fix.echo"]),
        ];
        let [first, ..] = commands.map(|command| s.finish(command).ok());
        assert_eq!(first, format!("{{\"n\": {n}}}\n"));
    }
    assert_eq!(s.count("call echo"), 30);
}

#[test]
fn restart_replaces_the_instance_and_fails_its_calls() {
    let s = Sandbox::new();
    s.servers(json!({"fix": s.fixture(&[]), "unused": s.fixture(&[])}));
    let before = s.run(&["call", "fix.whoami"]).json()["pid"].clone();
    let waiting = s.spawn(&["call", "fix.hang"]);
    s.await_event("call hang");
    assert_eq!(column(&s.run(&["restart", "--json"]).json(), "namespace"), json!(["fix"]));
    assert_has(&s.finish(waiting).fails(1), "stopped during the call");
    assert_ne!(s.run(&["call", "fix.whoami"]).json()["pid"], before);
}

#[test]
fn without_a_daemon_a_command_still_works_and_leaves_nothing() {
    let s = Sandbox::with_fixture(&[]);
    let run = s.run(&["--no-daemon", "exec", "return (await fix.whoami()).pid === (await fix.whoami()).pid"]);
    assert_has(&run.stderr, "servers will keep no state");
    assert_eq!(run.ok(), "true\n");
    s.await_event("gone");
    assert!(!s.path("state/daemon.sock").exists());
}

#[test]
fn the_daemon_leaves_once_its_last_server_has() {
    let s = Sandbox::new();
    let config = json!({"mcpServers": {"fix": s.fixture(&[])}, "pool": {"idleTimeout": "300ms"}, "daemon": {"idleTimeout": "1s"}});
    s.write("home/.mcpx.json", config.to_string());
    s.run(&["call", "fix.echo"]).ok();
    let log = s.follow_log(&[], "is stopping: idle");
    assert_has(&log, "fix ended: idle");
}

#[test]
fn an_upgraded_daemon_gives_way_but_not_under_a_running_command() {
    let s = Sandbox::with_fixture(&[]);
    let install = || s.install_mcpx("project/mcpx");
    let ls = || s.finish(s.program(s.path("project/mcpx")).arg("ls").spawn().unwrap()).ok();
    install();
    ls();
    let (old, waiting) = (s.daemon_pid(), s.spawn(&["call", "fix.hang"]));
    s.await_event("call hang");
    install();
    ls();
    assert_eq!(s.daemon_pid(), old);
    kill(waiting.id().into(), Signal::TERM);
    s.finish(waiting);
    s.await_event("cancelled");
    ls();
    assert_ne!(s.daemon_pid(), old);
}

#[test]
fn a_daemon_whose_binary_was_replaced_still_runs_scripts() {
    let s = Sandbox::new();
    let mcpx = s.install_mcpx("project/mcpx");
    s.finish(s.program(mcpx).arg("ls").spawn().unwrap()).ok();
    let daemon = s.daemon_pid();
    // While another client is connected, the daemon does not give way.
    let _other = UnixStream::connect(s.path("state/daemon.sock")).unwrap();
    s.install_mcpx("project/mcpx");
    assert_eq!(s.run(&["exec", "--remote", "return 1"]).ok(), "1\n");
    assert_eq!(s.daemon_pid(), daemon);
}

#[test]
fn the_daemons_own_path_and_variables_fill_in_behind_the_callers() {
    let s = Sandbox::new();
    s.write("home/secrets", "A=file\nB=file");
    let daemon = json!({"environmentFile": "~/secrets", "extraPath": "~/extra"});
    let fix = s.fixture_with(&[], json!({"env": {"BOTH": "${A} ${B}"}}));
    s.write("home/.mcpx.json", json!({"mcpServers": {"fix": fix}, "daemon": daemon}).to_string());
    s.write("project/.mcpx.json", r#"{"daemon": {"extraPath": "/theirs"}}"#);
    s.run(&["trust"]).ok();
    let run = s.run_with(&["call", "fix.whoami"], |command| command.env("A", "caller").env("PATH", "/bin"));
    assert_has(&run.stderr, "a project cannot set up the daemon");
    let env = &run.json()["env"];
    assert_eq!(
        (&env["BOTH"], &env["PATH"], &env["B"]),
        (&json!("caller file"), &json!("/bin:$ROOT/home/extra"), &Value::Null)
    );
}

#[test]
fn a_daemon_whose_socket_was_removed_is_ended_by_its_successor_or_by_stop() {
    for next in [&["call", "fix.echo"][..], &["stop"]] {
        let s = Sandbox::with_fixture(&[]);
        s.run(&["call", "fix.echo"]).ok();
        std::fs::remove_file(s.path("state/daemon.sock")).unwrap();
        s.run(next).ok();
        s.await_event("gone");
    }
}

#[test]
fn a_daemon_whose_directory_was_removed_ends_by_itself() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    // The daemon may log its end in there while the files go.
    std::fs::rename(s.path("state"), s.path("trash")).unwrap();
    let _ = std::fs::remove_dir_all(s.path("trash"));
    s.await_event("gone");
    s.run(&["call", "fix.echo"]).ok();
}

#[test]
fn a_stuck_daemon_is_reported_and_can_be_replaced() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    let stuck = s.daemon_pid();
    kill(stuck, Signal::STOP);
    let commands: [&[&str]; 3] =
        [&["call", "fix.echo"], &["exec", "return 1"], &["exec", "--remote", "return 1"]];
    // More calls than there are connections, so some have not even been sent.
    let batch =
        s.spawn(&["batch", "--timeout", "10ms", &json!(vec![json!({"tool": "fix.echo"}); 300]).to_string()]);
    let waiting = commands.map(|command| s.spawn(&[command, &["--timeout", "10ms"]].concat()));
    assert_has(&s.run(&["doctor"]).stdout, &format!("does not answer\n         fix: kill -KILL {stuck}"));
    for command in waiting {
        assert_has(&s.finish(command).fails(124), &format!("kill -KILL {stuck}"));
    }
    assert_eq!(s.finish(batch).stdout.matches(&format!("kill -KILL {stuck}")).count(), 300);
    let successor = s.spawn(&["daemon", "--replace"]);
    s.await_event("gone");
    s.run(&["call", "fix.echo"]).ok();
    assert_eq!(s.daemon_pid(), u64::from(successor.id()));
    s.run(&["stop"]).ok();
    s.finish(successor).ok();
}

#[test]
fn a_command_is_told_of_a_daemon_that_gets_stuck_between_its_requests() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    let stuck = s.daemon_pid();
    // A refused script has its types fetched afresh.
    s.write_program("project/node_modules/.bin/tsc", &format!("#!/bin/sh\nkill -STOP {stuck}\nexit 1\n"));
    let run = s.run_having(&[], &["exec", "--typecheck", "--timeout", "10ms", "await fix.echo()"]);
    kill(stuck, Signal::CONT);
    assert_has(&run.fails(124), &format!("kill -KILL {stuck}"));
}

#[test]
fn a_host_and_a_login_are_told_of_a_stuck_daemon_and_the_host_can_leave() {
    let s = Sandbox::with_fixture(&[]);
    let mut host = Host::new(s.command(&["serve"]), "2025-11-25", json!({}));
    let call = json!({"name": "mcpx_call", "arguments": {"tool": "fix.echo"}});
    host.result("tools/call", call.clone());
    let stuck = s.daemon_pid();
    kill(stuck, Signal::STOP);
    let login = s.spawn(&["auth", "login", "fix"]);
    let unlimited = s.spawn(&["call", "fix.echo", "--timeout", "0s"]);
    let (result, login, unlimited) = (host.result("tools/call", call), s.finish(login), s.finish(unlimited));
    drop(host);
    kill(stuck, Signal::CONT);
    assert_eq!(result["isError"], true);
    for said in [result["content"][0]["text"].as_str().unwrap(), &login.fails(124), &unlimited.fails(124)] {
        assert_has(said, &format!("kill -KILL {stuck}"));
    }
}

#[test]
fn a_second_daemon_is_refused() {
    let s = Sandbox::new();
    s.run(&["ls"]).ok();
    assert_has(&s.run(&["daemon"]).fails(1), "a daemon already listens");
}

#[test]
fn a_damaged_cache_rebuilds_itself() {
    let s = Sandbox::with_fixture(&[]);
    s.write("state/catalogs-2.db", "not a database ".repeat(500));
    for cached in [false, true] {
        assert_eq!(column(&s.run(&["ls", "--json"]).json(), "cached"), json!([cached]));
        s.run(&["stop"]).ok();
    }
}

#[test]
fn a_cache_that_is_emptied_or_removed_under_the_daemon_is_filled_again() {
    // Of a database, and of the files beside it: whether each is removed, or else emptied.
    for is_removed in [[false, false], [false, true], [true, false], [true, true]] {
        let s = Sandbox::with_fixture(&[]);
        s.run(&["call", "fix.echo"]).ok();
        let daemon = s.daemon_pid();
        for file in std::fs::read_dir(s.path("state")).unwrap().map(|entry| entry.unwrap().path()) {
            match file.to_str().unwrap().split_once(".db") {
                Some((_, suffix)) if is_removed[usize::from(!suffix.is_empty())] => {
                    std::fs::remove_file(file).unwrap()
                }
                Some(_) => std::fs::write(file, "").unwrap(),
                None => {}
            }
        }
        s.run(&["restart"]).ok();
        s.run(&["refresh"]).ok();
        assert_eq!(s.daemon_pid(), daemon);
        s.run(&["stop"]).ok();
        assert_eq!(column(&s.run(&["ls", "--json"]).json(), "cached"), json!([true]));
    }
}

#[test]
fn a_killed_daemons_directories_go_with_the_next_one() {
    let s = Sandbox::with_fixture(&["{{tmpdir}}"]);
    let dirs = || std::fs::read_dir(s.path("state/tmp")).unwrap().count();
    s.run(&["call", "fix.echo"]).ok();
    s.run(&["stop"]).ok();
    let mut gone = s.spawn(&["--version"]);
    gone.wait().unwrap();
    s.write(&format!("state/tmp/{}-left/profile", gone.id()), "");
    s.run(&["ls"]).ok();
    s.run(&["stop"]).ok();
    assert_eq!(dirs(), 0);
}

#[test]
fn the_api_is_plain_http_and_streams_progress() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["ls"]).ok();
    let post = |path: &str, params: Value| {
        let env = json!({"HOME": s.path("home"), "MCPX_SYSTEM_CONFIG": s.path("none")});
        let body = json!({"caller": {"cwd": s.path("project"), "env": env}, "params": params}).to_string();
        let mut socket = UnixStream::connect(s.path("state/daemon.sock")).unwrap();
        write!(socket, "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        BufReader::new(socket)
    };
    let mut reply = String::new();
    post("/v2/ls", json!({})).read_to_string(&mut reply).unwrap();
    assert_has(&reply, "404 Not Found");

    let mut lines = post("/v1/call", json!({"tool": "fix.progress"})).lines().map_while(Result::ok);
    let first = lines.find(|line| line.starts_with('{')).unwrap();
    assert_eq!(first, r#"{"notice":{"type":"progress","progress":1,"total":2,"message":null}}"#);
    drop(lines);
    s.await_event("cancelled");
}

#[test]
#[cfg(target_os = "linux")]
fn a_request_that_a_stopping_daemon_leaves_unread_is_never_taken_for_a_lost_one() {
    let s = Sandbox::new();
    for _ in 0..20 {
        s.run(&["ls"]).ok();
        let mut line = UnixStream::connect(s.path("state/daemon.sock")).unwrap();
        let mut ask = || {
            let mut reply = [0; 4096];
            line.write_all(b"POST /v1/ls HTTP/1.1\r\nhost: mcpx\r\ncontent-length: 0\r\n\r\n")?;
            line.read(&mut reply).map(|length| String::from_utf8_lossy(&reply[..length]).into_owned())
        };
        ask().unwrap();
        let stop = s.spawn(&["stop"]);
        // A reset or a broken pipe tells a client to send it again. An end of file does not.
        while let Ok(reply) = ask() {
            assert_ne!(reply, "");
            if reply.contains("connection: close") {
                break;
            }
        }
        s.finish(stop).ok();
    }
}

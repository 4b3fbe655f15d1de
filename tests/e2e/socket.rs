//! The daemon's socket when it is crowded, abandoned or unserved, as Linux and macOS each have it.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::{Flock, FlockType, Signal, fcntl_getlk};
use serde_json::json;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::sandbox::{MCPX, Sandbox, assert_has, kill};

const SOCKET: &str = "state/daemon.sock";

fn bind(s: &Sandbox) -> UnixListener {
    std::fs::create_dir(s.path("state")).unwrap();
    UnixListener::bind(s.path(SOCKET)).unwrap()
}

/// Connects and hangs up until the socket's queue is full.
fn fill_queue(s: &Sandbox) {
    let connect = || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        socket.connect(&SockAddr::unix(s.path(SOCKET))?)
    };
    assert!((0..5000).any(|_| connect().is_err()));
}

#[test]
fn the_daemon_serves_a_socket_whose_name_is_padded_as_launchds_is() {
    let s = Sandbox::with_fixture(&[]).like_macos();
    let mut daemon = s.program("/bin/sh");
    daemon.args(["-c", r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" daemon 3<&0 </dev/null"#, MCPX]);
    let child = daemon.stdin(OwnedFd::from(bind(&s))).spawn().unwrap();
    drop(daemon);
    s.run(&["call", "fix.echo"]).ok();
    let status = s.run(&["status", "--json"]).json();
    assert_eq!((&status["pid"], &status["activated"]), (&json!(child.id()), &json!(true)));
    s.run(&["stop"]).ok();
    s.finish(child).ok();
}

#[test]
fn a_command_ends_on_a_socket_that_is_never_served() {
    let s = Sandbox::with_fixture(&[]);
    let _listener = bind(&s);
    let error = s.run(&["call", "fix.echo", "--timeout", "10ms"]).fails(124);
    assert_has(&error, "no daemon has started to serve $ROOT/state/daemon.sock");
    assert_has(&s.run(&["doctor"]).stdout, "another program holds $ROOT/state/daemon.sock");
}

#[test]
fn a_command_ends_on_an_unserved_socket_whose_queue_is_full() {
    for s in [Sandbox::with_fixture(&[]), Sandbox::with_fixture(&[]).like_macos()] {
        let listener = Socket::from(bind(&s));
        listener.listen(1).unwrap();
        fill_queue(&s);
        assert_has(&s.run(&["call", "fix.echo", "--timeout", "10ms"]).fails(124), "no daemon has started");
    }
}

#[test]
fn a_slow_call_through_a_forwarded_socket_is_left_to_the_daemon() {
    let s = Sandbox::with_fixture(&[]);
    s.run(&["call", "fix.echo"]).ok();
    // As with any forwarded socket, the daemon's lock file is not beside this one.
    std::os::unix::fs::symlink(s.path(SOCKET), s.path("forwarded.sock")).unwrap();
    let endpoint = format!("unix:{}", s.path("forwarded.sock").display());
    let calls = json!([{"tool": "fix.hang"}]).to_string();
    let run = s.run_with(&["batch", "--timeout", "1s", &calls], |command| {
        command.env("MCPX_DAEMON_ENDPOINT", endpoint)
    });
    assert_has(&run.stdout, "no answer within 1s");
}

#[test]
fn a_daemon_whose_queue_is_full_is_waited_for_and_not_replaced() {
    let s = Sandbox::with_fixture(&[]).like_macos();
    s.run(&["call", "fix.echo"]).ok();
    let daemon = s.daemon_pid();
    kill(daemon, Signal::STOP);
    fill_queue(&s);
    let patient = s.spawn(&["call", "fix.echo"]);
    let hasty = s.run(&["call", "fix.echo", "--timeout", "10ms"]);
    kill(daemon, Signal::CONT);
    assert_has(&hasty.fails(124), "the daemon is running, and does not answer");
    s.finish(patient).ok();
    assert_eq!((s.daemon_pid(), s.count("start")), (daemon, 1));
}

#[test]
fn abandoned_connections_are_not_failures_to_accept() {
    let s = Sandbox::new().like_macos();
    s.run(&["ls"]).ok();
    let daemon = s.daemon_pid();
    kill(daemon, Signal::STOP);
    for _ in 0..10 {
        UnixStream::connect(s.path(SOCKET)).unwrap();
    }
    kill(daemon, Signal::CONT);
    s.run(&["ls"]).ok();
    let log = s.read("state/daemon.log");
    assert!(!log.contains("connection"), "{log}");
}

#[test]
fn a_stopping_daemon_keeps_its_lock_while_it_has_a_call() {
    let s = Sandbox::with_fixture(&[]).like_macos();
    let mut call = s.spawn(&["call", "fix.hang"]);
    s.await_event("call hang");
    let daemon = s.daemon_pid();
    kill(daemon, Signal::TERM);
    s.follow_log(&[], "is stopping");
    let file = std::fs::File::open(s.path("state/daemon.sock.alive")).unwrap();
    let holder = fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).unwrap().and_then(|lock| lock.pid);
    call.kill().and_then(|()| call.wait()).unwrap();
    assert_eq!(holder.map(|pid| pid.as_raw_pid() as u64), Some(daemon));
    s.await_event("gone");
}

#[test]
fn a_stopping_daemon_tells_a_kept_connection_that_its_next_request_is_unread() {
    let s = Sandbox::new().like_macos();
    s.run(&["ls"]).ok();
    let mut kept = UnixStream::connect(s.path(SOCKET)).unwrap();
    kept.write_all(b"POST /v1/status HTTP/1.1\r\nhost: mcpx\r\nuser-agent: mcpx/0.0.0\r\n\r\n").unwrap();
    kept.read_exact(&mut [0]).unwrap();
    s.run(&["stop"]).ok();
    let mut replies = String::new();
    kept.read_to_string(&mut replies).unwrap();
    let (_, last) = replies.split_once("HTTP/1.1 503 Service Unavailable\r\n").expect(&replies);
    assert_has(last, r#"{"error":{"kind":"stopping""#);
}

#[test]
fn a_script_loses_no_call_to_a_stopping_daemon_on_macos() {
    let s = Sandbox::with_fixture(&[]).like_macos();
    let mut script = s.spawn(&["exec", "for (let n = 0; n < 300; n++) await fix.echo({ n })"]);
    while script.try_wait().unwrap().is_none() {
        s.run(&["stop"]).ok();
        s.run(&["call", "fix.get"]).ok();
    }
    s.finish(script).ok();
    assert_eq!(s.count("call echo"), 300);
}

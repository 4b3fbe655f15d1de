//! mcpx as Homebrew lays it out, with the agent of `brew services` under a stand-in for `launchctl`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_has};

const OPT: &str = "home/brew/opt/mcpx";
const AGENT: &str = "home/Library/LaunchAgents/homebrew.mxcl.mcpx.plist";

fn with_brew_services() -> Sandbox {
    let s = Sandbox::with_fixture(&[]).like_macos();
    s.write_program("bin/launchctl", include_str!("../fixtures/launchctl"));
    // The agent uses the default state directory, and the sandbox ends the daemon that is in its own.
    fs::create_dir_all(s.path("home/.local/state/mcpx")).unwrap();
    symlink("home/.local/state/mcpx", s.path("state")).unwrap();
    install(&s, "1.0");
    let program = s.path(OPT).join("bin/mcpx");
    let words =
        [program.to_str().unwrap(), "daemon", "--replace"].map(|word| format!("<string>{word}</string>"));
    s.write(
        AGENT,
        format!("<plist><dict><key>ProgramArguments</key><array>{}</array></dict></plist>", words.concat()),
    );
    s
}

fn install(s: &Sandbox, version: &str) {
    let _ = fs::remove_dir_all(s.path("home/brew/Cellar"));
    let _ = fs::remove_file(s.path(OPT));
    s.install_mcpx(&format!("home/brew/Cellar/mcpx/{version}/bin/mcpx"));
    fs::create_dir_all(s.path("home/brew/opt")).unwrap();
    symlink(format!("../Cellar/mcpx/{version}"), s.path(OPT)).unwrap();
}

fn run(s: &Sandbox, args: &[&str]) -> Run {
    let mut command = s.program(s.path(OPT).join("bin/mcpx"));
    command.args(args).env("MCPX_STATE_DIR", s.path("home/.local/state/mcpx"));
    command.env("MCPX_SERVICE_MANAGER", "launchd").env("PATH", format!("{}:/bin", s.path("bin").display()));
    s.finish(command.spawn().unwrap())
}

fn managed_pid(s: &Sandbox) -> Value {
    run(s, &["service", "status", "--json"]).json()["homebrew"]["pid"].clone()
}

#[test]
fn service_status_and_doctor_recognise_it() {
    let s = with_brew_services();
    run(&s, &["call", "fix.echo"]).ok();
    assert_eq!(
        run(&s, &["service", "status"]).ok(),
        format!(
            "installed under launchd by `brew services`\n  $ROOT/{AGENT}\ndaemon: running, pid {}\n",
            s.daemon_pid()
        )
    );
    let doctor = run(&s, &["doctor"]).stdout;
    assert_has(&doctor, "ok       `brew services` manages the daemon, through launchd");
    assert!(!doctor.contains("mcpx service install"), "{doctor}");
    assert_has(&run(&s, &["service", "restart"]).fails(1), "`brew services` manages the daemon");
}

#[test]
fn the_daemon_is_still_managed_after_an_upgrade() {
    let s = with_brew_services();
    run(&s, &["call", "fix.echo"]).ok();
    let old = s.daemon_pid();
    install(&s, "2.0");
    run(&s, &["call", "fix.echo"]).ok();
    assert_ne!(s.daemon_pid(), old);
    assert_eq!(managed_pid(&s), json!(s.daemon_pid()));
}

#[test]
fn doctor_objects_to_both_services_at_once() {
    let s = with_brew_services();
    assert_has(&run(&s, &["service", "install"]).stderr, "brew services stop mcpx");
    assert_has(&run(&s, &["doctor"]).stdout, "both `brew services` and `mcpx service` run the daemon");
}

#[test]
fn an_agent_whose_program_was_uninstalled_is_not_waited_for() {
    let s = with_brew_services();
    s.write(AGENT, s.read(AGENT).replace("/opt/", "/gone/"));
    run(&s, &["call", "fix.echo"]).ok();
    assert_eq!(managed_pid(&s), Value::Null);
}

#[test]
fn mcpxs_own_agent_names_the_path_that_survives_an_upgrade() {
    let s = with_brew_services();
    let mut print = s.program(s.path("home/brew/Cellar/mcpx/1.0/bin/mcpx"));
    print.args(["service", "install", "--print"]).env("MCPX_SERVICE_MANAGER", "launchd");
    assert_has(&s.finish(print.spawn().unwrap()).ok(), &format!("<string>$ROOT/{OPT}/bin/mcpx</string>"));
}

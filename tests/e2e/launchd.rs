//! `mcpx service` against a stand-in for `launchctl` that records what it is asked.

use std::process::Command;

use serde_json::json;

use crate::sandbox::{MCPX, Run, Sandbox, assert_has};

const AGENT: &str = "home/Library/LaunchAgents/dev.mcpx.daemon.plist";

fn sandbox() -> Sandbox {
    let s = Sandbox::new().like_macos();
    s.write_program("bin/launchctl", include_str!("../fixtures/launchctl"));
    s
}

fn command(s: &Sandbox, args: &[&str]) -> Command {
    let mut command = s.command(args);
    command.env("MCPX_SERVICE_MANAGER", "launchd").env("PATH", format!("{}:/bin", s.path("bin").display()));
    command
}

fn run(s: &Sandbox, args: &[&str]) -> Run {
    s.finish(command(s, args).spawn().unwrap())
}

#[test]
fn the_agent_is_installed_once_and_removed_whole() {
    let s = sandbox();
    run(&s, &["service", "install"]).ok();
    let status = run(&s, &["service", "install", "--json"]).json();
    assert_eq!(
        json!(["socket", "listensOn", "program"].map(|key| &status[key])),
        json!(["active", "$ROOT/state/daemon.sock", MCPX])
    );
    assert_has(&run(&s, &["ls"]).fails(1), "launchd owns $ROOT/state/daemon.sock");
    run(&s, &["service", "restart"]).ok();
    run(&s, &["service", "uninstall"]).ok();
    assert_eq!(s.read("home/launchctl.log"), "enable\nbootstrap\nenable\nbootout\nbootstrap\nbootout\n");
    assert!(!s.path(AGENT).exists());
}

#[test]
fn an_agent_from_nix_is_read_and_left_alone() {
    let s = sandbox();
    let script = "/bin/wait4path /nix/store &amp;&amp; exec '/nix/store/0-mcpx/bin/mcpx' 'daemon'";
    let arguments =
        format!("<array><string>/bin/sh</string><string>-c</string><string>{script}</string></array>");
    let agent = format!("<plist><dict><key>ProgramArguments</key>{arguments}</dict></plist>");
    s.write(AGENT, &agent);
    assert_eq!(
        run(&s, &["service", "install", "--force", "--json"]).json()["program"],
        "/nix/store/0-mcpx/bin/mcpx"
    );
    assert_has(&run(&s, &["service", "uninstall", "--force"]).fails(1), "services.mcpx.enable = false");
    assert_eq!(s.read(AGENT), agent);
}

#[test]
fn doctor_speaks_of_the_privacy_dialog_and_warns_in_a_protected_folder() {
    let s = sandbox();
    s.write("home/Documents/work/notes", "");
    let severity = |dir: &str| {
        let mut doctor = command(&s, &["doctor", "--json"]);
        let findings = s.finish(doctor.current_dir(s.path(dir)).spawn().unwrap()).document();
        let privacy = findings.as_array().unwrap().iter().find(|finding| finding["check"] == "privacy");
        privacy.map(|finding| finding["severity"].clone())
    };
    assert_eq!(severity("home/Documents/work"), None);
    run(&s, &["service", "install"]).ok();
    assert_eq!(severity("project"), Some(json!("info")));
    assert_eq!(severity("home/Documents/work"), Some(json!("warning")));
}

//! `mcpx service` against a stand-in for `launchctl` that records what it is asked.

use serde_json::json;

use crate::sandbox::{MCPX, Run, Sandbox, assert_has};

const AGENT: &str = "home/Library/LaunchAgents/dev.mcpx.daemon.plist";

fn sandbox() -> Sandbox {
    let s = Sandbox::new();
    s.write_program("bin/launchctl", include_str!("../fixtures/launchctl"));
    s
}

fn run(s: &Sandbox, args: &[&str]) -> Run {
    s.run_with(args, |command| {
        command
            .env("MCPX_SERVICE_MANAGER", "launchd")
            .env("PATH", format!("{}:/bin", s.path("bin").display()))
    })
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
fn under_homebrew_the_agent_names_the_path_that_survives_an_upgrade() {
    let s = sandbox();
    let keg = s.path("brew/Cellar/mcpx/1.0/bin");
    [&keg, &s.path("brew/opt")].iter().for_each(|dir| std::fs::create_dir_all(dir).unwrap());
    assert!(s.program("cp").arg(MCPX).arg(&keg).status().unwrap().success());
    std::os::unix::fs::symlink("../Cellar/mcpx/1.0", s.path("brew/opt/mcpx")).unwrap();
    let mut print = s.program(keg.join("mcpx"));
    print.args(["service", "install", "--print"]).env("MCPX_SERVICE_MANAGER", "launchd");
    assert_has(&s.finish(print.spawn().unwrap()).ok(), "<string>$ROOT/brew/opt/mcpx/bin/mcpx</string>");
}

//! Checks the service manager and mcpx's units.

use std::path::Path;

use super::{Finding, Installation, Severity};
use crate::display::quoted;
use crate::service::logs::Logs;
use crate::service::unit_file::{self, Origin};
use crate::service::{Activity, State};

const LOG_LINES: usize = 5;

pub fn check(installation: &Installation) -> Vec<Finding> {
    let manager = installation.manager.name();
    let finding = match &installation.state {
        None => Finding::ok(
            "manager",
            format!("no {manager} runs for this user, so the first command starts the daemon"),
        ),
        Some(Err(error)) => Finding {
            severity: Severity::Warning,
            ..Finding::from_error("manager", error, "mcpx service status")
        },
        Some(Ok(state)) if state.masked => Finding::new(
            Severity::Error,
            "unit-masked",
            "a unit is masked",
            "systemctl --user unmask mcpx.socket mcpx.service && mcpx service install",
        ),
        Some(Ok(state)) if state.installed => return installed(installation, state),
        Some(Ok(_)) if installation.manager.installed().is_some() => Finding::new(
            Severity::Error,
            "unit-installed",
            format!("{manager} does not have all of mcpx's units"),
            "mcpx service install",
        ),
        Some(Ok(state)) if state.homebrew.is_some() => return Vec::new(),
        Some(Ok(_)) => Finding::new(
            Severity::Info,
            "unit-installed",
            format!("{manager} does not manage the daemon; the first command starts it"),
            "mcpx service install",
        ),
    };
    vec![finding]
}

fn installed(installation: &Installation, state: &State) -> Vec<Finding> {
    let manager = installation.manager.name();
    let expected = &installation.places.socket;
    let files = installation.manager.installed().map(|installed| installed.files).unwrap_or_default();
    let mut origins = files.iter().filter_map(|file| unit_file::origin(file));
    let reinstall = match origins.find(|origin| *origin != Origin::Mcpx) {
        Some(Origin::Nix) => "switch to your Nix configuration again, then `mcpx service restart`",
        Some(_) => "mcpx service install --force",
        None => "mcpx service install",
    };
    let mut findings = vec![Finding::ok("unit-installed", format!("{manager} manages the daemon"))];
    let mut add = |severity, check, message: String, suggestion: &str| {
        findings.push(Finding::new(severity, check, message, suggestion))
    };
    if !state.enabled {
        add(
            Severity::Warning,
            "unit-enabled",
            "the socket will not listen after the next login".into(),
            "mcpx service install",
        );
    }
    if state.needs_reload {
        add(
            Severity::Warning,
            "unit-stale",
            format!("a unit has changed since {manager} read it"),
            "mcpx service restart",
        );
    }
    if state.stops_on_oom {
        add(
            Severity::Warning,
            "unit-oom",
            "the unit lacks OOMPolicy=continue, so one server that runs out of memory stops them all".into(),
            reinstall,
        );
    }
    if let Some(program) = state.program.as_ref().filter(|program| which::which(program).is_err()) {
        add(
            Severity::Error,
            "unit-program",
            format!("the unit runs {}, which is not an executable file", program.display()),
            reinstall,
        );
    }
    let failure = |subject: &str| {
        format!(
            "{subject} failed ({}){}",
            state.failure.as_deref().unwrap_or("no cause given"),
            recent_log_lines(installation)
        )
    };
    match (state.socket, state.listens_on.as_ref()) {
        (Activity::Failed, _) => {
            add(Severity::Error, "socket-failed", failure("the socket"), "mcpx service restart")
        }
        (Activity::Inactive, _) => add(
            Severity::Error,
            "socket-listening",
            "the socket is not listening".into(),
            "mcpx service start",
        ),
        (Activity::Active, Some(path)) if !path.exists() => {
            add(
                Severity::Error,
                "socket-file",
                format!("{manager} listens on {}, but that file is gone", path.display()),
                "mcpx service restart",
            );
        }
        (Activity::Active, _) => {}
    }
    if state.daemon == Activity::Failed {
        add(Severity::Error, "daemon-failed", failure("the daemon"), "mcpx service restart");
    }
    if let Some(path) = state.listens_on.as_ref().filter(|path| *path != expected) {
        let message =
            format!("{manager} listens on {}, but commands here use {}", path.display(), expected.display());
        if installation.places.is_moved {
            add(Severity::Warning, "socket-path", message, "unset MCPX_STATE_DIR MCPX_DAEMON_ENDPOINT");
        } else if let Some(file) = &state.socket_override {
            let fix = format!("rm {} && mcpx service restart", quoted(file));
            add(Severity::Error, "socket-path", message, &fix);
        } else {
            add(Severity::Error, "socket-path", message, reinstall);
        }
    }
    let user = installation
        .inputs
        .non_empty("USER")
        .filter(|user| manager == "systemd" && !Path::new("/var/lib/systemd/linger").join(user).exists());
    if let Some(user) = user {
        add(
            Severity::Info,
            "lingering",
            "the daemon and its servers end when you log out".into(),
            &format!("loginctl enable-linger {}", quoted(user)),
        );
    }
    findings
}

pub(super) fn recent_log_lines(installation: &Installation) -> String {
    let entries = Logs { places: installation.places, journal: true, server: None }.last(LOG_LINES);
    entries.iter().map(|entry| format!("\n{}", entry.message)).collect()
}

//! Checks the daemon when `brew services` runs it.

use super::unit::recent_log_lines;
use super::{Finding, Installation, Severity};
use crate::service::{Activity, homebrew};

const STOP: &str = "brew services stop mcpx";
const RESTART: &str = "brew services restart mcpx";

pub fn check(installation: &Installation) -> Vec<Finding> {
    let Some(Ok(state)) = &installation.state else { return Vec::new() };
    let Some(service) = &state.homebrew else { return Vec::new() };
    let problem = |severity, message: &str, fix: &str| Finding::new(severity, "homebrew", message, fix);
    let running_pid = installation.daemon.as_ref().ok().and_then(Option::as_ref).map(|daemon| daemon.pid);
    let finding = if state.installed {
        problem(Severity::Error, "both `brew services` and `mcpx service` run the daemon", STOP)
    } else if service.daemon == Activity::Failed {
        let cause = service.failure.as_deref().unwrap_or("no cause given");
        let message =
            format!("the daemon of `brew services` failed ({cause}){}", recent_log_lines(installation));
        problem(Severity::Error, &message, RESTART)
    } else if !homebrew::serves(installation.manager, installation.places) {
        let socket = installation.places.socket.display();
        let message = format!("`brew services` does not serve {socket}, which commands here use");
        problem(Severity::Warning, &message, &format!("{STOP} && mcpx service install"))
    } else if running_pid.is_some() && running_pid != service.pid {
        problem(
            Severity::Warning,
            "a daemon that started by itself has the socket of `brew services`",
            RESTART,
        )
    } else {
        Finding::ok(
            "homebrew",
            format!("`brew services` manages the daemon, through {}", installation.manager.name()),
        )
    };
    vec![finding]
}

//! Checks that this command, the daemon, the unit and the PATH all use the same mcpx.

use super::{Finding, Installation, Severity};
use crate::api::socket;
use crate::display::quoted;
use crate::service::owns_socket;
use crate::service::program::{self, Identity};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check(installation: &Installation) -> Vec<Finding> {
    let socket = &installation.places.socket;
    let mut findings = vec![match &installation.daemon {
        Err(error) if error.kind == crate::error::Kind::Denied => {
            Finding::ok("daemon", format!("mcpx {VERSION}; the daemon answers, and your access is limited"))
        }
        Err(error) => Finding::from_error("daemon", error, "mcpx log"),
        Ok(None) if socket::is_bound(socket) && !owns_socket(installation.manager, installation.places) => {
            Finding::new(
                Severity::Warning,
                "daemon",
                format!(
                    "another program holds {}; commands will fail unless it leads to a daemon",
                    socket.display()
                ),
                format!("rm {}", quoted(socket)),
            )
        }
        Ok(None) => Finding::ok(
            "daemon",
            format!("mcpx {VERSION}; the daemon is not running, and starts when it is needed"),
        ),
        Ok(Some(daemon)) if daemon.version != VERSION => Finding::new(
            Severity::Warning,
            "version",
            format!("this is mcpx {VERSION}, and the daemon is {}", daemon.version),
            "mcpx stop",
        ),
        Ok(Some(daemon)) if !daemon.activated && owns_socket(installation.manager, installation.places) => {
            Finding::new(
                Severity::Warning,
                "daemon",
                "a daemon that started by itself has the unit's socket",
                "mcpx service restart",
            )
        }
        Ok(Some(daemon)) => {
            Finding::ok("daemon", format!("mcpx {VERSION}; the daemon is running, as pid {}", daemon.pid))
        }
    }];
    let Ok(this_program) = program::stable_path(installation.inputs) else { return findings };
    let is_another = |path: &&std::path::PathBuf| {
        Identity::of(path).is_some_and(|identity| Some(identity) != Identity::of(&this_program))
    };
    if let Some(other) = installation.units().and_then(|state| state.program.as_ref()).filter(is_another) {
        let message = format!("the unit runs {}, and this is {}", other.display(), this_program.display());
        findings.push(Finding::new(Severity::Warning, "unit-program", message, "mcpx service install"));
    }
    if let Some(other) = program::on_path(installation.inputs).first().filter(is_another) {
        let suggestion =
            format!("export PATH={}:\"$PATH\"", quoted(this_program.parent().unwrap_or(&this_program)));
        findings.push(Finding::new(
            Severity::Warning,
            "path",
            format!("another mcpx comes first on the PATH: {}", other.display()),
            suggestion,
        ));
    }
    findings
}

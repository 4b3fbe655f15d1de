//! Checks the socket's path, owner and permissions.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::{Finding, Installation, Severity};
use crate::display::quoted;

/// The maximum length of a socket's path, in bytes.
const MAX_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

pub fn check(installation: &Installation) -> Vec<Finding> {
    let socket = &installation.places.socket;
    let dir = socket.parent().unwrap_or(socket);
    let mut findings = Vec::new();
    let mut add = |severity, check, message: String, suggestion: String| {
        findings.push(Finding::new(severity, check, message, suggestion))
    };
    let move_socket = || "export MCPX_DAEMON_ENDPOINT=unix:$HOME/.mcpx.sock".to_owned();
    if socket.as_os_str().len() > MAX_PATH {
        add(
            Severity::Error,
            "socket-path",
            format!("{} is too long for a socket", socket.display()),
            move_socket(),
        );
    }
    match fs::metadata(dir) {
        Ok(stat) if stat.uid() != rustix::process::geteuid().as_raw() => {
            add(
                Severity::Error,
                "socket-permissions",
                format!("{} belongs to another user", dir.display()),
                move_socket(),
            );
        }
        Ok(stat) if stat.mode() & 0o777 != 0o700 => {
            // Anyone who can write to the directory can replace the socket with their own.
            let severity = if stat.mode() & 0o722 == 0o700 { Severity::Warning } else { Severity::Error };
            let message =
                format!("{} has mode {:o}, and should be yours alone", dir.display(), stat.mode() & 0o777);
            add(severity, "socket-permissions", message, format!("chmod 700 {}", quoted(dir)));
        }
        _ => {}
    }
    match fs::metadata(socket) {
        Ok(stat) if !stat.file_type().is_socket() => {
            add(
                Severity::Error,
                "socket-file",
                format!("{} is not a socket", socket.display()),
                format!("rm {}", quoted(socket)),
            );
        }
        Ok(stat) if stat.mode() & 0o200 == 0 => {
            add(
                Severity::Error,
                "socket-permissions",
                format!("you may not connect to {}", socket.display()),
                format!("chmod 600 {}", quoted(socket)),
            );
        }
        _ => {}
    }
    findings
        .push(Finding::ok("access", format!("the daemon answers only you and root on {}", socket.display())));
    findings
}

//! Warns about macOS's privacy dialogs, which can block a daemon that launchd runs.

use super::{Finding, Installation, Severity};
use crate::config::paths;

/// The folders in the home directory that macOS asks about.
const PROTECTED: [&str; 5] =
    ["Desktop", "Documents", "Downloads", "Library/CloudStorage", "Library/Mobile Documents"];

pub fn check(installation: &Installation) -> Vec<Finding> {
    let manager = installation.manager;
    let has_agent = manager.installed().is_some() || manager.homebrew_service().is_some();
    if manager.name() != "launchd" || !has_agent {
        return Vec::new();
    }
    let home = paths::real_home(installation.inputs);
    let protected = PROTECTED.iter().find(|folder| installation.caller.cwd.starts_with(home.join(folder)));
    let (severity, place) = match protected {
        Some(folder) => (Severity::Warning, format!("~/{folder}, where this directory is")),
        None => (Severity::Info, "~/Documents, ~/Desktop or ~/Downloads".to_owned()),
    };
    let message = format!(
        "macOS asks before launchd's daemon may read {place}, and asks again after each upgrade; \
         calls wait until the dialog is answered"
    );
    let fix = "allow mcpx when macOS asks, or keep projects outside those folders";
    vec![Finding::new(severity, "privacy", message, fix)]
}

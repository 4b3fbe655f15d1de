//! The directories and files that are searched before and after the usual ones, for config and for scripts.

use std::path::{Path, PathBuf};

use super::Inputs;

pub const OVERRIDE: &str = "MCPX_OVERRIDE_PATHS";
pub const FALLBACK: &str = "MCPX_FALLBACK_PATHS";

/// The paths in one of the two variables, nearest first.
pub fn listed(inputs: &Inputs, cwd: &Path, variable: &str) -> Vec<PathBuf> {
    let paths = inputs.var(variable).unwrap_or_default().split(':');
    paths.filter(|path| !path.is_empty()).map(|path| cwd.join(path)).collect()
}

/// Whether a file among the extra paths is a config. Any other file there is a script.
pub fn is_config(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "json" || extension == "jsonc")
}

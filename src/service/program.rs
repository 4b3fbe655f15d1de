//! Which mcpx binary is which.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Inputs;
use crate::error::{Error, Result};

/// Differs between two builds, even when one has taken the other's path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity([i64; 4]);

impl Identity {
    pub fn of(path: &Path) -> Option<Self> {
        let stat = fs::metadata(path).ok()?;
        Some(Self([stat.dev() as i64, stat.ino() as i64, stat.size() as i64, stat.mtime()]))
    }
}

pub fn this_binary() -> Result<PathBuf> {
    std::env::current_exe()
        .map_err(|cause| Error::failed(format!("cannot find this program's own file: {cause}")))
}

/// Every `mcpx` on the PATH, in order.
pub fn on_path(inputs: &Inputs) -> Vec<PathBuf> {
    which::which_in_all("mcpx", inputs.var("PATH"), "/").into_iter().flatten().collect()
}

/// A path to this binary that will lead to its successor after an upgrade: a profile's link rather
/// than the versioned file behind it.
pub fn stable_path(inputs: &Inputs) -> Result<PathBuf> {
    let exact = this_binary()?;
    let invoked = std::env::args_os().next().and_then(|name| std::path::absolute(name).ok());
    let Some(identity) = Identity::of(&exact) else {
        // An upgrade has removed this binary, and its successor has the name that it was started by.
        return Ok(invoked.into_iter().chain(on_path(inputs)).find(|path| path.exists()).unwrap_or(exact));
    };
    let mut candidates = homebrew_opt(&exact).into_iter().chain(on_path(inputs)).chain(invoked);
    Ok(candidates.find(|path| Identity::of(path) == Some(identity)).unwrap_or(exact))
}

fn homebrew_opt(exact: &Path) -> Option<PathBuf> {
    let real = exact.canonicalize().ok()?;
    let cellar = real.ancestors().find(|dir| dir.ends_with("Cellar"))?;
    Some(cellar.with_file_name("opt").join("mcpx/bin/mcpx"))
}

//! Identifies a build of a program, and finds a path to `mcpx` that stays valid after an upgrade.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Inputs;
use crate::error::Result;
use crate::process::{path_beside_this_binary, this_binary};

const LIGHT_PROGRAM: &str = "mcpx";
pub const FULL_PROGRAM: &str = "mcpxd";

/// Identifies one build of a program. It changes when an upgrade puts another file at the same path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    device: u64,
    inode: u64,
    size: u64,
    modified: i64,
}

impl Identity {
    pub fn of(path: &Path) -> Option<Self> {
        let stat = fs::metadata(path).ok()?;
        Some(Self { device: stat.dev(), inode: stat.ino(), size: stat.size(), modified: stat.mtime() })
    }
}

/// Returns every `mcpx` on the PATH, in order.
pub fn on_path(inputs: &Inputs) -> Vec<PathBuf> {
    match which::which_in_all(LIGHT_PROGRAM, inputs.var("PATH"), "/") {
        Ok(paths) => paths.collect(),
        Err(_) => Vec::new(),
    }
}

/// Returns the path that units, harness files and child processes use to run mcpx.
///
/// The path names `mcpx`, even when this process is `mcpxd`. Where possible it is a link, such as the
/// one in a Nix profile, because the link leads to the new version after an upgrade.
pub fn stable_path(inputs: &Inputs) -> Result<PathBuf> {
    let running = this_binary()?;
    let invoked = std::env::args_os().next().and_then(|name| std::path::absolute(name).ok());
    if !running.exists() {
        // An upgrade has removed this binary. The new one has the name that started this process.
        let replacement = invoked.filter(|path| path.exists()).or_else(|| on_path(inputs).into_iter().next());
        return Ok(replacement.unwrap_or(running));
    }
    let light = path_beside_this_binary(LIGHT_PROGRAM)?;
    // `cargo run` builds only `mcpxd`, which accepts every command too.
    let program = if light.exists() { light } else { running };
    let identity = Identity::of(&program);
    let mut candidates = Vec::from_iter(homebrew_link(&program));
    candidates.extend(on_path(inputs));
    candidates.extend(invoked);
    Ok(candidates.into_iter().find(|path| Identity::of(path) == identity).unwrap_or(program))
}

/// For a program in Homebrew's cellar, returns the link under `opt` to the current version.
fn homebrew_link(program: &Path) -> Option<PathBuf> {
    let cellar = program.ancestors().find(|dir| dir.ends_with("Cellar"))?;
    Some(cellar.with_file_name("opt").join("mcpx/bin/mcpx"))
}

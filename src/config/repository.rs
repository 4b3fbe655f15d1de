//! Finds the git repository around a directory, without running git.

use std::path::{Path, PathBuf};

use super::Inputs;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// The top of the checkout.
    pub worktree: PathBuf,
    /// Git's common directory, which all worktrees of a repository share.
    pub common: PathBuf,
}

impl Repository {
    pub fn around(inputs: &Inputs, dir: &Path) -> Option<Self> {
        dir.ancestors().find_map(|worktree| {
            let marker = worktree.join(".git");
            let common = if inputs.is_dir(&marker) {
                marker
            } else {
                let pointer = inputs.read(&marker).ok()??;
                linked_common_dir(inputs, worktree, &pointer).unwrap_or(marker)
            };
            Some(Self { worktree: worktree.to_owned(), common })
        })
    }
}

/// Returns the checkout that contains git's common directory, or that directory for a bare repository.
pub fn main_checkout(common: &Path) -> PathBuf {
    common.parent().filter(|_| common.ends_with(".git")).unwrap_or(common).to_owned()
}

/// Follows a linked worktree's `.git` file. The repository must point back to the worktree. Otherwise any
/// directory could claim to be a worktree of a trusted repository.
fn linked_common_dir(inputs: &Inputs, worktree: &Path, pointer: &str) -> Option<PathBuf> {
    let private = worktree.join(pointer.strip_prefix("gitdir:")?.trim());
    let follow = |name: &str| Some(private.join(inputs.read(&private.join(name)).ok()??.trim()));
    let common = inputs.real_dir(&follow("commondir")?)?;
    let is_registered = inputs.real_dir(&private)?.starts_with(&common);
    let points_back = inputs.real_dir(follow("gitdir")?.parent()?)? == worktree;
    (is_registered && points_back).then_some(common)
}

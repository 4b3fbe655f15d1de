//! Which project files the user has approved.
//!
//! An approval records the repository, the path within it and a hash of the content. So the same file in
//! another worktree needs no second approval, but a changed file does.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::repository::{Repository, main_checkout};
use super::{Inputs, files, paths};
use crate::digest::sha256;
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
/// Several versions of a file stay approved, because worktrees on different branches have different versions.
const VERSIONS_KEPT: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// Git's common directory, or the project's directory outside a repository.
    pub repository: PathBuf,
    pub path: PathBuf,
    pub sha256: String,
}

impl Approval {
    /// The approval that `file`, a config file of `project` with this text, needs.
    pub fn of(inputs: &Inputs, project: &Path, file: &Path, text: &str) -> Self {
        let (repository, top) = match Repository::around(inputs, project) {
            Some(Repository { common, worktree }) => (common, worktree),
            None => (project.to_owned(), project.to_owned()),
        };
        Self {
            repository,
            path: file.strip_prefix(&top).unwrap_or(file).to_owned(),
            sha256: sha256(text.as_bytes()),
        }
    }

    pub fn same_file(&self, other: &Self) -> bool {
        (&self.repository, &self.path) == (&other.repository, &other.path)
    }

    /// The path of the file in the repository's main checkout.
    pub fn file(&self) -> PathBuf {
        main_checkout(&self.repository).join(&self.path)
    }
}

/// Whether a file is trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TrustStatus {
    Trusted,
    /// The file was approved before, with different content.
    Changed,
    Untrusted,
}

/// Checks files against one caller's approvals. The approvals are loaded once, when they are first needed.
pub(super) struct TrustChecker<'a> {
    pub inputs: &'a Inputs<'a>,
    cwd: &'a Path,
    trust: OnceCell<Result<Trust>>,
}

impl<'a> TrustChecker<'a> {
    pub fn new(inputs: &'a Inputs<'a>, cwd: &'a Path) -> Self {
        Self { inputs, cwd, trust: OnceCell::new() }
    }

    pub fn trust_status(&self, needed: &Approval) -> Result<TrustStatus> {
        let load = || Trust::load(self.inputs, &paths::state_dir(self.inputs, self.cwd));
        Ok(self.trust.get_or_init(load).as_ref().map_err(Error::clone)?.trust_status(needed))
    }
}

/// The contents of `trust.json` in the state directory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    version: u32,
    approvals: Vec<Approval>,
}

impl Trust {
    pub fn load(inputs: &Inputs, state: &Path) -> Result<Self> {
        let path = state.join("trust.json");
        Self::parse(&path, inputs.read(&path)?)
    }

    /// Changes the stored approvals, one writer at a time.
    pub fn update<T>(state: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        files::create_private_dir(state)?;
        let _lock = files::lock_dir(state)?;
        Self::change(state, change)
    }

    /// Approves the content that mcpx is about to write, if the file is new or was trusted. Call this before
    /// the write, so that a failure cannot leave the file untrusted. The caller must hold the lock on `state`.
    pub fn carry_over(state: &Path, before: Option<Approval>, after: Approval) -> Result<()> {
        Self::change(state, |trust| {
            if before.as_ref().is_none_or(|before| trust.trust_status(before) == TrustStatus::Trusted) {
                // Approve the old content again, so that many failed writes cannot push it out of the list.
                if let Some(before) = before {
                    trust.approve(before);
                }
                trust.approve(after);
            }
            Ok(())
        })
    }

    fn change<T>(state: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let path = state.join("trust.json");
        let mut trust = Self::parse(&path, files::read_config(&path)?)?;
        let outcome = change(&mut trust)?;
        let json = serde_json::to_vec_pretty(&trust).map_err(|cause| Error::file("write", &path, cause))?;
        files::write_atomically(&path, &json)?;
        Ok(outcome)
    }

    fn parse(path: &Path, text: Option<String>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self { version: FORMAT_VERSION, approvals: Vec::new() }) };
        match serde_json::from_str::<Self>(&text) {
            Ok(trust) if trust.version == FORMAT_VERSION => Ok(trust),
            Ok(_) => {
                Err(Error::config(format!("{} was written by a newer mcpx", path.display()))
                    .hint("upgrade mcpx"))
            }
            Err(cause) => Err(Error::config(format!("{} is damaged: {cause}", path.display()))
                .hint("mend or delete it, then run `mcpx trust` in each project")),
        }
    }

    pub fn approvals(&self) -> &[Approval] {
        &self.approvals
    }

    pub fn trust_status(&self, needed: &Approval) -> TrustStatus {
        if self.approvals.contains(needed) {
            TrustStatus::Trusted
        } else if self.approvals.iter().any(|stored| stored.same_file(needed)) {
            TrustStatus::Changed
        } else {
            TrustStatus::Untrusted
        }
    }

    pub fn approve(&mut self, approval: Approval) {
        let mut versions = 1;
        self.approvals.retain(|stored| *stored != approval);
        self.approvals.retain(|stored| {
            versions += usize::from(stored.same_file(&approval));
            !stored.same_file(&approval) || versions <= VERSIONS_KEPT
        });
        self.approvals.insert(0, approval);
    }

    /// Removes the approvals for which `should_revoke` is true, and returns their files.
    pub fn revoke(&mut self, should_revoke: impl Fn(&Approval) -> bool) -> Vec<PathBuf> {
        let mut files: Vec<_> = self
            .approvals
            .extract_if(.., |stored| should_revoke(stored))
            .map(|stored| stored.file())
            .collect();
        files.sort();
        files.dedup();
        files
    }
}

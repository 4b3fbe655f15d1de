//! Which project files the user has approved.
//!
//! An approval names the repository, the path within it and the content. So another worktree needs
//! no second approval, and a changed file does.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::repository::{Repository, main_checkout};
use super::{File, Inputs, files, paths};
use crate::digest::sha256;
use crate::error::{Error, Result};

const FORMAT: u32 = 1;
/// Worktrees on different branches hold different versions of one file.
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

    /// The file's place in the repository's main checkout.
    pub fn file(&self) -> PathBuf {
        main_checkout(&self.repository).join(&self.path)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Trusted,
    /// Approved before, with other content.
    Changed,
    Untrusted,
}

/// One caller's approvals. They are read once, and only if there is something to judge.
pub(super) struct Judge<'a> {
    inputs: &'a Inputs<'a>,
    cwd: &'a Path,
    trust: OnceCell<Result<Trust>>,
}

impl<'a> Judge<'a> {
    pub fn new(inputs: &'a Inputs<'a>, cwd: &'a Path) -> Self {
        Self { inputs, cwd, trust: OnceCell::new() }
    }

    pub fn standing(&self, needed: &Approval) -> Result<Standing> {
        let load = || Trust::load(self.inputs, &paths::state_dir(self.inputs, self.cwd));
        Ok(self.trust.get_or_init(load).as_ref().map_err(Error::clone)?.standing(needed))
    }

    /// A file of `project` that was read from this text, with its standing and the approval that it needs.
    pub fn judged(&self, file: File, project: &Path, text: &str) -> Result<File> {
        let approval = Approval::of(self.inputs, project, &file.path, text);
        Ok(File { standing: self.standing(&approval)?, approval: Some(approval), ..file })
    }
}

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

    /// Approves what mcpx is about to write, if the file is new or trusted. The approval comes first, so that no
    /// failure leaves the file untrusted. The caller holds the lock on `state`.
    pub fn carry_over(state: &Path, before: Option<Approval>, after: Approval) -> Result<()> {
        Self::change(state, |trust| {
            if before.as_ref().is_none_or(|before| trust.standing(before) == Standing::Trusted) {
                // However many writes fail, the version that is still there stays among the newest.
                before.into_iter().chain([after]).for_each(|approval| trust.approve(approval));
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
        let Some(text) = text else { return Ok(Self { version: FORMAT, approvals: Vec::new() }) };
        match serde_json::from_str::<Self>(&text) {
            Ok(trust) if trust.version == FORMAT => Ok(trust),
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

    pub fn standing(&self, needed: &Approval) -> Standing {
        if self.approvals.contains(needed) {
            Standing::Trusted
        } else if self.approvals.iter().any(|given| given.same_file(needed)) {
            Standing::Changed
        } else {
            Standing::Untrusted
        }
    }

    pub fn approve(&mut self, approval: Approval) {
        let mut versions = 1;
        self.approvals.retain(|given| *given != approval);
        self.approvals.retain(|given| {
            versions += usize::from(given.same_file(&approval));
            !given.same_file(&approval) || versions <= VERSIONS_KEPT
        });
        self.approvals.insert(0, approval);
    }

    /// Removes the approvals that `picked` accepts, and returns their files.
    pub fn revoke(&mut self, picked: impl Fn(&Approval) -> bool) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            self.approvals.extract_if(.., |given| picked(given)).map(|given| given.file()).collect();
        files.sort();
        files.dedup();
        files
    }
}

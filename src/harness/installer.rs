//! Installs and uninstalls a harness's pieces. It compares three things: the pieces that the harness needs,
//! what the files contain now, and the record of what mcpx wrote.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::definition::{Extras, Harness, Target};
use super::edits::{PendingEdits, resolve_links};
use super::piece::{Part, Piece, Role};
use super::record::{Install, PieceRecord, Record};
use crate::config::trust::{Approval, Trust};
use crate::config::{Inputs, Repository, files, mcp_json, paths};
use crate::digest::sha256;
use crate::error::{Error, Result};
use crate::service::program;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Current,
    Missing,
    /// mcpx wrote the piece, but it was another version of mcpx or one at another path.
    Outdated,
    /// The piece differs from what mcpx wrote.
    Edited,
    /// The piece is both in the project and in the user's own files.
    Doubled,
    /// Nix manages the file.
    Nix,
    Written,
    Removed,
    /// The piece was not removed, because another install uses it.
    Shared,
    /// The piece was not removed, because mcpx did not put it there.
    Foreign,
}

#[derive(Serialize)]
pub struct Placed {
    pub role: Role,
    pub path: PathBuf,
    pub state: State,
}

/// One of the harness's own servers that has been switched off or on.
#[derive(Serialize)]
pub struct Switched {
    pub server: String,
    pub path: PathBuf,
    pub enabled: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub harness: &'static str,
    pub project: Option<PathBuf>,
    pub installed: bool,
    #[serde(flatten)]
    pub extras: Extras,
    pub pieces: Vec<Placed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub switched: Vec<Switched>,
    pub advice: Vec<&'static str>,
}

pub struct Installer<'a> {
    pub harness: &'static Harness,
    pub inputs: &'a Inputs<'a>,
    pub cwd: &'a Path,
    pub state: &'a Path,
    pub project: Option<&'a Path>,
}

/// Returns the top of the worktree, or else `cwd`. The home directory never counts as a project.
pub fn project_around(inputs: &Inputs, cwd: &Path) -> Option<PathBuf> {
    let home = resolve_links(&paths::home(inputs));
    let top = Repository::around(inputs, cwd).map(|repository| repository.worktree);
    top.into_iter().chain([cwd.to_owned()]).map(|dir| resolve_links(&dir)).find(|dir| *dir != home)
}

const ALL_EXTRAS: Extras = Extras { mcp: true, unsandboxed: true };

/// The record and the pending edits during one status check, install or uninstall.
struct Transaction {
    /// The record of all other installs.
    record: Record,
    /// The record of this harness and project, if it is installed.
    current: Option<Install>,
    edits: PendingEdits,
}

impl Transaction {
    fn was_written_by_mcpx(&self, path: &Path, part: &Part, content: &str) -> bool {
        let all = self.record.installs.iter().chain(&self.current);
        all.filter_map(|install| install.has(path, part))
            .any(|piece| piece.sha256 == sha256(content.as_bytes()))
    }

    fn extras(&self) -> Extras {
        self.current.as_ref().map(|current| current.extras).unwrap_or_default()
    }
}

impl Installer<'_> {
    fn begin(&self) -> Result<Transaction> {
        let mut record = Record::load(self.state)?;
        let is_current = |install: &Install| {
            install.harness == self.harness.name && install.project.as_deref() == self.project
        };
        let current = record.installs.iter().position(is_current).map(|index| record.installs.remove(index));
        // Forget the installs of deleted projects, so that they do not keep shared pieces in place.
        record.installs.retain(|install| install.project.as_deref().is_none_or(Path::exists));
        Ok(Transaction { record, current, edits: PendingEdits::default() })
    }

    pub(super) fn with_target<T>(&self, extras: Extras, call: impl FnOnce(&Target) -> T) -> Result<T> {
        let program = if self.project.is_some() { "mcpx".into() } else { program::stable_path(self.inputs)? };
        let Self { inputs, cwd, project, .. } = *self;
        Ok(call(&Target { inputs, cwd, project, program: &program.to_string_lossy(), extras }))
    }

    /// Returns the pieces to install. If one of a piece's alternative files already has it, that file is used.
    fn wanted(&self, transaction: &mut Transaction, extras: Extras) -> Result<Vec<Piece>> {
        let mut pieces = self.with_target(extras, self.harness.pieces)?;
        for piece in &mut pieces {
            let paths = [&piece.path].into_iter().chain(&piece.alternatives);
            let found = paths
                .map(|path| resolve_links(path))
                .find(|path| matches!(transaction.edits.read(path, &piece.part), Ok(Some(_))));
            piece.path = found.unwrap_or_else(|| resolve_links(&piece.path));
        }
        Ok(pieces)
    }

    fn state_of(&self, transaction: &mut Transaction, piece: &Piece) -> Result<State> {
        Ok(match transaction.edits.read(&piece.path, &piece.part)? {
            Some(_) if files::is_from_nix(&piece.path) => State::Nix,
            Some(content) if content == piece.content => State::Current,
            Some(content) if transaction.was_written_by_mcpx(&piece.path, &piece.part, &content) => {
                State::Outdated
            }
            Some(_) => State::Edited,
            None => State::Missing,
        })
    }

    /// Whether this is a project's skill or guidance that the user has already installed in another file.
    fn is_doubled(&self, transaction: &mut Transaction, piece: &Piece) -> Result<bool> {
        if self.project.is_none() || !matches!(piece.role, Role::Skill | Role::Guidance) {
            return Ok(false);
        }
        let user_pieces = Self { project: None, ..*self }.wanted(transaction, Extras::default())?;
        let mut same = user_pieces.iter().filter(|user| user.role == piece.role && user.path != piece.path);
        Ok(same.any(|user| matches!(transaction.edits.read(&user.path, &user.part), Ok(Some(_)))))
    }

    fn report(&self, installed: bool, extras: Extras, pieces: Vec<Placed>) -> Report {
        let project = self.project.map(Path::to_owned);
        Report {
            harness: self.harness.name,
            project,
            installed,
            extras,
            pieces,
            switched: Vec::new(),
            advice: Vec::new(),
        }
    }

    /// Whether the record has this install. None of the harness's files is read.
    pub fn is_recorded(&self) -> Result<bool> {
        Ok(self.begin()?.current.is_some())
    }

    /// Returns the extras that are recorded, and those that are in the files anyway, as in a cloned project.
    fn extras_in_place(&self, transaction: &mut Transaction) -> Extras {
        let mut all = self.wanted(transaction, ALL_EXTRAS).unwrap_or_default();
        all.retain(|piece| matches!(transaction.edits.read(&piece.path, &piece.part), Ok(Some(_))));
        let has = |role| all.iter().any(|piece| piece.role == role);
        let Extras { mcp, unsandboxed } = transaction.extras();
        Extras { mcp: mcp || has(Role::Server), unsandboxed: unsandboxed || has(Role::Sandbox) }
    }

    pub fn status(&self) -> Result<Report> {
        let transaction = &mut self.begin()?;
        let extras = self.extras_in_place(transaction);
        let mut pieces = Vec::new();
        for piece in self.wanted(transaction, extras)? {
            let state = match self.state_of(transaction, &piece)? {
                State::Current if self.is_doubled(transaction, &piece)? => State::Doubled,
                state => state,
            };
            pieces.push(Placed { state, role: piece.role, path: piece.path });
        }
        // A complete set of pieces counts as installed, because Nix and other developers leave no record here.
        let is_whole = pieces.iter().all(|piece| piece.state != State::Missing);
        Ok(self.report(transaction.current.is_some() || is_whole, extras, pieces))
    }

    /// Installs the harness, with the extras in `more` and those that are already installed.
    pub fn install(&self, more: Extras, force: bool) -> Result<Report> {
        let extras = |installed: Option<Extras>| {
            let installed = installed.unwrap_or_default();
            Some(Extras {
                mcp: installed.mcp || more.mcp,
                unsandboxed: installed.unsandboxed || more.unsandboxed,
            })
        };
        let report = self.change(extras, None, force)?;
        Ok(Report { advice: self.with_target(report.extras, self.harness.advice)?, ..report })
    }

    /// Removes the extras in `only`. If `only` has none, removes everything.
    pub fn uninstall(&self, only: Extras, force: bool) -> Result<Report> {
        let is_partial = only != Extras::default();
        let rest = |installed: Extras| Extras {
            mcp: installed.mcp && !only.mcp,
            unsandboxed: installed.unsandboxed && !only.unsandboxed,
        };
        self.change(|installed| installed.filter(|_| is_partial).map(rest), Some(only), force)
    }

    /// Makes the files match the result of `extras`, which maps the installed extras to the wanted ones. `None`
    /// means not installed. `to_uninstall` is set for an uninstall, to the extras that it names.
    fn change(
        &self,
        extras: impl FnOnce(Option<Extras>) -> Option<Extras>,
        to_uninstall: Option<Extras>,
        force: bool,
    ) -> Result<Report> {
        files::create_private_dir(self.state)?;
        let lock = files::lock_dir(self.state)?;
        let mut transaction = self.begin()?;
        let extras = extras(transaction.current.as_ref().map(|current| current.extras));
        let wanted =
            extras.map(|extras| self.wanted(&mut transaction, extras)).transpose()?.unwrap_or_default();
        let mut unwanted =
            transaction.current.as_ref().map(|current| current.pieces.clone()).unwrap_or_default();
        let mut placed = Vec::new();
        if let Some(only) = to_uninstall {
            let is_whole = only == Extras::default();
            let present = self.extras_in_place(&mut transaction);
            for piece in self.wanted(&mut transaction, present)? {
                let (is_extra, is_named) = match piece.role {
                    Role::Server => (true, only.mcp),
                    Role::Sandbox => (true, only.unsandboxed),
                    _ => (false, false),
                };
                if unwanted.iter().any(|old| old.path == piece.path && old.part == piece.part) {
                    continue;
                }
                // The user may have written an extra by hand, so it is removed only by name or with --force.
                let is_removable = if is_extra { force } else { transaction.current.is_none() };
                if is_named || (is_whole && is_removable) {
                    unwanted.push(record_of(&piece));
                } else if is_whole && is_extra {
                    placed.push(Placed { role: piece.role, path: piece.path, state: State::Foreign });
                }
            }
        }
        unwanted.retain(|old| !wanted.iter().any(|piece| piece.path == old.path && piece.part == old.part));
        let mut pieces = Vec::new();
        for old in unwanted {
            if let Some(state) = self.remove(&mut transaction, &old, force)? {
                placed.push(Placed { role: old.role, path: old.path, state });
            }
        }
        for piece in wanted {
            let (state, recorded) = self.install_piece(&mut transaction, &piece, force)?;
            pieces.extend(recorded);
            placed.push(Placed { role: piece.role, path: piece.path, state });
        }
        let Transaction { mut record, edits, .. } = transaction;
        let harness = self.harness.name.into();
        let project = self.project.map(Path::to_owned);
        if let Some(extras) = extras {
            record.installs.push(Install { harness, project, extras, pieces });
        }
        // mcpx loads `.mcp.json` too. The file must stay trusted, or this edit would disable the project's servers.
        if let Some(project) = self.project
            && let Some(texts) = edits.change_of(&project.join(mcp_json::NAME))
        {
            let [before, after] =
                texts.map(|text| Approval::of(self.inputs, project, &project.join(mcp_json::NAME), &text));
            Trust::carry_over(self.state, Some(before), after)?;
        }
        edits.commit(&mut record.created, self.project.is_some())?;
        record.save(self.state)?;
        drop(lock);
        Ok(self.report(extras.is_some(), extras.unwrap_or_default(), placed))
    }

    /// Returns the piece's new state. If the piece belongs to mcpx, also returns its record.
    fn install_piece(
        &self,
        transaction: &mut Transaction,
        piece: &Piece,
        force: bool,
    ) -> Result<(State, Option<PieceRecord>)> {
        let before =
            transaction.current.as_ref().and_then(|current| current.has(&piece.path, &piece.part)).cloned();
        match self.state_of(transaction, piece)? {
            // The user may have written the same entry by hand, so it is not recorded as mcpx's.
            State::Current if before.is_none() && matches!(piece.role, Role::Server | Role::Sandbox) => {
                Ok((State::Current, None))
            }
            State::Current => Ok((State::Current, Some(record_of(piece)))),
            State::Edited if !force => Ok((State::Edited, before)),
            State::Nix => Ok((State::Nix, None)),
            _ => {
                self.write(transaction, &piece.path, &piece.part, Some(&piece.content))?;
                Ok((State::Written, Some(record_of(piece))))
            }
        }
    }

    fn remove(&self, transaction: &mut Transaction, old: &PieceRecord, force: bool) -> Result<Option<State>> {
        let PieceRecord { path, part, .. } = old;
        let Some(content) = transaction.edits.read(path, part)? else { return Ok(None) };
        if transaction.record.installs.iter().any(|other| other.has(path, part).is_some()) {
            return Ok(Some(State::Shared));
        }
        if !force
            && sha256(content.as_bytes()) != old.sha256
            && !transaction.was_written_by_mcpx(path, part, &content)
        {
            return Ok(Some(State::Edited));
        }
        if *part == Part::File || transaction.current.is_none() {
            transaction.record.created.insert(path.clone());
        }
        self.write(transaction, path, part, None)?;
        Ok(Some(State::Removed))
    }

    fn write(
        &self,
        transaction: &mut Transaction,
        path: &Path,
        part: &Part,
        content: Option<&str>,
    ) -> Result<()> {
        if path.starts_with(files::NIX_STORE) {
            return Err(Error::config(format!("Nix manages {}", path.display())).hint(format!(
                "set services.mcpx.harnesses.{}.enable in home-manager, and switch; or use --project",
                self.harness.name
            )));
        }
        transaction.edits.write(
            path,
            part,
            content,
            transaction.record.scaffolds.entry(path.to_owned()).or_default(),
        )
    }
}

fn record_of(Piece { role, path, part, content, .. }: &Piece) -> PieceRecord {
    PieceRecord { role: *role, path: path.clone(), part: part.clone(), sha256: sha256(content.as_bytes()) }
}

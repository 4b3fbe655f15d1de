//! Compares what a harness wants with what is there and what was written, and closes the gap.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::drafts::{Drafts, real};
use super::piece::Part;
use super::record::{Install, Record, Written};
use super::{Extras, Harness, Piece, Role, Site};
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
    /// As another version of mcpx, or one in another place, wrote it.
    Outdated,
    /// Not as mcpx wrote it.
    Edited,
    /// Left out of a project, since the user's own files have it.
    Inherited,
    /// In a project, and in the user's own files too.
    Doubled,
    Nix,
    Written,
    Removed,
    /// Not removed, since another install uses it.
    Shared,
    /// Not removed, since someone else put it there.
    Foreign,
}

#[derive(Serialize)]
pub struct Placed {
    pub role: Role,
    pub path: PathBuf,
    pub state: State,
}

#[derive(Serialize)]
pub struct Report {
    pub harness: &'static str,
    pub project: Option<PathBuf>,
    pub installed: bool,
    #[serde(flatten)]
    pub extras: Extras,
    pub pieces: Vec<Placed>,
    pub advice: Vec<&'static str>,
}

pub struct Installer<'a> {
    pub harness: &'static Harness,
    pub inputs: &'a Inputs<'a>,
    pub cwd: &'a Path,
    pub state: &'a Path,
    pub project: Option<&'a Path>,
}

/// The top of the worktree, or else the directory itself. The home directory is no project.
pub fn project_around(inputs: &Inputs, cwd: &Path) -> Option<PathBuf> {
    let home = real(&paths::home(inputs));
    let top = Repository::around(inputs, cwd).map(|repository| repository.worktree);
    top.into_iter().chain([cwd.to_owned()]).map(|dir| real(&dir)).find(|dir| *dir != home)
}

const EVERYTHING: Extras = Extras { mcp: true, unsandboxed: true };

/// The record and the files, while they are looked at or changed.
struct Work {
    /// Without the install at hand, which is `own`.
    record: Record,
    own: Option<Install>,
    drafts: Drafts,
}

impl Work {
    fn wrote(&self, path: &Path, part: &Part, content: &str) -> bool {
        let all = self.record.installs.iter().chain(&self.own);
        all.filter_map(|install| install.has(path, part))
            .any(|written| written.sha256 == sha256(content.as_bytes()))
    }

    fn extras(&self) -> Extras {
        self.own.as_ref().map(|own| own.extras).unwrap_or_default()
    }
}

impl Installer<'_> {
    fn begin(&self) -> Result<Work> {
        let mut record = Record::load(self.state)?;
        let is_own = |install: &Install| {
            install.harness == self.harness.name && install.project.as_deref() == self.project
        };
        let own = record.installs.iter().position(is_own).map(|at| record.installs.remove(at));
        // A project that is gone has no claim on anything.
        record.installs.retain(|install| install.project.as_deref().is_none_or(Path::exists));
        Ok(Work { record, own, drafts: Drafts::default() })
    }

    fn at_site<T>(&self, extras: Extras, ask: fn(&Site) -> T) -> Result<T> {
        let program = if self.project.is_some() { "mcpx".into() } else { program::stable_path(self.inputs)? };
        let Self { inputs, cwd, project, .. } = *self;
        Ok(ask(&Site { inputs, cwd, project, program: &program.to_string_lossy(), extras }))
    }

    /// Each in the file that has it already, or else in its own.
    fn wanted(&self, work: &mut Work, extras: Extras) -> Result<Vec<Piece>> {
        let mut pieces = self.at_site(extras, self.harness.pieces)?;
        for piece in &mut pieces {
            let paths = [&piece.path].into_iter().chain(&piece.alternatives);
            let found = paths
                .map(|path| real(path))
                .find(|path| matches!(work.drafts.read(path, &piece.part), Ok(Some(_))));
            piece.path = found.unwrap_or_else(|| real(&piece.path));
        }
        Ok(pieces)
    }

    fn state_of(&self, work: &mut Work, piece: &Piece) -> Result<State> {
        Ok(match work.drafts.read(&piece.path, &piece.part)? {
            Some(_) if files::is_from_nix(&piece.path) => State::Nix,
            Some(content) if content == piece.content => State::Current,
            Some(content) if work.wrote(&piece.path, &piece.part, &content) => State::Outdated,
            Some(_) => State::Edited,
            None if self.is_inherited(work, piece)? => State::Inherited,
            None => State::Missing,
        })
    }

    /// Whether this is a project's piece for the model to read, and another file of the user's has it.
    fn is_inherited(&self, work: &mut Work, piece: &Piece) -> Result<bool> {
        if self.project.is_none() || !matches!(piece.role, Role::Skill | Role::Guidance) {
            return Ok(false);
        }
        let users = Self { project: None, ..*self }.wanted(work, Extras::default())?;
        let mut same = users.iter().filter(|user| user.role == piece.role && user.path != piece.path);
        Ok(same.any(|user| matches!(work.drafts.read(&user.path, &user.part), Ok(Some(_)))))
    }

    fn report(&self, installed: bool, extras: Extras, pieces: Vec<Placed>) -> Report {
        let project = self.project.map(Path::to_owned);
        Report { harness: self.harness.name, project, installed, extras, pieces, advice: Vec::new() }
    }

    /// Whether this machine installed it. It reads none of the harness's files.
    pub fn is_recorded(&self) -> Result<bool> {
        Ok(self.begin()?.own.is_some())
    }

    /// Those that were asked for, and those that are there whoever put them there, as in a clone.
    fn extras_in_place(&self, work: &mut Work) -> Extras {
        let mut all = self.wanted(work, EVERYTHING).unwrap_or_default();
        all.retain(|piece| matches!(work.drafts.read(&piece.path, &piece.part), Ok(Some(_))));
        let has = |role| all.iter().any(|piece| piece.role == role);
        let Extras { mcp, unsandboxed } = work.extras();
        Extras { mcp: mcp || has(Role::Server), unsandboxed: unsandboxed || has(Role::Sandbox) }
    }

    pub fn status(&self) -> Result<Report> {
        let work = &mut self.begin()?;
        let extras = self.extras_in_place(work);
        let mut pieces = Vec::new();
        for piece in self.wanted(work, extras)? {
            let state = match self.state_of(work, &piece)? {
                State::Current if self.is_inherited(work, &piece)? => State::Doubled,
                state => state,
            };
            pieces.push(Placed { state, role: piece.role, path: piece.path });
        }
        // Nix and a project's other developers leave no record here.
        let is_whole = pieces.iter().all(|piece| !matches!(piece.state, State::Missing | State::Inherited));
        Ok(self.report(work.own.is_some() || is_whole, extras, pieces))
    }

    /// Adds these extras to those that it has.
    pub fn install(&self, more: Extras, force: bool) -> Result<Report> {
        let extras = |had: Option<Extras>| {
            let had = had.unwrap_or_default();
            Some(Extras { mcp: had.mcp || more.mcp, unsandboxed: had.unsandboxed || more.unsandboxed })
        };
        let report = self.change(extras, None, force)?;
        Ok(Report { advice: self.at_site(report.extras, self.harness.advice)?, ..report })
    }

    /// Removes these extras; or with none, everything.
    pub fn uninstall(&self, only: Extras, force: bool) -> Result<Report> {
        let is_partial = only != Extras::default();
        let rest = |had: Extras| Extras {
            mcp: had.mcp && !only.mcp,
            unsandboxed: had.unsandboxed && !only.unsandboxed,
        };
        self.change(|had| had.filter(|_| is_partial).map(rest), Some(only), force)
    }

    /// `extras` says what to have installed, if anything. `going` is what an uninstall has named.
    fn change(
        &self,
        extras: impl FnOnce(Option<Extras>) -> Option<Extras>,
        going: Option<Extras>,
        force: bool,
    ) -> Result<Report> {
        files::create_private_dir(self.state)?;
        let turn = files::lock_dir(self.state)?;
        let mut work = self.begin()?;
        let extras = extras(work.own.as_ref().map(|own| own.extras));
        let wanted = extras.map(|extras| self.wanted(&mut work, extras)).transpose()?.unwrap_or_default();
        let mut unwanted: Vec<_> = work.own.iter().flat_map(|own| own.pieces.clone()).collect();
        let mut placed = Vec::new();
        if let Some(only) = going {
            let is_whole = only == Extras::default();
            let there = self.extras_in_place(&mut work);
            for piece in self.wanted(&mut work, there)? {
                let (is_extra, is_named) = match piece.role {
                    Role::Server => (true, only.mcp),
                    Role::Sandbox => (true, only.unsandboxed),
                    _ => (false, false),
                };
                if unwanted.iter().any(|old| old.path == piece.path && old.part == piece.part) {
                    continue;
                }
                // The user may have written an extra, so it goes only by name or by force.
                if is_named || is_whole && if is_extra { force } else { work.own.is_none() } {
                    unwanted.push(written(&piece));
                } else if is_whole && is_extra {
                    placed.push(Placed { role: piece.role, path: piece.path, state: State::Foreign });
                }
            }
        }
        unwanted.retain(|old| !wanted.iter().any(|piece| piece.path == old.path && piece.part == old.part));
        let mut pieces = Vec::new();
        for old in unwanted {
            let state = self.remove(&mut work, &old, force)?;
            placed.extend(state.map(|state| Placed { role: old.role, path: old.path, state }));
        }
        for piece in wanted {
            let (state, ours) = self.put(&mut work, &piece, force)?;
            pieces.extend(ours);
            placed.push(Placed { role: piece.role, path: piece.path, state });
        }
        let Work { mut record, drafts, .. } = work;
        let harness = self.harness.name.into();
        let project = self.project.map(Path::to_owned);
        record.installs.extend(extras.map(|extras| Install { harness, project, extras, pieces }));
        let shared_config = self
            .project
            .and_then(|project| Some((project, drafts.change_of(&project.join(mcp_json::NAME))?)));
        // mcpx reads that file too, and its own edit must not switch the project's servers off.
        if let Some((project, texts)) = shared_config {
            let [before, after] =
                texts.map(|text| Approval::of(self.inputs, project, &project.join(mcp_json::NAME), &text));
            Trust::carry_over(self.state, Some(before), after)?;
        }
        drafts.commit(&mut record.created, self.project.is_some())?;
        record.save(self.state)?;
        drop(turn);
        Ok(self.report(extras.is_some(), extras.unwrap_or_default(), placed))
    }

    /// Also gives what to record, if the piece is mcpx's own.
    fn put(&self, work: &mut Work, piece: &Piece, force: bool) -> Result<(State, Option<Written>)> {
        let before = work.own.as_ref().and_then(|own| own.has(&piece.path, &piece.part)).cloned();
        match self.state_of(work, piece)? {
            // The user may have written just the same.
            State::Current if before.is_none() && matches!(piece.role, Role::Server | Role::Sandbox) => {
                Ok((State::Current, None))
            }
            State::Current => Ok((State::Current, Some(written(piece)))),
            state @ (State::Edited | State::Inherited) if !force => Ok((state, before)),
            State::Nix => Ok((State::Nix, None)),
            _ => {
                self.write(work, &piece.path, &piece.part, Some(&piece.content))?;
                Ok((State::Written, Some(written(piece))))
            }
        }
    }

    fn remove(&self, work: &mut Work, old: &Written, force: bool) -> Result<Option<State>> {
        let Written { path, part, .. } = old;
        let Some(content) = work.drafts.read(path, part)? else { return Ok(None) };
        if work.record.installs.iter().any(|other| other.has(path, part).is_some()) {
            return Ok(Some(State::Shared));
        }
        if !force && sha256(content.as_bytes()) != old.sha256 && !work.wrote(path, part, &content) {
            return Ok(Some(State::Edited));
        }
        if *part == Part::File || work.own.is_none() {
            work.record.created.insert(path.clone());
        }
        self.write(work, path, part, None).map(|()| Some(State::Removed))
    }

    fn write(&self, work: &mut Work, path: &Path, part: &Part, content: Option<&str>) -> Result<()> {
        if path.starts_with(files::NIX_STORE) {
            return Err(Error::config(format!("Nix manages {}", path.display())).hint(format!(
                "set services.mcpx.harnesses.{}.enable in home-manager, and switch; or use --project",
                self.harness.name
            )));
        }
        work.drafts.write(path, part, content, work.record.scaffolds.entry(path.to_owned()).or_default())
    }
}

fn written(Piece { role, path, part, content, .. }: &Piece) -> Written {
    Written { role: *role, path: path.clone(), part: part.clone(), sha256: sha256(content.as_bytes()) }
}

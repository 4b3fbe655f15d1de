//! Switches off a harness's own entries for the servers that mcpx now runs, and switches them back on.
//!
//! No entry is removed. Each switch is recorded with what was there before, so that it can be undone.

use std::collections::HashMap;
use std::path::Path;

use super::edits::{PendingEdits, resolve_links};
use super::installer::{Installer, Switched};
use super::piece::Piece;
use super::record::{Record, SwitchRecord};
use crate::config::clients::{ClientServers, Duplicate, duplicates};
use crate::config::{Config, files};
use crate::display::{count, one_line};
use crate::error::{Error, Result};

/// A server that both the harness and mcpx run, and the piece that would switch the harness's copy off.
pub struct Overlap {
    pub duplicate: Duplicate,
    switch: Piece,
}

/// The command that undoes each `--take-over` which has switched off a server of this name.
pub fn commands_to_hand_back(state: &Path, server: &str) -> Vec<String> {
    let switches = Record::load(state).unwrap_or_default().switches;
    let command = |switch: &SwitchRecord| {
        let project = if switch.project.is_some() { " --project" } else { "" };
        format!("mcpx harness uninstall {}{project} --take-over", switch.harness)
    };
    switches.iter().filter(|switch| switch.server == server).map(command).collect()
}

impl Installer<'_> {
    /// The overlaps in the user's own files or, for a project's installer, those of the project.
    pub fn overlaps(&self, config: &Config) -> Result<Vec<Overlap>> {
        let mut edits = PendingEdits::default();
        let mut overlaps = Vec::new();
        for duplicate in duplicates(self.inputs, self.cwd, config, self.harness.client) {
            if duplicate.is_for_project() != self.project.is_some() {
                continue;
            }
            let mut switch =
                self.with_target(Default::default(), |target| (self.harness.off_switch)(target, &duplicate))?;
            switch.path = resolve_links(&switch.path);
            if edits.read(&switch.path, &switch.part)?.as_ref() != Some(&switch.content) {
                overlaps.push(Overlap { duplicate, switch });
            }
        }
        Ok(overlaps)
    }

    pub fn take_over(&self, config: &Config) -> Result<Vec<Switched>> {
        let mut unreadable =
            ClientServers::of(self.inputs, self.cwd, config, &[self.harness.client]).problems;
        if let Some(error) = unreadable.pop() {
            return Err(error);
        }
        files::create_private_dir(self.state)?;
        let _lock = files::lock_dir(self.state)?;
        let mut record = Record::load(self.state)?;
        let mut edits = PendingEdits::default();
        let mut switched = Vec::new();
        for Overlap { duplicate, switch: Piece { path, part, content, .. } } in self.overlaps(config)? {
            if path.starts_with(files::NIX_STORE) {
                return Err(Error::config(format!("Nix manages {}", path.display())).hint(format!(
                    "remove {} from the harness's servers there, and switch",
                    duplicate.name
                )));
            }
            let before = edits.read(&path, &part)?;
            edits.write(&path, &part, Some(&content), record.scaffolds.entry(path.clone()).or_default())?;
            switched.push(Switched { server: duplicate.name.clone(), path: path.clone(), enabled: false });
            record.switches.retain(|old| old.path != path || old.part != part);
            record.switches.push(SwitchRecord {
                harness: self.harness.name.into(),
                project: self.project.map(Into::into),
                server: duplicate.name,
                path,
                part,
                content,
                before,
            });
        }
        edits.commit(&mut record.created, false)?;
        record.save(self.state)?;
        Ok(switched)
    }

    /// Undoes `take_over`. A switch that the user has changed since is left as it is.
    pub fn hand_back(&self) -> Result<Vec<Switched>> {
        files::create_private_dir(self.state)?;
        let _lock = files::lock_dir(self.state)?;
        let mut record = Record::load(self.state)?;
        let mut edits = PendingEdits::default();
        let mut switched = Vec::new();
        let is_ours = |switch: &mut SwitchRecord| {
            switch.harness == self.harness.name && switch.project.as_deref() == self.project
        };
        for SwitchRecord { server, path, part, content, before, .. } in
            record.switches.extract_if(.., is_ours)
        {
            if edits.read(&path, &part)? == Some(content) {
                edits.write(
                    &path,
                    &part,
                    before.as_deref(),
                    record.scaffolds.entry(path.clone()).or_default(),
                )?;
                switched.push(Switched { server, path, enabled: true });
            }
        }
        edits.commit(&mut record.created, false)?;
        record.save(self.state)?;
        Ok(switched)
    }

    /// Says what the overlaps cost, and returns that with the command that ends them. `tokens` has the size of
    /// the tool definitions of each server whose catalog is known.
    pub fn describe_overlaps(
        &self,
        overlaps: &[Overlap],
        tokens: &HashMap<String, usize>,
    ) -> (String, String) {
        const MAX_NAMES: usize = 8;
        let names: Vec<_> = overlaps.iter().map(|overlap| one_line(&overlap.duplicate.name)).collect();
        let more = if names.len() > MAX_NAMES { ", …" } else { "" };
        let known: Vec<_> =
            overlaps.iter().filter_map(|overlap| tokens.get(&overlap.duplicate.server)).collect();
        let total: usize = known.iter().copied().sum();
        let cost = match known.len() {
            0 => "`mcpx doctor --probe` counts the tokens that this costs".to_owned(),
            listed if listed < overlaps.len() => {
                format!("their tools cost it at least {total} tokens in every session")
            }
            _ => format!("their tools cost it about {total} tokens in every session"),
        };
        let message = format!(
            "{} still loads {} that mcpx has ({}{more}); {cost}",
            self.harness.client.title(),
            count(overlaps.len(), "server"),
            names[..names.len().min(MAX_NAMES)].join(", "),
        );
        let project = if self.project.is_some() { " --project" } else { "" };
        (message, format!("mcpx harness install {}{project} --take-over", self.harness.name))
    }
}

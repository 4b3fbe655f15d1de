//! Decides whether a draft may take its place, and puts it there.

use std::path::PathBuf;

use super::draft::{Body, Draft};
use super::installed::Place;
use super::receipt::{self, Receipt};
use super::stage::Stage;
use super::{Change, Choices, Installer, Origin, Report, at_stake, listed, tree};
use crate::error::{Error, Kind, Result};
use crate::launcher::{Module, RECEIPT};

impl Installer<'_> {
    pub(super) fn put(
        &self,
        stage: &Stage,
        origin: Origin,
        draft: Draft,
        old: Option<(Place, Receipt)>,
        choices: Choices,
    ) -> Result<Report> {
        let Draft { id, body, hashes, pinned, via, runs, variables, concerns, mut notes } = draft;
        let is_new = |concern: &&String| old.as_ref().is_none_or(|(_, old)| !old.accepted.contains(concern));
        let unaccepted: String = concerns.iter().filter(is_new).map(|it| format!("\n  {it}")).collect();
        if !unaccepted.is_empty() && !choices.accept && !choices.dry_run {
            return Err(Error::new(Kind::Unconfirmed, format!("{origin} needs your agreement:{unaccepted}"))
                .hint("--dry-run shows all that would run; to go ahead, add --accept"));
        }
        let origin = match origin.public() {
            Origin::Registry { url, name, held, .. } => Origin::Registry { url, name, held, via },
            other => other,
        };
        let receipt = Receipt { version: receipt::VERSION, origin, pinned, accepted: concerns, hashes };
        let (status, edits) = match &old {
            None => (Change::Installed, Vec::new()),
            Some((place, _)) if matches!(place, Place::Entry(_)) != matches!(body, Body::Server(_)) => {
                return Err(Error::usage(format!("{id} cannot change between a module and a remote server"))
                    .hint(format!("pick another id with --id, or run `mcpx uninstall {id}` first")));
            }
            Some((place, old)) => {
                let now = place.survey(&[&old.hashes, &receipt.hashes])?;
                let edits: Vec<_> = old.edits(&now, &receipt.hashes).into_iter().map(str::to_owned).collect();
                let is_same = (&old.hashes, &old.pinned) == (&receipt.hashes, &receipt.pinned);
                if is_same && (edits.is_empty() || !choices.force) {
                    (Change::Current, edits)
                } else if edits.is_empty() || choices.force {
                    let is_stale = old.additions(&now).any(|it| it == "node_modules");
                    notes.extend(
                        is_stale.then(|| "node_modules is kept, and was built for the old version".into()),
                    );
                    notes.extend(
                        matches!(body, Body::Module(_))
                            .then(|| format!("restart any client that runs `mcpx {id}`")),
                    );
                    (Change::Upgraded, edits)
                } else {
                    return Err(at_stake(&id, &self.path(place), "local edits", &edits));
                }
            }
        };
        let path = match (&body, &old) {
            (_, Some((place, _))) => self.path(place),
            (Body::Module(_), None) => self.root.join("modules").join(&id).display().to_string(),
            (Body::Server(_), None) => self.config.path.display().to_string(),
        };
        let fate = if status == Change::Current { "kept" } else { "discarded" };
        notes.extend((!edits.is_empty()).then(|| format!("local edits are {fate}: {}", listed(&edits))));
        if !choices.dry_run {
            self.commit(stage, &id, &body, &receipt, old.as_ref(), status)?;
        }
        let kind = if matches!(body, Body::Module(_)) { "module" } else { "server" };
        let Receipt { origin, pinned: version, accepted: concerns, .. } = receipt;
        let previous = old.and_then(|(_, old)| old.pinned);
        Ok(Report { id, status, kind, origin, version, previous, path, runs, variables, concerns, notes })
    }

    fn commit(
        &self,
        stage: &Stage,
        id: &str,
        body: &Body,
        receipt: &Receipt,
        old: Option<&(Place, Receipt)>,
        status: Change,
    ) -> Result<()> {
        match (body, old) {
            (_, Some((_, old))) if status == Change::Current && old == receipt => Ok(()),
            (Body::Module(_), Some((Place::Folder(dir), _))) if status == Change::Current => {
                receipt.write(&dir.join(RECEIPT))
            }
            (Body::Module(draft), Some((Place::Folder(dir), old))) => {
                receipt.write(&draft.join(RECEIPT))?;
                tree::carry_over(dir, draft, &old.hashes)?;
                // What was built from the old source would be run in place of the new.
                let binary = Module::load(&self.inputs, draft).manifest?.binary();
                let stale = binary.filter(|path| !receipt.hashes.contains_key(path.trim_start_matches("./")));
                let is_within = |path: &PathBuf| {
                    path.parent()
                        .and_then(|dir| dir.canonicalize().ok())
                        .is_some_and(|dir| dir.starts_with(draft))
                };
                stale.map(|path| draft.join(path)).filter(is_within).map(std::fs::remove_file);
                stage.swap(draft, dir)
            }
            (Body::Module(draft), _) => {
                receipt.write(&draft.join(RECEIPT))?;
                stage.add(draft, &stage.modules.join(id))
            }
            // A receipt counts for nothing without its entry, and an entry that is ahead of its receipt is no edit.
            (Body::Server(entry), None) => {
                receipt.write(&self.server_receipt(id))?;
                self.config.update_server(&self.inputs, self.state, id, entry, &[])
            }
            (Body::Server(entry), Some((_, old))) => {
                if status != Change::Current {
                    let gone: Vec<_> = old.hashes.keys().filter(|key| !entry.contains_key(*key)).collect();
                    self.config.update_server(&self.inputs, self.state, id, entry, &gone)?;
                }
                receipt.write(&self.server_receipt(id))
            }
        }
    }
}

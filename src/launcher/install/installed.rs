//! Finds what is installed under an id: a module, or a server in the user's config.

use std::fs;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::installer::Installer;
use super::receipt::Receipt;
use super::tree::{self, Hashes};
use crate::digest::sha256;
use crate::error::{Error, Kind, Result};
use crate::launcher::manifest::is_id;
use crate::launcher::{self, RECEIPT};

/// The folder in the root that holds the receipts of remote servers.
const SERVERS: &str = "servers";

pub struct Installed {
    pub id: String,
    pub place: Place,
    /// `None` if it was not installed by `mcpx install`.
    pub receipt: Result<Option<Receipt>>,
}

pub enum Place {
    Folder(PathBuf),
    /// A symlink to a folder elsewhere, which mcpx must not change.
    Link(PathBuf),
    /// An entry in the user's config.
    Entry(Map<String, Value>),
}

impl Installer<'_> {
    /// Lists the ids of everything that has a receipt.
    pub fn ids(&self) -> Vec<String> {
        let modules = launcher::all(&self.inputs, &self.root).into_iter().map(|module| module.id);
        let receipts = self.inputs.list(&self.root.join(SERVERS));
        let servers = receipts.iter().filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()));
        let ids: std::collections::BTreeSet<_> = modules.chain(servers).collect();
        let has_receipt = |found: Installed| !matches!(found.receipt, Ok(None));
        ids.into_iter()
            .filter(|id| self.locate(id).map_or(true, |found| found.is_some_and(has_receipt)))
            .collect()
    }

    pub(super) fn locate(&self, id: &str) -> Result<Option<Installed>> {
        // A folder without a manifest is found too, because it blocks an install and can be uninstalled.
        let by_name = Some(self.root.join("modules").join(id));
        let by_name = by_name.filter(|dir| is_id(id) && fs::symlink_metadata(dir).is_ok());
        let found = launcher::find(&self.inputs, &self.root, id).ok().map(|module| (module.id, module.dir));
        let (id, place, receipt) = match found.or(by_name.map(|dir| (id.to_owned(), dir))) {
            Some((id, dir)) if dir.is_symlink() => (id, Place::Link(dir), Ok(None)),
            Some((id, dir)) => (id, Place::Folder(dir.clone()), Receipt::read(&dir.join(RECEIPT))),
            None => match self.config.server(id)?.filter(|_| is_id(id)) {
                Some(entry) => (id.to_owned(), Place::Entry(entry), Receipt::read(&self.server_receipt(id))),
                None => return Ok(None),
            },
        };
        Ok(Some(Installed { id, place, receipt }))
    }

    /// Like `locate`, but also accepts an origin as `id`, and fails if nothing is found.
    pub(super) fn require(&self, id: &str) -> Result<Installed> {
        let has_that_origin = |installed: &Installed| matches!(&installed.receipt, Ok(Some(receipt)) if receipt.origin.to_string() == id);
        let by_origin = || self.ids().iter().filter_map(|id| self.locate(id).ok()?).find(has_that_origin);
        self.locate(id)?.or_else(by_origin).ok_or_else(|| {
            let ids = self.ids();
            Error::new(Kind::NotFound, format!("nothing named {id} is installed")).suggest(
                &crate::error::nearest(id, ids.iter().map(String::as_str)),
                "`mcpx list` lists the modules",
            )
        })
    }

    /// The path of the module's folder or of the config file, for messages.
    pub(super) fn path(&self, place: &Place) -> String {
        let path = match place {
            Place::Folder(dir) | Place::Link(dir) => dir,
            Place::Entry(_) => &self.config.path,
        };
        path.display().to_string()
    }

    pub(super) fn server_receipt(&self, id: &str) -> PathBuf {
        self.root.join(SERVERS).join(format!("{id}.json"))
    }
}

impl Place {
    pub fn current_hashes(&self, known: &[&Hashes]) -> Result<Hashes> {
        match self {
            Self::Folder(dir) | Self::Link(dir) => tree::current_hashes(dir, known),
            Self::Entry(entry) => Ok(hash_entry(entry)),
        }
    }
}

pub fn hash_entry(entry: &Map<String, Value>) -> Hashes {
    entry.iter().map(|(key, value)| (key.clone(), sha256(value.to_string().as_bytes()))).collect()
}

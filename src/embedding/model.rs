//! Which model the `search.model` setting names, and where its files are.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::settings::{self, Layer};
use crate::config::{Inputs, files, paths};
use crate::digest::{sha256, sha256_of};
use crate::error::{Error, Result};
use crate::service::program::Identity;

pub const FETCH_COMMAND: &str = "mcpx search --fetch-model";
pub(super) const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
/// Where a model's weights may be, in order of preference. The quantised ones are smaller and faster.
pub(super) const WEIGHTS: [&str; 3] = ["onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx"];
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const RECEIPT: &str = "mcpx-model.json";

pub struct Model {
    pub folder: PathBuf,
    /// Where to download it from. A folder of the user's own has none.
    pub hub: Option<HubModel>,
    /// Whether the user named it. Only then is its absence worth a warning.
    pub is_chosen: bool,
}

pub struct HubModel {
    /// `OWNER/NAME`.
    pub repository: String,
    pub revision: Option<String>,
}

/// Records what was downloaded into a folder.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub version: u32,
    pub repository: String,
    pub commit: String,
    /// The SHA-256 hash of each file, by its path in the folder.
    pub files: BTreeMap<String, String>,
}

/// The two files of a model. Two values are equal only if neither file has changed in between.
#[derive(Clone, PartialEq)]
pub struct ModelFiles {
    pub(super) folder: PathBuf,
    pub(super) weights: &'static str,
    identities: [Identity; 2],
}

impl Model {
    /// Returns `None` if the user has switched the model off.
    pub fn from_settings(values: &Layer, inputs: &Inputs, cwd: &Path, state: &Path) -> Result<Option<Self>> {
        let written = values.get(&settings::SEARCH_MODEL);
        let is_chosen = written.is_some();
        let name = written.as_deref().unwrap_or(DEFAULT_MODEL);
        let (folder, hub) = if name == "none" {
            return Ok(None);
        } else if let Some(rest) = name.strip_prefix("~/") {
            (paths::home(inputs).join(rest), None)
        } else if name.starts_with(['/', '.']) {
            (cwd.join(name), None)
        } else {
            let hub = HubModel::parse(name)?;
            (state.join("models-1").join(name.replace('/', "--")), Some(hub))
        };
        Ok(Some(Self { folder, hub, is_chosen }))
    }

    /// Returns `None` if the default model has never been downloaded.
    pub fn files(&self) -> Result<Option<ModelFiles>> {
        if !self.is_chosen && !self.folder.exists() {
            return Ok(None);
        }
        let identity = |name: &str| Identity::of(&self.folder.join(name));
        let weights = WEIGHTS.into_iter().find_map(|name| Some((name, identity(name)?)));
        if let (Some((weights, first)), Some(second)) = (weights, identity(TOKENIZER)) {
            return Ok(Some(ModelFiles {
                folder: self.folder.clone(),
                weights,
                identities: [first, second],
            }));
        }
        let message = match &self.hub {
            Some(hub) => format!("{} has not been downloaded", hub.repository),
            None => {
                format!("{} must hold {TOKENIZER}, and one of {}", self.folder.display(), WEIGHTS.join(", "))
            }
        };
        Err(self.with_hint(Error::config(message)))
    }

    /// Says how to mend a model that is missing or damaged.
    pub fn with_hint(&self, error: Error) -> Error {
        match self.hub {
            Some(_) => error.or_hint(format!("`{FETCH_COMMAND}` downloads it")),
            None => error.or_hint("set search.model to the folder of a sentence model in the ONNX format"),
        }
    }
}

impl HubModel {
    fn parse(name: &str) -> Result<Self> {
        let (repository, revision) = match name.split_once('@') {
            Some((repository, revision)) => (repository, Some(revision)),
            None => (name, None),
        };
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let is_repository =
            repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
        if !is_repository || !revision.is_none_or(is_name) {
            return Err(Error::config(format!("search.model: {name:?} names no model")).hint(
                "write OWNER/NAME for a model on the hub, a folder that starts with /, ./ or ~/, or none",
            ));
        }
        Ok(Self { repository: repository.into(), revision: revision.map(Into::into) })
    }
}

impl ModelFiles {
    /// Returns one hash for both files. Fails if a downloaded file has changed since. This may block.
    pub fn verify(&self) -> Result<String> {
        let damaged = |name: &str| Error::failed(format!("{} is damaged", self.folder.join(name).display()));
        let receipt = files::read_config(&self.folder.join(RECEIPT))?;
        let receipt = receipt.map(|text| serde_json::from_str::<Receipt>(&text));
        let receipt = receipt.transpose().map_err(|_| damaged(RECEIPT))?;
        let mut hashes = String::new();
        for name in [self.weights, TOKENIZER] {
            let path = self.folder.join(name);
            let hash =
                File::open(&path).and_then(sha256_of).map_err(|cause| Error::file("read", &path, cause))?;
            if receipt.as_ref().is_some_and(|receipt| receipt.files.get(name) != Some(&hash)) {
                return Err(damaged(name));
            }
            hashes += &hash;
        }
        Ok(sha256(hashes.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hub_name_cannot_leave_its_folder_or_its_url() {
        assert_eq!(HubModel::parse("a/b-1.5@v2").unwrap().revision.as_deref(), Some("v2"));
        for name in ["", "bare", "a/..", "a/b/c", "a/b?x", "a/b@", "a/b@../c", "https://huggingface.co/a/b"] {
            assert!(HubModel::parse(name).is_err(), "{name}");
        }
    }
}

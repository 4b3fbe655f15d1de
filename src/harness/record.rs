//! What each install wrote, kept in the state directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::definition::Extras;
use super::piece::{Part, Role};
use super::scaffold::Scaffold;
use crate::config::files;
use crate::error::{Error, Result};

const FILE: &str = "harnesses.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub installs: Vec<Install>,
    /// The files and directories that mcpx created.
    pub created: BTreeSet<PathBuf>,
    pub scaffolds: BTreeMap<PathBuf, Scaffold>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switches: Vec<SwitchRecord>,
}

/// One of a harness's own servers that `--take-over` has switched off.
#[derive(Serialize, Deserialize)]
pub struct SwitchRecord {
    pub harness: String,
    pub project: Option<PathBuf>,
    pub server: String,
    pub path: PathBuf,
    #[serde(flatten)]
    pub part: Part,
    /// What mcpx wrote there, and what was there before.
    pub content: String,
    pub before: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Install {
    pub harness: String,
    pub project: Option<PathBuf>,
    #[serde(flatten)]
    pub extras: Extras,
    pub pieces: Vec<PieceRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PieceRecord {
    pub role: Role,
    pub path: PathBuf,
    #[serde(flatten)]
    pub part: Part,
    pub sha256: String,
}

impl Record {
    pub fn load(state: &Path) -> Result<Self> {
        let path = state.join(FILE);
        let Some(text) = files::read_config(&path)? else { return Ok(Self::default()) };
        match serde_json::from_str(&text) {
            Ok(record @ Self { version: VERSION, .. }) => Ok(record),
            Ok(_) => Err(Error::file("read", &path, "it is from a newer mcpx").hint("upgrade mcpx")),
            Err(cause) => {
                Err(Error::file("read", &path, cause).hint("remove it, and run `mcpx harness install` again"))
            }
        }
    }

    pub fn save(mut self, state: &Path) -> Result<()> {
        self.version = VERSION;
        self.scaffolds.retain(|_, scaffold| !scaffold.is_empty());
        let path = state.join(FILE);
        let json = serde_json::to_vec_pretty(&self).map_err(|cause| Error::file("write", &path, cause))?;
        files::write_atomically(&path, &json)
    }
}

impl Install {
    pub fn has(&self, path: &Path, part: &Part) -> Option<&PieceRecord> {
        self.pieces.iter().find(|piece| piece.path == path && piece.part == *part)
    }
}

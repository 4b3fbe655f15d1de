//! One config file, as read.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::clients::Client;
use super::document::Document;
use super::entry::Entry;
use super::settings::{self, Layer};
use super::trust::{Approval, Standing};
use super::{api, mcp_json};
use crate::error::{Error, Kind, Result};

pub(super) const SERVERS: &str = "mcpServers";
/// The top-level keys that hold servers.
pub(super) const SECTIONS: [&str; 3] = [SERVERS, "adapters", api::SECTION];
/// The sections that a project's file cannot set, each with the reason.
const NOT_A_PROJECT_S: [(&str, &str); 6] = [
    ("daemon", "cannot set up the daemon"),
    ("events", "cannot set up the daemon"),
    ("auth", "cannot choose where logins are kept"),
    ("prompt", "cannot choose the model"),
    ("registry", "cannot choose the registry"),
    ("opencode", "sets these in its opencode.json"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Named by `--config`, `--override-paths`, `--fallback-paths` or their variables.
    Explicit,
    Project,
    User,
    System,
}

pub struct File {
    pub path: PathBuf,
    pub level: Level,
    /// Where its servers run.
    pub dir: PathBuf,
    pub standing: Standing,
    /// What `mcpx trust` records for it; only a project's file has one.
    pub approval: Option<Approval>,
    pub entries: Vec<Entry>,
    pub settings: Layer,
    /// The clients that it says to follow.
    pub imports: Vec<Client>,
    /// The client whose file it is, if it is followed and not ours to edit.
    pub client: Option<Client>,
    /// Whether it is one adapter, and no config.
    pub is_an_adapter: bool,
    /// Whether it stands for a server that is given on the command line.
    pub is_one_off: bool,
    /// For an untrusted file that could not be read: why, and its text.
    pub broken: Option<(Error, String)>,
}

impl File {
    pub fn parse(
        path: &Path,
        level: Level,
        dir: &Path,
        text: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut entries = Vec::<Entry>::new();
        let mut layer = Layer::default();
        let mut keys = [&SECTIONS[..], &["imports"]].concat();
        let mut imports = Vec::new();
        keys.extend(settings::ALL.iter().filter_map(|declared| declared.key.split('.').next()));
        let document = Document::parse(path, text)?;
        for node in document.members()? {
            if SECTIONS.contains(&node.key) {
                let earlier = entries.len();
                for member in node.members()? {
                    if entries[..earlier].iter().any(|entry| entry.name == member.key) {
                        return Err(member
                            .error("another server in this file has that name")
                            .hint("rename one of the two"));
                    }
                    if mcp_json::leads_to_mcpx(path, &member) {
                        continue;
                    }
                    entries.push(match node.key {
                        "adapters" => Entry::read_adapter(member.key, &member)?,
                        api::SECTION => Entry::read_api(&member)?,
                        _ => Entry::read(&member, warnings)?,
                    });
                }
            } else if node.key == "imports" {
                imports = node.elements()?.iter().map(Client::read).collect::<Result<_>>()?;
            } else if layer.read("", &node)? {
                continue;
            } else if level == Level::Project
                && let Some((_, why)) = NOT_A_PROJECT_S.iter().find(|(key, _)| *key == node.key)
            {
                warnings.push(node.error(format!("ignored; a project {why}")).message);
            } else if keys.contains(&node.key) {
                for member in node.members()? {
                    if !layer.read(node.key, &member)? {
                        let known: Vec<_> =
                            settings::section(node.key).map(|declared| declared.name()).collect();
                        return Err(member.unknown(&known));
                    }
                }
            } else if node.key == "servers" {
                warnings.push(node.error("ignored; did you mean mcpServers?").message);
            } else {
                warnings.extend(node.misspelling(&keys));
            }
        }
        Ok(Self { entries, settings: layer, imports, ..Self::empty(path, level, dir) })
    }

    pub fn empty(path: &Path, level: Level, dir: &Path) -> Self {
        Self {
            path: path.to_owned(),
            level,
            dir: dir.to_owned(),
            standing: Standing::Trusted,
            approval: None,
            entries: Vec::new(),
            settings: Layer::default(),
            imports: Vec::new(),
            client: None,
            is_an_adapter: false,
            is_one_off: false,
            broken: None,
        }
    }

    /// Why nothing in this file may be used, if that is so.
    pub fn distrust(&self) -> Option<Error> {
        if let Some((error, _)) = &self.broken {
            return Some(Error { kind: Kind::Untrusted, ..error.clone() });
        }
        let state = match self.standing {
            Standing::Trusted => return None,
            Standing::Changed => "has changed since it was trusted",
            Standing::Untrusted => "is not trusted",
        };
        Some(
            Error::new(Kind::Untrusted, format!("{} {state}", self.path.display()))
                .hint("read it, then run `mcpx trust`"),
        )
    }
}

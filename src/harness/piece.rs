//! A piece is one thing to install for a harness: a file, or a part of a file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scaffold::Scaffold;
use super::{json, section, toml};
use crate::error::Result;

const SKILL: &str = include_str!("skill.md");
const GUIDANCE: &str = include_str!("guidance.md");

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Skill,
    Guidance,
    Hook,
    Plugin,
    /// The entry for mcpx's gateway, which `--mcp` adds.
    Server,
    /// The rule that lets mcpx run outside the sandbox, which `--unsandboxed` adds.
    Sandbox,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Part {
    File,
    /// The section of a Markdown file between mcpx's markers.
    Section,
    /// A member of a JSON object.
    Member {
        keys: Vec<String>,
    },
    /// The item of a JSON list whose JSON contains `mark`. The mark lets mcpx find the item after a user edits it.
    Item {
        keys: Vec<String>,
        mark: String,
    },
    /// A table of a TOML file, or one value in a table.
    Table {
        keys: Vec<String>,
    },
}

#[derive(Debug, Clone)]
pub struct Piece {
    pub role: Role,
    pub path: PathBuf,
    pub part: Part,
    /// The content, in the form that [`Part::read`] returns.
    pub content: String,
    /// Other files that the harness also reads. If one of them already has the piece, no copy is added.
    pub alternatives: Vec<PathBuf>,
}

fn owned(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| key.to_string()).collect()
}

impl Piece {
    pub fn file(role: Role, path: PathBuf, content: impl Into<String>) -> Self {
        Self { role, path, part: Part::File, content: content.into(), alternatives: Vec::new() }
    }

    /// The skill, in a folder of skills.
    pub fn skill(skills: &Path) -> Self {
        Self::file(Role::Skill, skills.join("mcpx/SKILL.md"), SKILL)
    }

    /// The section for an AGENTS.md.
    pub fn guidance(path: PathBuf) -> Self {
        Self { part: Part::Section, ..Self::file(Role::Guidance, path, GUIDANCE) }
    }

    pub fn member(role: Role, path: PathBuf, keys: &[&str], value: Value) -> Self {
        Self { part: Part::Member { keys: owned(keys) }, ..Self::file(role, path, value.to_string()) }
    }

    pub fn item(role: Role, path: PathBuf, keys: &[&str], mark: &str, value: Value) -> Self {
        let part = Part::Item { keys: owned(keys), mark: mark.into() };
        Self { part, ..Self::file(role, path, value.to_string()) }
    }

    pub fn table(role: Role, path: PathBuf, keys: &[&str], value: Value) -> Self {
        Self { part: Part::Table { keys: owned(keys) }, ..Self::file(role, path, value.to_string()) }
    }

    pub fn with_alternatives(self, alternatives: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { alternatives: alternatives.into_iter().collect(), ..self }
    }
}

impl Part {
    pub fn read(&self, path: &Path, text: &str) -> Result<Option<String>> {
        match self {
            Self::File => Ok((!text.is_empty()).then(|| text.replace("\r\n", "\n"))),
            Self::Section => section::read(path, text),
            Self::Member { keys } => json::read(path, text, keys, None),
            Self::Item { keys, mark } => json::read(path, text, keys, Some(mark)),
            Self::Table { keys } => toml::read(path, text, keys),
        }
    }

    /// Returns the file's text with this part set to `content`, or removed if `content` is `None`.
    pub fn write(
        &self,
        path: &Path,
        text: &str,
        content: Option<&str>,
        scaffold: &mut Scaffold,
    ) -> Result<String> {
        match self {
            Self::File => Ok(content.unwrap_or_default().into()),
            Self::Section => section::write(path, text, content, scaffold),
            Self::Member { keys } => json::write(path, text, keys, None, content, scaffold),
            Self::Item { keys, mark } => json::write(path, text, keys, Some(mark), content, scaffold),
            Self::Table { keys } => toml::write(path, text, keys, content),
        }
    }
}

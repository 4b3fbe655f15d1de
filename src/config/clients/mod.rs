//! The servers that other MCP clients have configured, as entries of ours.
//!
//! A client's file is only ever read. A value keeps the meaning that it has there, and an entry that
//! cannot keep it is refused. A fault in one file or entry is that one's alone.

mod dialect;
mod follow;
mod formats;
#[cfg(test)]
mod fuzz;
mod places;
pub mod plan;
mod recognise;
mod wording;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};

use self::dialect::Draft;
pub(super) use self::follow::follow;
pub use self::places::{Place, Reach};
pub(super) use self::recognise::is_mcpx;
use super::document::{Document, Node};
use super::entry::Entry;
use super::{Config, Inputs, settings};
use crate::error::{Error, Result, nearest};

/// In the order in which they get a name that several want.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    #[value(alias = "claude-code")]
    Claude,
    ClaudeDesktop,
    Codex,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    #[value(alias = "gemini-cli")]
    Gemini,
    Kiro,
    Windsurf,
    Opencode,
}

impl Client {
    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    /// As it is typed.
    pub fn word(self) -> String {
        self.to_possible_value().expect("none is hidden").get_name().to_owned()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Gemini => "Gemini CLI",
            Self::Kiro => "Kiro",
            Self::Windsurf => "Windsurf",
            Self::Opencode => "opencode",
        }
    }

    /// One element of `imports`.
    pub(super) fn read(node: &Node) -> Result<Self> {
        let word = node.text()?;
        Self::from_str(&word, true).map_err(|_| {
            let known: Vec<_> = Self::all().iter().map(|client| client.word()).collect();
            node.error("no such client").suggest(
                &nearest(&word, known.iter().map(String::as_str)),
                format!("the clients are {}", known.join(", ")),
            )
        })
    }
}

/// What some clients have, for a caller in one directory.
#[derive(Default)]
pub struct Survey {
    /// The files with servers in them; of one client, the nearest first.
    pub sources: Vec<Source>,
    /// Of the files that could not be read.
    pub problems: Vec<Error>,
}

pub struct Source {
    pub place: Place,
    /// For a project's file, the text that trust is given to.
    text: String,
    servers: Vec<(String, Result<Draft, Refusal>)>,
}

#[derive(Clone)]
enum Refusal {
    IsMcpx,
    Fault(String),
}

impl Survey {
    pub fn of(inputs: &Inputs, cwd: &Path, config: &Config, clients: &[Client]) -> Self {
        let mut survey = Self::default();
        let listen = config.settings().get(&settings::LISTEN);
        let project = places::Project::around(inputs, cwd);
        for client in clients {
            for sheet in formats::read(inputs, &project, *client, &mut survey.problems) {
                let convert = |(name, written): (&String, &Value)| {
                    let draft = if is_mcpx(written, listen.as_deref()) {
                        Err(Refusal::IsMcpx)
                    } else {
                        Draft::read(&sheet, name, written).map_err(Refusal::Fault)
                    };
                    (name.clone(), draft)
                };
                let servers: Vec<_> = sheet.servers.iter().map(convert).collect();
                if !servers.is_empty() {
                    survey.sources.push(Source { place: sheet.place, text: sheet.text, servers });
                }
            }
        }
        survey
    }

    /// Where a client's files would be.
    pub fn paths(inputs: &Inputs, cwd: &Path, client: Client) -> Vec<PathBuf> {
        let places = places::of(inputs, &places::Project::around(inputs, cwd), client);
        places.into_iter().map(|place| place.path).collect()
    }
}

impl Source {
    /// How many of its servers could be imported.
    pub fn usable(&self) -> usize {
        self.servers.iter().filter(|(_, draft)| draft.is_ok()).count()
    }
}

/// The entry as mcpx would read it from a config file.
fn entry(name: &str, draft: &Draft) -> Result<Entry, String> {
    let text = json!({name: draft}).to_string();
    let read = || {
        let document = Document::parse(Path::new(""), &text)?;
        let members = document.members()?;
        Entry::read(members.first().ok_or_else(|| Error::config("its name is a comment"))?, &mut Vec::new())
    };
    read().map_err(|error| error.message.trim_start_matches(":1: ").to_owned())
}

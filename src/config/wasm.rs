//! The keys of an entry that runs a WebAssembly file, as written.

use serde::Serialize;

use super::document::Node;
use crate::error::Result;

const DEFAULT_MEMORY_LIMIT: u32 = 512;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wasm {
    pub wasm: String,
    /// A WIT file or folder, whose comments describe the component's functions.
    pub wit: Option<String>,
    /// In MiB.
    pub memory_limit: u32,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

impl Wasm {
    /// `file` is the member `wasm`, and `members` are all of the entry's.
    pub(super) fn read(file: &Node, members: &[Node]) -> Result<Self> {
        let mut entry = Self {
            wasm: file.string()?,
            wit: None,
            memory_limit: DEFAULT_MEMORY_LIMIT,
            args: Vec::new(),
            env: Vec::new(),
        };
        for member in members {
            match member.key {
                "wit" => entry.wit = Some(member.string()?),
                "memoryLimit" => {
                    let limit = member.text()?.parse().ok().filter(|limit| *limit > 0);
                    entry.memory_limit = limit.ok_or_else(|| member.error("expected a number of MiB"))?;
                }
                "args" => entry.args = member.texts()?,
                "env" => entry.env = member.variables()?,
                "command" | "url" | "cwd" => {
                    return Err(member.error("has no meaning beside \"wasm\"").hint("remove one of the two"));
                }
                _ => {}
            }
        }
        Ok(entry)
    }
}

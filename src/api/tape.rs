//! The file that `--record` writes and `--replay` reads: JSON lines with servers' listings, calls and results.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::catalog::Listing;
use crate::config::files;
use crate::error::{Error, Result};

/// These name the tape to a script's own mcpx commands, so that those record and replay too.
pub const RECORD: &str = "MCPX_RECORD";
pub const REPLAY: &str = "MCPX_REPLAY";
/// The state directory of a replay. All of its processes note there which calls have been used.
pub const REPLAY_STATE: &str = "MCPX_REPLAY_STATE";

pub const VERSION: u32 = 1;
pub const MAX_SIZE: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// The first line.
    Tape {
        version: u32,
    },
    Server(TapedServer),
    Call(TapedCall),
}

#[derive(Serialize, Deserialize)]
pub struct TapedServer {
    pub namespace: String,
    /// Its name in the config.
    pub name: String,
    pub description: String,
    pub listing: Listing,
}

#[derive(Serialize, Deserialize)]
pub struct TapedCall {
    pub namespace: String,
    /// MCP's method, such as `tools/call`.
    pub method: String,
    /// The tool, the prompt or the resource's URI.
    pub name: String,
    pub args: Value,
    /// When the request was made, in microseconds since 1970. The lines are in the order of the answers.
    #[serde(default)]
    pub sent: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Line {
    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("made of JSON")
    }
}

pub fn read(path: &Path) -> Result<Vec<Line>> {
    let fault = |cause: String| Error::usage(cause).hint("make a tape with --record");
    let text = files::read_up_to(path, MAX_SIZE)?;
    let text = text.ok_or_else(|| fault(format!("there is no tape at {}", path.display())))?;
    let mut lines = Vec::new();
    for line in serde_json::Deserializer::from_str(&text).into_iter() {
        // The parser's own message may quote a value, and this may be some other file.
        let unreadable = |cause: serde_json::Error| {
            let what =
                if cause.is_data() { "it lacks a member, or has a wrong one" } else { "it is not JSON" };
            fault(format!(
                "{}:{}: this is no line of a tape; at column {}, {what}",
                path.display(),
                cause.line(),
                cause.column()
            ))
        };
        match line.map_err(unreadable)? {
            Line::Tape { version } if version > VERSION => {
                return Err(Error::usage(format!("{} has format version {version}", path.display()))
                    .hint("upgrade mcpx, or record it again"));
            }
            Line::Call(TapedCall { name, result: None, error: None, .. }) => {
                return Err(fault(format!(
                    "{}: a call of {name} has no result and no error",
                    path.display()
                )));
            }
            line => lines.push(line),
        }
    }
    if lines.is_empty() {
        return Err(fault(format!("{} is empty", path.display())));
    }
    Ok(lines)
}

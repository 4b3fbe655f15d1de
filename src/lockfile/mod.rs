//! Lock files, which fix each server's packages and what it tells a model. `process/packages/` installs them.
//!
//! Invariants:
//! - A lock file holds no secret, and no path of one machine.
//! - Text of a server that differs from its lock reaches no listing.
//! - A lock file that cannot be read, or is not trusted, stops its servers. It never unlocks them.

mod diff;
mod place;
mod tools;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::diff::diff;
pub use self::place::{Place, Stored};
pub use self::tools::{Portable, ToolLock};
use crate::config::entry::{Entry, Launch};
use crate::config::secret::mask_args;
use crate::digest::sha256;
use crate::display::{count, is_invisible};
use crate::error::{Error, Result};
use crate::process::Pin;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFile {
    version: u32,
    /// By the name of their entry.
    pub servers: BTreeMap<String, LockedServer>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedServer {
    /// See `entry_digest`.
    pub entry: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Pin>,
    /// Why it has no `package`, although it fetches one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpinned: Option<String>,
    /// `None` for a server that is pinned by its package alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offers: Option<Offered>,
}

/// What a server tells a model.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offered {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// By name.
    pub tools: BTreeMap<String, Value>,
}

impl LockedServer {
    /// Such as "npm pkg 1.2.3; 4 tools".
    pub fn summary(&self) -> String {
        let mut parts = Vec::from_iter(self.package.as_ref().map(Pin::summary));
        parts.push(
            self.offers.as_ref().map_or("any tools".into(), |offered| count(offered.tools.len(), "tool")),
        );
        parts.extend(self.unpinned.as_ref().map(|reason| format!("not pinned: {reason}")));
        parts.join("; ")
    }
}

impl Default for LockFile {
    fn default() -> Self {
        Self { version: FORMAT_VERSION, servers: BTreeMap::new() }
    }
}

impl LockFile {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let damaged = |cause: serde_json::Error| {
            // The parser's own words may quote the file, which may not be trusted.
            Error::config(format!("{}:{}: this is not a valid lock file", path.display(), cause.line()))
                .hint("if it has a merge conflict, take one side; else restore it. Then run `mcpx lock`")
        };
        if serde_json::from_str::<Header>(text).map_err(damaged)?.version != FORMAT_VERSION {
            return Err(
                Error::config(format!("{} was written by a newer mcpx", path.display())).hint("upgrade mcpx")
            );
        }
        serde_json::from_str(text).map_err(damaged)
    }

    /// Its JSON. Invisible characters are written as escapes, so that a reader of a diff sees them.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for c in serde_json::to_string_pretty(self).expect("made of JSON").chars() {
            if !c.is_ascii() && is_invisible(c) {
                text.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                text.push(c);
            }
        }
        text + "\n"
    }
}

/// A hash of what the entry starts or reaches, as it is written, without its secrets. It is stored, so its form
/// must not change.
pub fn entry_digest(entry: &Entry) -> String {
    let masked = |text: &String| mask_args(std::slice::from_ref(text));
    let names = |pairs: &[(String, String)]| Vec::from_iter(pairs.iter().map(|(name, _)| name.clone()));
    let written = match &entry.launch {
        Launch::Stdio { command, args, env, .. } => json!([masked(command), mask_args(args), names(env)]),
        Launch::Http { url, headers, .. } => json!([masked(url), names(headers)]),
        Launch::Api(api) => json!([masked(&api.spec), api.methods, api.include, api.exclude]),
        Launch::Wasm(wasm) => json!([wasm.wasm, mask_args(&wasm.args), names(&wasm.env)]),
        Launch::Module { digest } => json!(digest),
        _ => Value::Null,
    };
    sha256(written.to_string().as_bytes())[..16].to_owned()
}

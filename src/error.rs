//! The error that users see: what failed and why, and the command that mends it.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a program can act on. The names are part of the JSON output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// No such server, tool, resource or prompt.
    NotFound,
    /// The tool ran and reported a failure.
    Tool,
    /// A script threw.
    Script,
    Usage,
    /// The arguments do not fit the tool's schema; nothing was sent.
    Arguments,
    Config,
    Untrusted,
    MissingProgram,
    MissingVariable,
    /// The server or the daemon wants credentials that only the user can get.
    LoginNeeded,
    /// The call needed a person's agreement, and did not run.
    Unconfirmed,
    /// A value is needed, and there is no terminal to ask on.
    InputNeeded,
    Timeout,
    /// The server has as many instances as it may, and all are taken.
    Busy,
    /// The session's instance ended, and its state with it. The call was not sent.
    StateLost,
    /// The daemon, or the connection to a server, is on its way out and did not start the request.
    /// So it is safe to send again.
    Stopping,
    /// Anything else, including kinds that only a newer daemon knows.
    #[serde(other)]
    Failed,
}

impl Kind {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Failed
            | Self::NotFound
            | Self::Tool
            | Self::Script
            | Self::Stopping
            | Self::Busy
            | Self::LoginNeeded
            | Self::Unconfirmed
            | Self::StateLost => 1,
            Self::Usage | Self::Arguments | Self::Config | Self::Untrusted => 2,
            Self::MissingProgram => 3,
            Self::MissingVariable => 4,
            Self::InputNeeded => 75,
            Self::Timeout => 124,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    /// `{awaiting}` for a question that waits, and `{rpc}` for a server's own JSON-RPC error.
    #[serde(default, skip_serializing_if = "is_absent_or_null")]
    pub data: Option<Box<Value>>,
}

fn is_absent_or_null(data: &Option<Box<Value>>) -> bool {
    data.as_deref().is_none_or(Value::is_null)
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, data: None }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Failed, message)
    }

    /// The caller cancelled the request. Clients see an ordinary `failed` error.
    pub fn cancelled() -> Self {
        // A null `data` marks it. Serde reads `null` as `None`, so no other error can have this mark.
        Self { data: Some(Box::new(Value::Null)), ..Self::failed("cancelled") }
    }

    /// Whether this error came from `Error::cancelled`, even if its message has changed since.
    pub fn is_cancelled(&self) -> bool {
        self.data.as_deref().is_some_and(Value::is_null)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Kind::Config, message)
    }

    /// A failure to `verb` a file, as in "cannot read PATH: permission denied".
    pub fn file(verb: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self::failed(format!("cannot {verb} {}: {cause}", path.display()))
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with(self, key: &str, value: Value) -> Self {
        Self { data: Some(Box::new(Value::from_iter([(key, value)]))), ..self }
    }

    /// The `{code, message, data}` that a server refused with.
    pub fn rpc(&self) -> Option<&Value> {
        self.data.as_ref()?.get("rpc")
    }

    pub fn or_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint.get_or_insert_with(|| hint.into());
        self
    }

    /// Puts `subject: ` before the message.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// The message and the hint, for a place that has room for one text.
    pub fn in_one_line(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        format!("{}{hint}", self.message).replace(['\n', '\r'], " ")
    }

    /// Hints at the nearest names, or gives `otherwise` when none is near.
    pub fn suggest(self, nearest: &[impl AsRef<str>], otherwise: impl Into<String>) -> Self {
        let names: Vec<&str> = nearest.iter().map(AsRef::as_ref).collect();
        match names.as_slice() {
            [] => self.hint(otherwise),
            names => self.hint(format!("did you mean {}?", names.join(" or "))),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {}

/// A name without its case and punctuation, for comparing with others.
pub fn fold(name: &str) -> String {
    name.chars().take(128).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Up to three of `known` that `typed` could be a slip for, likeliest first.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = fold(typed);
    let tolerance = (typed.chars().count() / 3).clamp(1, 3);
    let mut ranked: Vec<(usize, &str)> = known
        .into_iter()
        .filter_map(|name| {
            let folded = fold(name);
            let distance = strsim::osa_distance(&typed, &folded);
            let is_part = typed.len() >= 3 && folded.contains(&typed);
            (distance <= tolerance || is_part).then_some((distance, name))
        })
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    let best = ranked.first().map_or(0, |(distance, _)| *distance);
    ranked
        .into_iter()
        .take_while(|(distance, _)| *distance <= best * 2)
        .take(3)
        .map(|(_, name)| name)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_finds_slips_and_parts() {
        let known = ["read_file", "read_files", "write_file", "echo"];
        assert_eq!(nearest("ehco", known), ["echo"]);
        assert_eq!(nearest("readFile", known), ["read_file"]);
        assert_eq!(nearest("read", known), ["read_file", "read_files"]);
        assert_eq!(nearest("banana", known), [""; 0]);
    }

    #[test]
    fn a_kind_from_a_newer_daemon_is_a_plain_failure() {
        assert_eq!(serde_json::from_str::<Kind>(r#""brand-new""#).unwrap(), Kind::Failed);
    }
}

//! A script's output, and running one on the daemon's side.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Caller;
use super::questions::Awaiting;
use crate::config::Span;
use crate::config::choices::{Language, LogFormat, Permissions, Runtime, Severity};
use crate::error::Result;

/// What a command line may choose in place of the settings.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Choices {
    pub timeout: Option<Span>,
    pub runtime: Option<Runtime>,
    pub permissions: Option<Permissions>,
    pub preflight: Option<bool>,
    pub log_level: Option<Severity>,
    pub log_format: Option<LogFormat>,
    pub typecheck: bool,
}

/// Runs a script in a child of the daemon, within `exec.permissions`. Its output comes as notices, and its reply is an `Ending`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Exec {
    pub code: String,
    /// What messages call it.
    pub name: Option<String>,
    pub language: Option<Language>,
    #[serde(default)]
    pub args: Vec<String>,
    pub export: Option<String>,
    #[serde(default)]
    pub choices: Choices,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub result: Option<Json>,
    pub exit_code: u8,
}

/// Something that a script puts out as it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    /// What runs it, once that is known.
    Runtime(String),
    Bytes(
        Stream,
        #[serde(with = "as_text")]
        #[schemars(with = "String")]
        Vec<u8>,
    ),
    Emit(Json),
    Log {
        entry: Value,
        line: String,
    },
    Artifact(Artifact),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Output {
    /// Roughly what it takes to keep, in bytes.
    pub fn size(&self) -> usize {
        64 + match self {
            Self::Bytes(_, bytes) => bytes.len(),
            Self::Emit(Json(json)) => json.len(),
            Self::Log { line, .. } => 1024 + 2 * line.len(),
            _ => 0,
        }
    }
}

/// A value from a script, as JSON text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Json(pub String);

impl Json {
    /// A string as itself, and anything else as JSON.
    pub fn text(self) -> String {
        serde_json::from_str(&self.0).unwrap_or(self.0)
    }

    /// The same, except that a string with a line break in it stays JSON.
    pub fn line(self) -> String {
        Some(self.clone().text()).filter(|text| !text.contains(['\n', '\r'])).unwrap_or(self.0) + "\n"
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub id: String,
    pub name: String,
    pub path: std::path::PathBuf,
    pub mime_type: String,
    pub bytes: u64,
    /// RFC 3339.
    pub saved: String,
}

/// Gives the caller's `gateway.resultLimit`, past which a result becomes an artifact.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ResultLimit {}

/// Keeps text as an artifact of the daemon's.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SaveArtifact {
    pub name: String,
    pub text: String,
}

/// Gives one of the daemon's artifacts in base64.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadArtifact {
    pub id: String,
}

/// The first line that the daemon writes to its child. Each further one is the answers to a question.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub caller: Caller,
    pub exec: Exec,
}

/// A line from that child.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Output(Output),
    Warning(String),
    Question(Awaiting),
    Ending(Result<Ending>),
}

pub mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(text: D) -> Result<Vec<u8>, D::Error> {
        String::deserialize(text).map(String::into_bytes)
    }
}

//! What an instance is for.

use std::fmt;
use std::path::PathBuf;

use crate::api::ANONYMOUS;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ScopeKey {
    Global,
    Directory(PathBuf),
    Session(String),
    /// The number tells it from other processes that have had the same pid.
    Process {
        pid: u32,
        number: u64,
    },
    Call(u64),
}

/// The id of the session that a command or script is in when it gives none.
pub fn anonymous_session(invocation: &str) -> String {
    format!("{ANONYMOUS}{invocation}")
}

impl ScopeKey {
    /// Whether someone counts on the instance's state, and is to be told if it is lost.
    pub fn is_owned(&self) -> bool {
        matches!(self, Self::Session(_) | Self::Process { .. })
    }

    /// Whether its instance is there for whoever comes, and so counts towards `min`.
    pub fn is_anyones(&self) -> bool {
        matches!(self, Self::Global | Self::Directory(_))
    }

    /// A session by its id, and a process as `pid:N`.
    pub fn owner(&self) -> String {
        if let Self::Session(id) = self { id.clone() } else { self.to_string() }
    }

    /// Whether it will be gone when the command that it was made for is.
    pub fn is_fleeting(&self) -> bool {
        matches!(self, Self::Call(_)) || matches!(self, Self::Session(id) if id.starts_with(ANONYMOUS))
    }
}

impl fmt::Display for ScopeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.write_str("global"),
            Self::Directory(dir) => write!(f, "dir:{}", dir.display()),
            Self::Session(id) => write!(f, "session:{id}"),
            Self::Process { pid, .. } => write!(f, "pid:{pid}"),
            Self::Call(number) => write!(f, "call:{number}"),
        }
    }
}

//! The key that says which callers share an instance.

use std::fmt;
use std::path::PathBuf;

use crate::api::ANONYMOUS;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ScopeKey {
    Global,
    Directory(PathBuf),
    Session(String),
    /// `number` tells this process from others that have had the same pid.
    Process {
        pid: u32,
        number: u64,
    },
    Call(u64),
}

/// The session id of a command or script that gave none.
pub fn anonymous_session(invocation: &str) -> String {
    format!("{ANONYMOUS}{invocation}")
}

impl ScopeKey {
    /// Whether the instance belongs to one session or process, which must be told if its state is lost.
    pub fn is_owned(&self) -> bool {
        matches!(self, Self::Session(_) | Self::Process { .. })
    }

    /// Whether any caller may use the instance. Only such instances count toward `min`.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Global | Self::Directory(_))
    }

    /// The owner's name: a session's id, or `pid:N` for a process.
    pub fn owner(&self) -> String {
        if let Self::Session(id) = self { id.clone() } else { self.to_string() }
    }

    /// Whether the instance ends with the command that started it.
    pub fn is_short_lived(&self) -> bool {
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

//! The options whose value is one of a few words.

use serde::{Deserialize, Serialize};

/// Defines an enum whose variants are parsed from, and printed as, the given words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),*];
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)*
                    _ => Err($crate::config::choices::invalid_choice(word, Self::WORDS)),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}
pub(crate) use choice;

choice! {
    /// What callers must have in common to share an instance.
    Scope {
        Global = "global",
        Repo = "repo",
        Worktree = "worktree",
        Cwd = "cwd",
        Session = "session",
        ParentSession = "parent-session",
        Pid = "pid",
        Call = "call",
    }
}

choice! {
    /// How many variables a harness's plugin passes to the commands that the harness runs.
    Detail {
        Minimal = "minimal",
        Standard = "standard",
        Full = "full",
    }
}

choice! {
    Sharing {
        Shared = "shared",
        Exclusive = "exclusive",
    }
}

choice! {
    /// MCP's levels, least severe first.
    LogLevel {
        Debug = "debug",
        Info = "info",
        Notice = "notice",
        Warning = "warning",
        Error = "error",
        Critical = "critical",
        Alert = "alert",
        Emergency = "emergency",
    }
}

choice! {
    /// What runs a TypeScript script.
    Runtime {
        Auto = "auto",
        Embedded = "embedded",
        Deno = "deno",
        Bun = "bun",
        Node = "node",
    }
}

choice! {
    /// What a script may reach, besides tools and artifacts.
    Permissions {
        Strict = "strict",
        Net = "net",
        Read = "read",
        ReadNet = "readnet",
        All = "all",
    }
}

choice! {
    /// The levels of a script's log, least severe first.
    Severity {
        Debug = "debug",
        Info = "info",
        Warn = "warn",
        Error = "error",
    }
}

choice! {
    LogFormat {
        Text = "text",
        Compact = "compact",
        Bare = "bare",
        Logfmt = "logfmt",
        Json = "json",
        JsonPretty = "json-pretty",
    }
}

choice! {
    /// MCP's revisions, oldest first.
    Revision {
        November2024 = "2024-11-05",
        March2025 = "2025-03-26",
        June2025 = "2025-06-18",
        November2025 = "2025-11-25",
        July2026 = "2026-07-28",
    }
}

choice! {
    /// Where a script runs.
    Side {
        Auto = "auto",
        Local = "local",
        Remote = "remote",
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[value(name = "ts", aliases = ["typescript", "js", "javascript"])]
    TypeScript,
    #[value(alias = "py")]
    Python,
    /// A program for the interpreter in its `#!` line, or for the shell if it has no such line.
    #[value(name = "sh", help = None)]
    Program,
}

impl Revision {
    pub const STATELESS: Self = Self::July2026;
    pub const ALL: [Self; 5] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025, Self::November2024];
}

impl Permissions {
    pub fn allows_reading(self) -> bool {
        matches!(self, Self::Read | Self::ReadNet | Self::All)
    }

    pub fn allows_network(self) -> bool {
        matches!(self, Self::Net | Self::ReadNet | Self::All)
    }

    /// Returns the permissions that both `self` and `other` allow.
    pub fn within(self, other: Self) -> Self {
        let both = |allows: fn(Self) -> bool| allows(self) && allows(other);
        match (both(Self::allows_reading), both(Self::allows_network)) {
            (true, true) => self.min(other),
            (true, false) => Self::Read,
            (false, true) => Self::Net,
            (false, false) => Self::Strict,
        }
    }
}

impl Scope {
    /// Whether an instance of this scope belongs to one agent, which relies on the instance's state.
    pub fn is_owned(self) -> bool {
        matches!(self, Self::Session | Self::ParentSession | Self::Pid)
    }
}

/// The error message for a `word` that is not in `words`.
pub fn invalid_choice(word: &str, words: &[&str]) -> String {
    let suggestion = crate::error::nearest(word, words.iter().copied())
        .first()
        .map(|suggestion| format!("; did you mean {suggestion}?"));
    format!("expected one of {}{}", words.join(", "), suggestion.unwrap_or_default())
}

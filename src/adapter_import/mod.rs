//! Reads a program's usage into an adapter, and tells when the program has moved on.
//!
//! The parsers are pure, take any text, and do bounded work; no completion file is ever run. A
//! program is run only by `probe.rs`, and only in forms that ask it about itself.

mod bash;
pub mod declaration;
pub mod drift;
mod fish;
mod fish_condition;
mod fish_script;
#[cfg(test)]
mod fuzz;
mod import;
mod manual;
mod model;
mod outline;
mod probe;
mod shell;
mod shelves;
mod tag;
#[cfg(test)]
mod tests;
mod zsh;

use std::path::Path;

pub use import::{Import, Origin, Reading};
pub use model::Unread;
pub use probe::Probe;
pub use shelves::Shelves;

use crate::config::choices::choice;
use crate::config::files;

choice! {
    Kind {
        Fish = "fish",
        Zsh = "zsh",
        Bash = "bash",
        Generator = "generator",
        Man = "man",
        Help = "help",
    }
}

impl Kind {
    /// The best first.
    const ORDER: [Self; 6] = [Self::Fish, Self::Zsh, Self::Bash, Self::Generator, Self::Man, Self::Help];

    /// Of a file that the user names. One that is no script is taken for saved help.
    fn of(path: &Path) -> Self {
        let text = files::read_config(path).ok().flatten().unwrap_or_default();
        let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("fish") => Self::Fish,
            _ if text.starts_with("#compdef") => Self::Zsh,
            _ if has(&["COMPREPLY", "compgen", "complete -F", "complete -W"]) => Self::Bash,
            _ if has(&["complete -c", "complete --command"]) => Self::Fish,
            _ if has(&["_arguments"]) => Self::Zsh,
            _ => Self::Help,
        }
    }
}

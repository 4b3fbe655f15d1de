//! The kinds of text that describe a program's usage.

use std::path::Path;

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
    /// The order in which the kinds are tried, best first.
    pub(super) const ORDER: [Self; 6] =
        [Self::Fish, Self::Zsh, Self::Bash, Self::Generator, Self::Man, Self::Help];

    /// Guesses the kind of a file. A file that is not a completion script is treated as saved `--help`
    /// output.
    pub(super) fn of(path: &Path) -> Self {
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

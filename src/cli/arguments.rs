//! Reads the command line's words before clap parses them.

use std::env;
use std::ffi::OsString;

use super::commands::Command;
use crate::config::{Env, Inputs};
use crate::launcher;

/// Returns the words of the command line, with `mcpx ID` expanded to `mcpx run --module ID`.
pub fn expanded() -> Vec<OsString> {
    let mut words: Vec<_> = env::args_os().collect();
    let first = words.iter().skip(1).find(|word| *word != "--json").and_then(|word| word.to_str());
    let is_module_id = first.is_some_and(|word| {
        !word.starts_with('-') && (!Command::NAMES.contains(&word) || is_older_module(word))
    });
    if is_module_id {
        words.splice(1..1, ["run".into(), "--module".into()]);
    }
    words
}

/// A module could take these ids before they were commands. It keeps `mcpx ID` when a client launches it, which
/// a client does on a pipe or a socket.
fn is_older_module(word: &str) -> bool {
    use rustix::fs::FileType;
    let stdin_type = || rustix::fs::fstat(std::io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if !["approve", "lock", "top"].contains(&word)
        || !matches!(stdin_type(), Ok(FileType::Fifo | FileType::Socket))
    {
        return false;
    }
    let variables = Env::current();
    let inputs = Inputs::new(&variables);
    launcher::find(&inputs, &launcher::root(&inputs, &env::current_dir().unwrap_or_default()), word).is_ok()
}

/// Looks for `--json` without the parser, for errors that come before or from parsing.
pub fn has_json_flag() -> bool {
    env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}

//! Reads the command line's words before clap parses them.

use std::env;
use std::ffi::OsString;

use super::commands::Command;

/// Returns the words of the command line, with `mcpx ID` expanded to `mcpx run --module ID`.
pub fn expanded() -> Vec<OsString> {
    let mut words: Vec<_> = env::args_os().collect();
    let first = words.iter().skip(1).find(|word| *word != "--json").and_then(|word| word.to_str());
    let is_module_id = first.is_some_and(|word| !word.starts_with('-') && !Command::NAMES.contains(&word));
    if is_module_id {
        words.splice(1..1, ["run".into(), "--module".into()]);
    }
    words
}

/// Looks for `--json` without the parser, for errors that come before or from parsing.
pub fn has_json_flag() -> bool {
    env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}

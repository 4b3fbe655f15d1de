//! Parses a bash completion file. It finds lists of options, and `case $prev` shows which options take a
//! value.

use super::model::{Flag, Usage, Value, is_flag};
use super::outline::walk;

/// These helpers get the options by running the program. A file that uses one lists only a few options
/// itself.
const DYNAMIC_HELPERS: [&str; 6] =
    ["_parse_help", "_parse_usage", "_longopt", "compgen_help", "compgen_usage", "__gitcomp_builtin"];

pub fn read(text: &str, program: &str) -> Usage {
    let mut usage = Usage::default();
    if let Some((index, line)) =
        text.lines().enumerate().find(|(_, line)| DYNAMIC_HELPERS.iter().any(|name| line.contains(name)))
    {
        usage.skip(index + 1, line);
        return usage;
    }
    walk(text, program, |place, words| {
        let mut found: Vec<(&str, bool)> = Vec::new();
        if let Some((_, patterns)) = place.arm.filter(|(subject, _)| subject.contains("prev")) {
            // The arm that has `--help` lists the options after which nothing is completed. They take no
            // value.
            let takes_value = patterns.iter().all(|pattern| pattern != "--help" && pattern != "--version");
            found.extend(patterns.iter().map(|pattern| (pattern.as_str(), takes_value)));
        }
        for (index, word) in words.iter().enumerate() {
            let is_listed = index > 0 && words[index - 1].text == "-W";
            let assigned = word
                .text
                .split_once('=')
                .filter(|(name, _)| name.to_lowercase().contains("opt") || name.contains("flags"));
            let list = word.text.split_once("-W ").map(|(_, rest)| rest.split(" -- ").next().unwrap_or(rest));
            let list =
                list.or(is_listed.then_some(&word.text)).or(assigned.map(|(_, list)| list)).unwrap_or("");
            let listed = list.split(|c: char| c.is_whitespace() || "'\"()".contains(c));
            found.extend(listed.map(|word| (word, word.ends_with('='))));
        }
        for (written, takes_value) in found {
            let name = written.trim_end_matches('=');
            let value = Value { count: takes_value.into(), is_joined: name != written, ..Value::default() };
            if !is_flag(name) {
                continue;
            }
            let flag = Flag { names: vec![name.into()], value, ..Flag::default() };
            for command_path in place.command_paths {
                if let Some(command) = usage.command_for_flag(&flag, command_path) {
                    command.add(&flag);
                }
            }
        }
    });
    usage
}

//! Reads what a bash completion spells out: lists of options, and which of them `case $prev` gives a value.

use super::model::{Flag, Usage, Value, is_flag};
use super::outline::walk;

/// These take the options from the program as it runs, so the file's own are only a few of them.
const ASKING: [&str; 6] =
    ["_parse_help", "_parse_usage", "_longopt", "compgen_help", "compgen_usage", "__gitcomp_builtin"];

pub fn read(text: &str, program: &str) -> Usage {
    let mut usage = Usage::default();
    if let Some((at, line)) =
        text.lines().enumerate().find(|(_, line)| ASKING.iter().any(|name| line.contains(name)))
    {
        usage.skip(at + 1, line);
        return usage;
    }
    walk(text, program, |place, words| {
        let mut found: Vec<(&str, bool)> = Vec::new();
        if let Some((_, patterns)) = place.arm.filter(|(subject, _)| subject.contains("prev")) {
            // The arm for `--help` lists all that nothing follows.
            let takes_value = patterns.iter().all(|pattern| pattern != "--help" && pattern != "--version");
            found.extend(patterns.iter().map(|pattern| (pattern.as_str(), takes_value)));
        }
        for (at, word) in words.iter().enumerate() {
            let is_listed = at > 0 && words[at - 1].text == "-W";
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
            let flag = Flag { names: vec![name.into()], value, ..Flag::default() };
            for route in place.routes.iter().filter(|_| is_flag(name)) {
                usage.room_for(&flag, route).into_iter().for_each(|command| command.add(&flag));
            }
        }
    });
    usage
}

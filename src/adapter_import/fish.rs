//! Reads fish's `complete` commands.

use std::collections::HashSet;

use super::fish_condition::Condition;
use super::fish_script::{Library, Script};
use super::model::{CommandPath, Flag, MAX_COMMANDS, Usage, Value, append_words, is_flag, is_subcommand};
use super::shell::{Dialect, Expander, UNKNOWN, statements};
use crate::display::clip;

/// The options of `complete`. The first nine take a value. The last two say that the completed flag takes
/// one.
const OPTIONS: [(char, &str); 11] = [
    ('c', "command"),
    ('p', "path"),
    ('s', "short-option"),
    ('l', "long-option"),
    ('o', "old-option"),
    ('a', "arguments"),
    ('d', "description"),
    ('n', "condition"),
    ('w', "wraps"),
    ('r', "require-parameter"),
    ('x', "exclusive"),
];

/// The most words that are remembered as possible subcommands.
const MAX_OFFERED: usize = 100_000;

/// One `complete` command.
#[derive(Default)]
struct Complete {
    line: usize,
    flag: Flag,
    condition: Condition,
    /// The words that the command offers as completions, each with its description.
    offers: Vec<(String, String)>,
    is_computed: bool,
    wraps: Option<String>,
}

pub fn read(text: &str, program: &str, library: Library) -> Usage {
    let (mut usage, wrapped) = read_file(text, program, library);
    if let Some(other) = wrapped.filter(|other| !other.contains(['/', ' ']) && other != program) {
        let text = library(&format!("completions/{other}.fish")).unwrap_or_default();
        for (command_path, theirs) in &read_file(&text, &other, library).0.commands {
            if let Some(ours) = usage.command(command_path) {
                ours.merge_manual(theirs);
            }
        }
    }
    usage
}

/// Parses one file. Also returns the program whose completions the file inherits with `--wraps`.
fn read_file(text: &str, program: &str, library: Library) -> (Usage, Option<String>) {
    let Script { completes, unknown_lines: mut unread, expander, .. } = Script::read(text, library);
    let parsed =
        completes.iter().filter_map(|(line, words)| Complete::parse(*line, words, program, &expander));
    let (flags, others): (Vec<_>, Vec<_>) = parsed.partition(|complete| !complete.flag.names.is_empty());
    let mut usage = Usage::default();
    let mut offered = HashSet::new();
    for complete in &others {
        let command_paths = command_paths(&complete.condition, &usage, &offered);
        let expects_subcommand = complete.condition.awaits_subcommand;
        if expects_subcommand && complete.is_computed {
            unread.push(complete.line);
        }
        for (word, description) in complete.offers.iter().filter(|(word, _)| is_subcommand(word)) {
            for command_path in
                append_words(&command_paths[..command_paths.len().min(16)], std::slice::from_ref(word))
            {
                if expects_subcommand && let Some(command) = usage.command(&command_path) {
                    command.describe(description);
                    command.describe(&complete.flag.description);
                }
                if offered.len() < MAX_OFFERED {
                    offered.insert(command_path);
                }
            }
        }
        // Some files offer their options as plain words.
        for (word, description) in complete.offers.iter().filter(|(word, _)| is_flag(word)) {
            let flag =
                Flag { names: vec![word.clone()], description: description.clone(), ..Flag::default() };
            for command_path in &command_paths {
                if let Some(command) = usage.command_for_flag(&flag, command_path) {
                    command.add(&flag);
                }
            }
        }
    }
    let has_subcommands = usage.commands.keys().any(|command_path| !command_path.is_empty())
        || flags.iter().any(|flag| !flag.condition.steps.is_empty());
    for Complete { line, flag, condition, .. } in &flags {
        let has_unknown_subcommand = has_subcommands
            && condition.has_unknown_part
            && condition.steps.is_empty()
            && !condition.awaits_subcommand;
        if has_unknown_subcommand || !flag.names.iter().any(|name| is_flag(name)) {
            unread.push(*line);
            continue;
        }
        for command_path in command_paths(condition, &usage, &offered) {
            if let Some(command) = usage.command_for_flag(flag, &command_path) {
                command.add(flag);
            }
        }
    }
    unread.sort_unstable();
    let lines: Vec<_> = text.lines().collect();
    for line in unread {
        usage.skip(line, lines.get(line - 1).unwrap_or(&""));
    }
    let plain = others.into_iter().filter(|complete| complete.condition.steps.is_empty());
    (usage, plain.filter_map(|complete| complete.wraps).next())
}

/// Finds the subcommands to which a condition applies.
///
/// The words in one step are usually alternatives. They form a path if the second word is known only as a
/// subcommand of the first.
fn command_paths(condition: &Condition, usage: &Usage, offered: &HashSet<CommandPath>) -> Vec<CommandPath> {
    condition.steps.iter().fold(vec![CommandPath::new()], |command_paths, step| {
        let first = command_paths.first().cloned().unwrap_or_default();
        let after = |words: &[String]| [&first, words].concat();
        if first.last().is_some_and(|last| step.contains(last)) {
            return command_paths;
        }
        if step.len() > 1
            && offered.contains(&after(&step[..2]))
            && !usage.commands.contains_key(&after(&step[1..2]))
        {
            return vec![after(step)];
        }
        let known = |command_path: CommandPath| {
            let is_unknown_at_top = command_path.len() == 1 && !usage.commands.contains_key(&command_path);
            let nested: Vec<_> = usage
                .commands
                .keys()
                .filter(|known| is_unknown_at_top && known.ends_with(&command_path))
                .cloned()
                .collect();
            if nested.is_empty() { vec![command_path] } else { nested }
        };
        append_words(&command_paths, step).into_iter().flat_map(known).take(MAX_COMMANDS).collect()
    })
}

impl Complete {
    /// Returns `None` if the command is for another program.
    fn parse(line: usize, words: &[String], program: &str, expander: &Expander) -> Option<Self> {
        let mut complete = Self { line, ..Self::default() };
        let mut is_ours = false;
        let mut lists = Vec::new();
        for (letter, value) in options(words) {
            match letter {
                'c' | 'p' => is_ours |= value.rsplit('/').next() == Some(program),
                's' | 'o' => complete.flag.names.push(format!("-{value}")),
                'l' => {
                    let name = value.split('=').next().unwrap_or(value);
                    complete.flag.names.push(format!("--{}", name.trim_start_matches("--")));
                    complete.flag.value.count |= usize::from(name != value);
                }
                'd' => complete.flag.description = clip(&value.replace(UNKNOWN, ""), 400),
                'n' => complete.condition.add(value, program, expander),
                'w' => complete.wraps = Some(value.into()),
                'a' => lists.push(value),
                'r' | 'x' => complete.flag.value.count = 1,
                _ => {}
            }
        }
        let listed = lists.iter().flat_map(|list| statements(list, Dialect::Fish)).flatten().take(2000);
        for offer in listed.flat_map(|word| expander.expand(&word.text)).take(2000) {
            let (word, description) = offer.split_once('\t').unwrap_or((&offer, ""));
            complete.is_computed |= word.contains(UNKNOWN);
            complete.offers.push((word.into(), description.replace(UNKNOWN, "")));
        }
        let choices =
            complete.offers.iter().map(|(word, _)| word.clone()).filter(|_| !complete.is_computed).collect();
        // In fish, a long option that offers values and does not require one takes an optional value after
        // `=`.
        let is_optional =
            complete.flag.value.count == 0 && complete.flag.names.iter().any(|name| name.starts_with("--"));
        if complete.flag.value.count == 1 || !lists.is_empty() {
            complete.flag.value = Value { count: 1, is_optional, choices, ..Value::default() };
        }
        is_ours.then_some(complete)
    }
}

/// Lists the options of a `complete` command by their short names. A positional word is the command's name.
fn options(words: &[String]) -> Vec<(char, &str)> {
    let mut found = Vec::new();
    let mut words = words.iter().map(String::as_str);
    let takes_value = |letter| OPTIONS[..9].iter().any(|(known, _)| *known == letter);
    while let Some(word) = words.next() {
        if let Some(long) = word.strip_prefix("--") {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            if let Some((letter, _)) =
                OPTIONS.iter().find(|(_, known)| !name.is_empty() && known.starts_with(name))
            {
                let value = if value.is_none() && takes_value(*letter) { words.next() } else { value };
                found.push((*letter, value.unwrap_or("")));
            }
        } else if let Some(letters) = word.strip_prefix('-') {
            let (switches, rest) = letters.split_at(letters.find(takes_value).unwrap_or(letters.len()));
            found.extend(switches.chars().map(|letter| (letter, "")));
            if let Some(letter) = rest.chars().next() {
                found.push((letter, if rest.len() > 1 { &rest[1..] } else { words.next().unwrap_or("") }));
            }
        } else {
            found.push(('c', word));
        }
    }
    found
}

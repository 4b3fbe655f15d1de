//! Reads fish's `complete` commands.

use std::collections::HashSet;

use super::fish_condition::Condition;
use super::fish_script::{Library, Script};
use super::model::{Flag, MAX_COMMANDS, Route, Usage, Value, is_flag, is_subcommand, under};
use super::shell::{Dialect, Expander, UNKNOWN, statements};
use crate::display::clip;

/// The options of `complete` that take a value, and the two that say that a flag does.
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

/// Of the words that are remembered as perhaps being subcommands.
const MAX_OFFERED: usize = 100_000;

#[derive(Default)]
struct Complete {
    line: usize,
    flag: Flag,
    condition: Condition,
    /// Each word that it offers, with any description of its own.
    offers: Vec<(String, String)>,
    is_computed: bool,
    wraps: Option<String>,
}

pub fn read(text: &str, program: &str, library: Library) -> Usage {
    let (mut usage, wrapped) = read_own(text, program, library);
    if let Some(other) = wrapped.filter(|other| !other.contains(['/', ' ']) && other != program) {
        let text = library(&format!("completions/{other}.fish")).unwrap_or_default();
        for (route, theirs) in &read_own(&text, &other, library).0.commands {
            usage.command(route).into_iter().for_each(|ours| ours.absorb(theirs));
        }
    }
    usage
}

/// With the program whose completions it borrows.
fn read_own(text: &str, program: &str, library: Library) -> (Usage, Option<String>) {
    let Script { completes, opaque: mut unread, expander, .. } = Script::read(text, library);
    let parsed =
        completes.iter().filter_map(|(line, words)| Complete::parse(*line, words, program, &expander));
    let (flags, others): (Vec<_>, Vec<_>) = parsed.partition(|complete| !complete.flag.names.is_empty());
    let mut usage = Usage::default();
    let mut offered = HashSet::new();
    for complete in &others {
        let routes = routes(&complete.condition, &usage, &offered);
        let is_due = complete.condition.awaits_subcommand;
        unread.extend((is_due && complete.is_computed).then_some(complete.line));
        for (word, description) in complete.offers.iter().filter(|(word, _)| is_subcommand(word)) {
            for route in under(&routes[..routes.len().min(16)], std::slice::from_ref(word)) {
                if is_due && let Some(command) = usage.command(&route) {
                    command.describe(description);
                    command.describe(&complete.flag.description);
                }
                offered.extend((offered.len() < MAX_OFFERED).then_some(route));
            }
        }
        // Some files offer their options as plain words.
        for (word, description) in complete.offers.iter().filter(|(word, _)| is_flag(word)) {
            let flag =
                Flag { names: vec![word.clone()], description: description.clone(), ..Flag::default() };
            routes.iter().for_each(|route| {
                usage.room_for(&flag, route).into_iter().for_each(|command| command.add(&flag))
            });
        }
    }
    let has_subcommands = usage.commands.keys().any(|route| !route.is_empty())
        || flags.iter().any(|flag| !flag.condition.steps.is_empty());
    for Complete { line, flag, condition, .. } in &flags {
        let is_adrift = has_subcommands
            && condition.is_obscure
            && condition.steps.is_empty()
            && !condition.awaits_subcommand;
        if is_adrift || !flag.names.iter().any(|name| is_flag(name)) {
            unread.push(*line);
            continue;
        }
        for route in routes(condition, &usage, &offered) {
            usage.room_for(flag, &route).into_iter().for_each(|command| command.add(flag));
        }
    }
    unread.sort_unstable();
    let lines: Vec<_> = text.lines().collect();
    unread.into_iter().for_each(|line| usage.skip(line, lines.get(line - 1).unwrap_or(&"")));
    let plain = others.into_iter().filter(|complete| complete.condition.steps.is_empty());
    (usage, plain.filter_map(|complete| complete.wraps).next())
}

/// A step's words are alternatives, unless the second is known only as what follows the first.
fn routes(condition: &Condition, usage: &Usage, offered: &HashSet<Route>) -> Vec<Route> {
    condition.steps.iter().fold(vec![Route::new()], |routes, step| {
        let first = routes.first().cloned().unwrap_or_default();
        let after = |words: &[String]| [&first, words].concat();
        if first.last().is_some_and(|last| step.contains(last)) {
            return routes;
        }
        if step.len() > 1
            && offered.contains(&after(&step[..2]))
            && !usage.commands.contains_key(&after(&step[1..2]))
        {
            return vec![after(step)];
        }
        let known = |route: Route| {
            let is_stray = route.len() == 1 && !usage.commands.contains_key(&route);
            let nested: Vec<_> =
                usage.commands.keys().filter(|known| is_stray && known.ends_with(&route)).cloned().collect();
            if nested.is_empty() { vec![route] } else { nested }
        };
        under(&routes, step).into_iter().flat_map(known).take(MAX_COMMANDS).collect()
    })
}

impl Complete {
    /// Nothing, if it is about another program.
    fn parse(line: usize, words: &[String], program: &str, expander: &Expander) -> Option<Self> {
        let mut this = Self { line, ..Self::default() };
        let mut is_ours = false;
        let mut lists = Vec::new();
        for (letter, value) in options(words) {
            match letter {
                'c' | 'p' => is_ours |= value.rsplit('/').next() == Some(program),
                's' | 'o' => this.flag.names.push(format!("-{value}")),
                'l' => {
                    let name = value.split('=').next().unwrap_or(value);
                    this.flag.names.push(format!("--{}", name.trim_start_matches("--")));
                    this.flag.value.count |= usize::from(name != value);
                }
                'd' => this.flag.description = clip(&value.replace(UNKNOWN, ""), 400),
                'n' => this.condition.add(value, program, expander),
                'w' => this.wraps = Some(value.into()),
                'a' => lists.push(value),
                'r' | 'x' => this.flag.value.count = 1,
                _ => {}
            }
        }
        let listed = lists.iter().flat_map(|list| statements(list, Dialect::Fish)).flatten().take(2000);
        for offer in listed.flat_map(|word| expander.expand(&word.text)).take(2000) {
            let (word, description) = offer.split_once('\t').unwrap_or((&offer, ""));
            this.is_computed |= word.contains(UNKNOWN);
            this.offers.push((word.into(), description.replace(UNKNOWN, "")));
        }
        let choices =
            this.offers.iter().map(|(word, _)| word.clone()).filter(|_| !this.is_computed).collect();
        // To fish, a long option that offers words and requires none takes one after `=`.
        let is_optional =
            this.flag.value.count == 0 && this.flag.names.iter().any(|name| name.starts_with("--"));
        if this.flag.value.count == 1 || !lists.is_empty() {
            this.flag.value = Value { count: 1, is_optional, choices, ..Value::default() };
        }
        is_ours.then_some(this)
    }
}

/// Each option by its letter. A word that stands alone is the command.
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
                found.push((
                    *letter,
                    value.or_else(|| takes_value(*letter).then(|| words.next())?).unwrap_or(""),
                ));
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

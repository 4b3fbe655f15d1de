//! What a source says of a program, in the terms that all sources share.

use indexmap::IndexMap;
use serde::Serialize;

use crate::display::{clip, one_line};

pub const MAX_COMMANDS: usize = 1000;
const MAX_FLAGS: usize = 2000;
/// The memory that all flags may take, and about what one takes before its text.
const ROOM: usize = 32 << 20;
const FLAG_SIZE: usize = 256;

/// The words that select a subcommand. The program itself has none.
pub type Route = Vec<String>;

#[derive(Default)]
pub struct Usage {
    pub commands: IndexMap<Route, Command>,
    pub unread: Vec<Unread>,
    spent: usize,
}

#[derive(Default, Clone)]
pub struct Command {
    pub description: String,
    /// Its positional arguments, as a synopsis shows them.
    pub operands: String,
    pub takes_separator: bool,
    pub reads_stdin: bool,
    pub flags: Vec<Flag>,
}

#[derive(Default, Clone)]
pub struct Flag {
    /// With their dashes. The first is the one to use.
    pub names: Vec<String>,
    pub description: String,
    pub value: Value,
    pub repeats: bool,
}

#[derive(Default, Clone)]
pub struct Value {
    /// How many words it is; none for a switch.
    pub count: usize,
    pub is_optional: bool,
    /// Whether it is written `--flag=value`.
    pub is_joined: bool,
    pub is_integer: bool,
    /// Whether the source is one that gets the count right.
    pub is_sure: bool,
    pub choices: Vec<String>,
    /// Whether there is no value but the choices.
    pub is_closed: bool,
}

/// A line that was not understood.
#[derive(Serialize)]
pub struct Unread {
    pub line: usize,
    pub text: String,
}

impl Usage {
    /// The command, made if it is new. `help` and what is under it make no tools.
    pub fn command(&mut self, route: &[String]) -> Option<&mut Command> {
        let has_room = self.commands.len() < MAX_COMMANDS || self.commands.contains_key(route);
        (has_room && route.iter().all(|word| is_subcommand(word) && word != "help"))
            .then(|| self.commands.entry(route.to_vec()).or_default())
    }

    /// Counts a flag against the room, and gives the command for it. One line can give many flags to many commands.
    pub fn room_for(&mut self, flag: &Flag, route: &[String]) -> Option<&mut Command> {
        if self.spent <= ROOM {
            let texts = flag.value.choices.iter().chain([&flag.description]).map(|text| text.len() + 32);
            self.spent += flag.names.len() * (FLAG_SIZE + texts.sum::<usize>());
        }
        (self.spent <= ROOM).then(|| self.command(route))?
    }

    pub fn skip(&mut self, line: usize, text: &str) {
        if self.unread.last().is_none_or(|last| last.line != line) {
            self.unread.push(Unread { line, text: clip(&one_line(text), 120) });
        }
    }

    /// Whether it says more than that the program exists.
    pub fn is_usable(&self) -> bool {
        self.commands.iter().any(|(route, command)| !route.is_empty() || command.offered().next().is_some())
    }
}

impl Command {
    pub fn describe(&mut self, description: &str) {
        if self.description.is_empty() {
            self.description = description.to_owned();
        }
    }

    /// The flags that are worth a parameter.
    pub fn offered(&self) -> impl Iterator<Item = &Flag> + Clone {
        let is_idle = |flag: &Flag| {
            ["--help", "-help", "--usage", "-?"].contains(&flag.name())
                || (flag.name() == "--version" && flag.value.count == 0)
                || (flag.name() == "-h" && flag.description.to_lowercase().contains("help"))
        };
        self.flags.iter().filter(move |flag| !is_idle(flag))
    }

    /// Adds names that a source lists together. Two long ones are as often opposites as synonyms,
    /// so each is a flag of its own.
    pub fn add(&mut self, group: &Flag) {
        let names = group.names.iter().filter(|name| is_flag(name)).take(32).cloned();
        let (long, mut short): (Vec<_>, Vec<_>) = names.partition(|name| name.len() > 2);
        for name in if long.is_empty() { std::mem::take(&mut short) } else { long } {
            let names = [name].into_iter().chain(short.drain(..)).collect();
            self.insert(Flag { names, ..group.clone() }, Flag::meet);
        }
    }

    fn insert(&mut self, flag: Flag, merge: fn(&mut Flag, &Flag)) {
        if self.flags.len() == MAX_FLAGS {
            return;
        }
        match self.flags.iter_mut().find(|known| known.is(&flag)) {
            Some(known) => merge(known, &flag),
            None => self.flags.push(flag),
        }
    }

    /// Takes from another account of the same command what this one is unsure of.
    pub fn learn(&mut self, other: &Self) {
        for flag in &mut self.flags {
            let same = other.flags.iter().find(|theirs| theirs.is(flag));
            let akin = || {
                other.flags.iter().find(|theirs| theirs.names.iter().any(|name| flag.names.contains(name)))
            };
            if let Some(theirs) = same.or_else(akin) {
                flag.learn(theirs);
            }
        }
    }

    /// The same from a page about several commands, where a letter may mean something else.
    pub fn learn_long(&mut self, other: &Self) {
        for flag in self.flags.iter_mut().filter(|flag| flag.name().len() > 2) {
            if let Some(theirs) = other.flags.iter().find(|theirs| theirs.name() == flag.name()) {
                flag.learn(theirs);
            }
        }
    }

    /// Learns from its manual, and takes what only that has.
    pub fn absorb(&mut self, other: &Self) {
        for mut flag in std::mem::take(&mut self.flags) {
            // A manual shows a value only where there is one.
            flag.value.is_sure &= flag.value.count > 0 || other.flags.iter().all(|theirs| !theirs.is(&flag));
            if let Some(theirs) = other.flags.iter().find(|theirs| flag.name().len() == 2 && theirs.is(&flag))
            {
                flag.names.clone_from(&theirs.names);
            }
            self.insert(flag, Flag::learn);
        }
        self.learn(other);
        other.flags.iter().for_each(|flag| self.insert(flag.clone(), Flag::learn));
        self.describe(&other.description);
        if self.operands.is_empty() {
            self.operands.clone_from(&other.operands);
        }
        self.takes_separator |= other.takes_separator;
        self.reads_stdin |= other.reads_stdin;
    }
}

impl Flag {
    pub fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    fn is(&self, other: &Self) -> bool {
        let has = |flag: &Self, name: &str| flag.names.iter().any(|known| known == name);
        has(self, other.name()) || has(other, self.name())
    }

    /// Takes in another entry of the same source. One with `=VALUE` and one without make it optional.
    fn meet(&mut self, other: &Self) {
        let ours = &self.value;
        let theirs = &other.value;
        let valued = if ours.count == 1 { ours } else { theirs };
        if ours.count + theirs.count == 1 && ours.is_sure && theirs.is_sure && valued.is_joined {
            self.value = Value { is_optional: true, ..valued.clone() };
        }
        self.learn(other);
    }

    fn learn(&mut self, other: &Self) {
        let ours = &mut self.value;
        let theirs = &other.value;
        if !ours.is_sure && (theirs.is_sure || ours.count == 0) {
            let choices = if theirs.choices.is_empty() { &ours.choices } else { &theirs.choices };
            *ours = Value { choices: choices.clone(), ..theirs.clone() };
        }
        ours.is_integer |= theirs.is_integer && ours.choices.is_empty();
        self.repeats |= other.repeats;
        if self.description.is_empty() {
            self.description.clone_from(&other.description);
        }
    }
}

pub fn is_flag(word: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !name.ends_with(['-', '.'])
            && name.len() <= 64
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
    };
    match word.strip_prefix('-') {
        Some("?" | "#" | "." | "@" | ":") => true,
        Some(rest) => is_name(rest.strip_prefix('-').unwrap_or(rest)),
        None => false,
    }
}

pub fn is_subcommand(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.len() <= 64
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:.".contains(c))
}

/// Each of the routes, followed by each of the words.
pub fn under(routes: &[Route], words: &[String]) -> Vec<Route> {
    let longer =
        routes.iter().flat_map(|route| words.iter().map(move |word| [route, &[word.clone()][..]].concat()));
    longer.filter(|route| route.len() <= 4).take(MAX_COMMANDS).collect()
}

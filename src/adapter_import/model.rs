//! A program's subcommands and options, in the form that every parser produces.

use indexmap::IndexMap;
use serde::Serialize;

use crate::display::{clip, one_line};

pub const MAX_COMMANDS: usize = 1000;
const MAX_FLAGS: usize = 2000;
/// The most memory that all flags together may use.
const MAX_FLAG_BYTES: usize = 32 << 20;
/// The approximate memory of one flag, without its text.
const FLAG_SIZE: usize = 256;

/// The words that select a subcommand, such as `remote add`. The path of the program itself is empty.
pub type CommandPath = Vec<String>;

#[derive(Default)]
pub struct Usage {
    pub commands: IndexMap<CommandPath, Command>,
    pub unread: Vec<UnparsedLine>,
    flag_bytes: usize,
}

#[derive(Default, Clone)]
pub struct Command {
    pub description: String,
    /// The positional arguments, as a synopsis shows them.
    pub operands: String,
    pub takes_separator: bool,
    pub reads_stdin: bool,
    pub flags: Vec<Flag>,
}

#[derive(Default, Clone)]
pub struct Flag {
    /// The names, with their dashes. The adapter uses the first.
    pub names: Vec<String>,
    pub description: String,
    pub value: Value,
    pub repeats: bool,
}

#[derive(Default, Clone)]
pub struct Value {
    /// The number of words in the value, or 0 for a flag that takes none.
    pub count: usize,
    pub is_optional: bool,
    /// Whether the value is written as `--flag=value`.
    pub is_joined: bool,
    pub is_integer: bool,
    /// Whether `count` comes from a source that is reliable about it.
    pub is_reliable: bool,
    pub choices: Vec<String>,
    /// Whether `choices` lists every allowed value.
    pub is_exhaustive: bool,
}

/// A line that was not understood.
#[derive(Serialize)]
pub struct UnparsedLine {
    pub line: usize,
    pub text: String,
}

impl Usage {
    /// Finds or adds a command. Returns `None` past the limit, and for `help` and its subcommands, which get
    /// no tools.
    pub fn command(&mut self, command_path: &[String]) -> Option<&mut Command> {
        let has_room = self.commands.len() < MAX_COMMANDS || self.commands.contains_key(command_path);
        (has_room && command_path.iter().all(|word| is_subcommand(word) && word != "help"))
            .then(|| self.commands.entry(command_path.to_vec()).or_default())
    }

    /// Returns the command to which `flag` may be added, or `None` once the flags use too much memory. The
    /// limit is needed because one line can add many flags to many commands.
    pub fn command_for_flag(&mut self, flag: &Flag, command_path: &[String]) -> Option<&mut Command> {
        if self.flag_bytes <= MAX_FLAG_BYTES {
            let texts = flag.value.choices.iter().chain([&flag.description]).map(|text| text.len() + 32);
            self.flag_bytes += flag.names.len() * (FLAG_SIZE + texts.sum::<usize>());
        }
        if self.flag_bytes > MAX_FLAG_BYTES {
            return None;
        }
        self.command(command_path)
    }

    /// Records a line that was not understood.
    pub fn skip(&mut self, line: usize, text: &str) {
        if self.unread.last().is_none_or(|last| last.line != line) {
            self.unread.push(UnparsedLine { line, text: clip(&one_line(text), 120) });
        }
    }

    /// Whether any subcommand or useful flag was found.
    pub fn is_usable(&self) -> bool {
        self.commands
            .iter()
            .any(|(command_path, command)| !command_path.is_empty() || command.offered().next().is_some())
    }
}

impl Command {
    pub fn describe(&mut self, description: &str) {
        if self.description.is_empty() {
            self.description = description.to_owned();
        }
    }

    /// Lists the flags that become parameters, which is all except those for help and version.
    pub fn offered(&self) -> impl Iterator<Item = &Flag> + Clone {
        let is_help_or_version = |flag: &Flag| {
            ["--help", "-help", "--usage", "-?"].contains(&flag.name())
                || (flag.name() == "--version" && flag.value.count == 0)
                || (flag.name() == "-h" && flag.description.to_lowercase().contains("help"))
        };
        self.flags.iter().filter(move |flag| !is_help_or_version(flag))
    }

    /// Adds flags that a source lists together. Each long name becomes a separate flag, because two long
    /// names are as often opposites as synonyms.
    pub fn add(&mut self, group: &Flag) {
        let names = group.names.iter().filter(|name| is_flag(name)).take(32).cloned();
        let (long, mut short): (Vec<_>, Vec<_>) = names.partition(|name| name.len() > 2);
        for name in if long.is_empty() { std::mem::take(&mut short) } else { long } {
            let names = [name].into_iter().chain(short.drain(..)).collect();
            self.insert(Flag { names, ..group.clone() }, Flag::merge_duplicate);
        }
    }

    fn insert(&mut self, flag: Flag, merge: fn(&mut Flag, &Flag)) {
        if self.flags.len() == MAX_FLAGS {
            return;
        }
        match self.flags.iter_mut().find(|known| known.is_same_flag(&flag)) {
            Some(known) => merge(known, &flag),
            None => self.flags.push(flag),
        }
    }

    /// Fills in missing or unreliable details from another description of the same command. It adds no flags.
    pub fn fill_in(&mut self, other: &Self) {
        for flag in &mut self.flags {
            let same = other.flags.iter().find(|theirs| theirs.is_same_flag(flag));
            let shares_a_name = || {
                other.flags.iter().find(|theirs| theirs.names.iter().any(|name| flag.names.contains(name)))
            };
            if let Some(theirs) = same.or_else(shares_a_name) {
                flag.fill_in(theirs);
            }
        }
    }

    /// Like `fill_in`, but only for long options. In a page about several commands, a letter may have several
    /// meanings.
    pub fn fill_in_long(&mut self, other: &Self) {
        for flag in self.flags.iter_mut().filter(|flag| flag.name().len() > 2) {
            if let Some(theirs) = other.flags.iter().find(|theirs| theirs.name() == flag.name()) {
                flag.fill_in(theirs);
            }
        }
    }

    /// Merges in the command's manual: fills in details, and adds the flags that only the manual has.
    pub fn merge_manual(&mut self, other: &Self) {
        for mut flag in std::mem::take(&mut self.flags) {
            // If the manual also has the flag, trust the manual about whether it takes a value.
            flag.value.is_reliable &=
                flag.value.count > 0 || other.flags.iter().all(|theirs| !theirs.is_same_flag(&flag));
            if let Some(theirs) =
                other.flags.iter().find(|theirs| flag.name().len() == 2 && theirs.is_same_flag(&flag))
            {
                flag.names.clone_from(&theirs.names);
            }
            self.insert(flag, Flag::fill_in);
        }
        self.fill_in(other);
        for flag in &other.flags {
            self.insert(flag.clone(), Flag::fill_in);
        }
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

    fn is_same_flag(&self, other: &Self) -> bool {
        let has = |flag: &Self, name: &str| flag.names.iter().any(|known| known == name);
        has(self, other.name()) || has(other, self.name())
    }

    /// Merges another entry from the same source. If only one of the two has `=VALUE`, the value is optional.
    fn merge_duplicate(&mut self, other: &Self) {
        let ours = &self.value;
        let theirs = &other.value;
        let valued = if ours.count == 1 { ours } else { theirs };
        if ours.count + theirs.count == 1 && ours.is_reliable && theirs.is_reliable && valued.is_joined {
            self.value = Value { is_optional: true, ..valued.clone() };
        }
        self.fill_in(other);
    }

    fn fill_in(&mut self, other: &Self) {
        let ours = &mut self.value;
        let theirs = &other.value;
        if !ours.is_reliable && (theirs.is_reliable || ours.count == 0) {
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

/// Appends each word to each path.
pub fn append_words(command_paths: &[CommandPath], words: &[String]) -> Vec<CommandPath> {
    let longer = command_paths
        .iter()
        .flat_map(|command_path| words.iter().map(move |word| [command_path, &[word.clone()][..]].concat()));
    longer.filter(|command_path| command_path.len() <= 4).take(MAX_COMMANDS).collect()
}

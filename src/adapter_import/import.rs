//! Tries each description of a program in order, and checks the first usable one against the others.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::OnceCell;

use super::kind::Kind;
use super::model::{CommandPath, UnparsedLine, Usage};
use super::probe::{Probe, generator};
use super::search_paths::SearchPaths;
use super::{bash, fish, manual, zsh};
use crate::config::files;
use crate::error::{Error, Kind as ErrorKind, Result};

/// The most subcommands that are run with `--help`.
const MAX_PROBED: usize = 64;
/// The most man pages of subcommands that are rendered.
const MAX_PAGES: usize = 256;
const MAX_CONCURRENT: usize = 4;

pub struct Import<'a> {
    /// The program's name, without a directory.
    pub name: &'a str,
    pub search_paths: SearchPaths<'a>,
    /// The program and `man`, if they are installed.
    pub program: Option<Probe>,
    pub man: Option<Probe>,
    pub help: OnceCell<Option<String>>,
}

#[derive(Serialize)]
pub struct Origin {
    pub kind: Kind,
    /// The file, or the command that printed the text.
    pub from: String,
}

/// The result of an import.
pub struct Reading {
    pub usage: Usage,
    pub source: Origin,
    /// The sources that were used to decide which options take a value.
    pub checked_against: Vec<Origin>,
    /// The sources that were tried earlier, and had nothing usable.
    pub passed_over: Vec<Origin>,
    /// The number of subcommands that were not run with `--help`, because of the limit or a timeout.
    pub unasked: usize,
}

impl Reading {
    fn new(usage: Usage, kind: Kind, from: impl ToString) -> Self {
        let source = Origin { kind, from: from.to_string() };
        Self { usage, source, checked_against: Vec::new(), passed_over: Vec::new(), unasked: 0 }
    }
}

impl Import<'_> {
    /// Reads `file` if it is given. Otherwise reads the first usable source, of the kind `only` if that is
    /// given.
    pub async fn read(&self, file: Option<&Path>, only: Option<Kind>) -> Result<Reading> {
        let kinds = match file {
            Some(path) => vec![only.unwrap_or_else(|| Kind::of(path))],
            None => only.map_or(Kind::ORDER.to_vec(), |kind| vec![kind]),
        };
        let mut passed_over = Vec::new();
        let mut unread = None;
        for kind in kinds {
            let found = match file {
                Some(path) => Some(self.file(kind, path)?),
                None => self.find(kind).await,
            };
            match found {
                Some(reading) if reading.usage.is_usable() => {
                    return Ok(self.cross_check(Reading { passed_over, ..reading }).await);
                }
                Some(Reading { source, usage, .. }) => {
                    if file.is_some() && unread.is_none() {
                        unread = usage.unread.into_iter().next();
                    }
                    passed_over.push(source);
                }
                None => {}
            }
        }
        Err(self.no_source_error(&passed_over, unread))
    }

    fn no_source_error(&self, tried: &[Origin], unread: Option<UnparsedLine>) -> Error {
        let name = self.name;
        let tried = tried.iter().map(|origin| origin.from.as_str()).collect::<Vec<_>>();
        let line = unread
            .map(|UnparsedLine { line, text }| format!("; line {line} is not understood: {text}"))
            .unwrap_or_default();
        let manual_fix = format!(
            "or declare its tools yourself, or run `mcpx adapter add {name} --bare --description TEXT`"
        );
        match (&tried[..], &self.program) {
            ([], None) => Error::new(
                ErrorKind::MissingProgram,
                format!("{name} is not installed, and no completion file or man page was found for it"),
            )
            .hint(format!("install {name}, or give a completion file with --from")),
            ([], _) => Error::failed(format!("found nothing that describes {name}"))
                .hint(format!("give a completion file with --from; {manual_fix}")),
            _ => Error::failed(format!(
                "found no option or subcommand of {name} in {}{line}",
                tried.join(", ")
            ))
            .hint(format!("try another source, with --from or --source; {manual_fix}")),
        }
    }

    fn file(&self, kind: Kind, path: &Path) -> Result<Reading> {
        let text = files::read_config(path)?.ok_or_else(|| {
            Error::usage(format!("there is no file at {}", path.display())).hint("correct --from")
        })?;
        Ok(Reading::new(self.parse(kind, &text), kind, path.display()))
    }

    fn parse(&self, kind: Kind, text: &str) -> Usage {
        match kind {
            Kind::Fish | Kind::Generator => {
                fish::read(text, self.name, &|name| self.search_paths.fish_library(name))
            }
            Kind::Zsh => zsh::read(text, self.name),
            Kind::Bash => bash::read(text, self.name),
            Kind::Man | Kind::Help => manual::read(text, &self.command_words(&[])),
        }
    }

    /// The words that a user types to run this subcommand.
    fn command_words(&self, command_path: &[String]) -> Vec<String> {
        [&[self.name.to_owned()], command_path].concat()
    }

    async fn find(&self, kind: Kind) -> Option<Reading> {
        match kind {
            Kind::Fish | Kind::Zsh | Kind::Bash => {
                let path = self.search_paths.completion(kind, self.name)?;
                let unreadable = |_| Reading::new(Usage::default(), kind, path.display());
                Some(self.file(kind, &path).unwrap_or_else(unreadable))
            }
            Kind::Generator => self.generated().await,
            Kind::Man => {
                let (path, mut usage) = self.page(&[]).await?;
                self.add_pages(&mut usage).await;
                Some(Reading::new(usage, kind, path.display()))
            }
            Kind::Help => {
                let mut reading = self.help().await?;
                reading.unasked = self.add_help_outputs(&mut reading.usage).await;
                Some(reading)
            }
        }
    }

    async fn help(&self) -> Option<Reading> {
        let program = self.program.as_ref()?;
        let text = self.help.get_or_init(|| program.help(&[])).await.as_ref()?;
        Some(Reading::new(self.parse(Kind::Help, text), Kind::Help, format!("`{} --help`", self.name)))
    }

    /// Asks the program to generate completions. The fish form is best for subcommands, and the zsh form for
    /// values.
    async fn generated(&self) -> Option<Reading> {
        let help = self.help().await?.usage;
        let mut best = None::<Reading>;
        for kind in [Kind::Fish, Kind::Zsh] {
            let args = generator(&help, &kind.to_string())?;
            let Some(text) = self.program.as_ref()?.output(&args).await else { continue };
            let reading = Reading::new(
                self.parse(kind, &text),
                Kind::Generator,
                format!("`{} {}`", self.name, args.join(" ")),
            );
            match best.as_mut().filter(|best| best.usage.is_usable()) {
                Some(best) => fill_in(best, reading),
                None => best = Some(reading),
            }
        }
        best
    }

    async fn page(&self, command_path: &[String]) -> Option<(PathBuf, Usage)> {
        let man = self.man.as_ref()?;
        let command_words = self.command_words(command_path);
        let path = self.search_paths.page(&command_words.join("-"))?;
        let usage = manual::read(&man.output(&[&path]).await?, &command_words);
        Some((path, usage))
    }

    /// Adds the details from each subcommand's own man page, such as `git-log`.
    async fn add_pages(&self, usage: &mut Usage) {
        let command_paths: Vec<_> = usage
            .commands
            .keys()
            .filter(|command_path| !command_path.is_empty())
            .take(MAX_PAGES)
            .cloned()
            .collect();
        let pages: Vec<_> = stream::iter(&command_paths)
            .map(|command_path| self.page(command_path))
            .buffered(MAX_CONCURRENT)
            .collect()
            .await;
        for (command_path, page) in command_paths.iter().zip(pages) {
            if let Some((_, page)) = page {
                merge_manual(usage, command_path, &page);
            }
        }
    }

    /// Runs each listed subcommand with `--help`, including nested ones. Returns how many were not run.
    async fn add_help_outputs(&self, usage: &mut Usage) -> usize {
        let Some(program) = &self.program else { return 0 };
        let mut seen = Vec::new();
        if let Some(Some(main_help)) = self.help.get() {
            seen.push(main_help.clone());
        }
        for index in 1..=MAX_PROBED {
            let Some(command_path) =
                usage.commands.get_index(index).map(|(command_path, _)| command_path.clone())
            else {
                break;
            };
            // If one subcommand times out, the others probably would too.
            let Some(text) = program.help(&command_path).await else { return usage.commands.len() - index };
            // A program may give the same help for every subcommand.
            if !seen.contains(&text) {
                for (rest, theirs) in &manual::read(&text, &self.command_words(&command_path)).commands {
                    if let Some(ours) = usage.command(&[&command_path[..], rest].concat()) {
                        ours.merge_manual(theirs);
                    }
                }
                seen.push(text);
            }
        }
        usage.commands.len().saturating_sub(MAX_PROBED + 1)
    }

    /// Completes a reading from the manual and the zsh file. Completion files often omit descriptions, and
    /// the fact that an option takes a value.
    async fn cross_check(&self, mut reading: Reading) -> Reading {
        let kind = reading.source.kind;
        if matches!(kind, Kind::Man | Kind::Help) {
            return reading;
        }
        self.add_pages(&mut reading.usage).await;
        let manual = match self.page(&[]).await {
            Some((path, usage)) => Some(Reading::new(usage, Kind::Man, path.display())),
            None => self.help().await,
        };
        if let Some(manual) = manual.filter(|manual| manual.usage.is_usable()) {
            merge_manual(&mut reading.usage, &CommandPath::new(), &manual.usage);
            reading.checked_against.push(manual.source);
        }
        if matches!(kind, Kind::Fish | Kind::Bash)
            && let Some(zsh) = self.find(Kind::Zsh).await
        {
            fill_in(&mut reading, zsh);
        }
        reading
    }
}

/// Merges in the manual of one command, which may also describe the options of its subcommands.
fn merge_manual(usage: &mut Usage, command_path: &CommandPath, manual: &Usage) {
    let Some(theirs) = manual.commands.get(&[][..]) else { return };
    if let Some(ours) = usage.command(command_path) {
        ours.merge_manual(theirs);
    }
    let nested = usage
        .commands
        .iter_mut()
        .filter(|(other, _)| other.len() > command_path.len() && other.starts_with(command_path));
    for (_, ours) in nested {
        ours.fill_in_long(theirs);
    }
}

/// Fills in details from a zsh file. It adds no options, because a zsh file covers the variants of a program
/// on every system.
fn fill_in(reading: &mut Reading, other: Reading) {
    for (command_path, ours) in &mut reading.usage.commands {
        if let Some(theirs) = other.usage.commands.get(command_path) {
            ours.fill_in(theirs);
        }
    }
    if other.usage.is_usable() {
        reading.checked_against.push(other.source);
    }
}

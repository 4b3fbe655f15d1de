//! Tries the sources in order, and checks the first that is usable against the others.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::OnceCell;

use super::model::{Route, Unread, Usage};
use super::probe::{Probe, generator};
use super::{Kind, Shelves, bash, fish, manual, zsh};
use crate::config::files;
use crate::error::{Error, Kind as Failure, Result};

/// Subcommands whose `--help` is asked for, and whose man page is rendered.
const MAX_PROBED: usize = 64;
const MAX_PAGES: usize = 256;
const AT_ONCE: usize = 4;

pub struct Import<'a> {
    /// The program's name, without a directory.
    pub name: &'a str,
    pub shelves: Shelves<'a>,
    /// The program and `man`, where they are installed.
    pub program: Option<Probe>,
    pub man: Option<Probe>,
    pub help: OnceCell<Option<String>>,
}

#[derive(Serialize)]
pub struct Origin {
    pub kind: Kind,
    /// A file, or the command that printed it.
    pub from: String,
}

pub struct Reading {
    pub usage: Usage,
    pub source: Origin,
    /// What settled which options take a value.
    pub checked_against: Vec<Origin>,
    /// The sources that came first, and held nothing usable.
    pub passed_over: Vec<Origin>,
    /// Subcommands beyond the limit, whose options were not asked for.
    pub unasked: usize,
}

impl Reading {
    fn new(usage: Usage, kind: Kind, from: impl ToString) -> Self {
        let source = Origin { kind, from: from.to_string() };
        Self { usage, source, checked_against: Vec::new(), passed_over: Vec::new(), unasked: 0 }
    }
}

impl Import<'_> {
    /// From the file alone if one is given, and else from the first usable source of these kinds.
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
                    return Ok(self.check(Reading { passed_over, ..reading }).await);
                }
                Some(Reading { source, usage, .. }) => {
                    unread = unread.or(usage.unread.into_iter().next().filter(|_| file.is_some()));
                    passed_over.push(source);
                }
                None => {}
            }
        }
        Err(self.nothing(&passed_over, unread))
    }

    fn nothing(&self, tried: &[Origin], unread: Option<Unread>) -> Error {
        let name = self.name;
        let tried = tried.iter().map(|origin| origin.from.as_str()).collect::<Vec<_>>();
        let line = unread
            .map(|Unread { line, text }| format!("; line {line} is not understood: {text}"))
            .unwrap_or_default();
        let by_hand = format!(
            "or declare its tools yourself, or run `mcpx adapter add {name} --bare --description TEXT`"
        );
        match (&tried[..], &self.program) {
            ([], None) => Error::new(
                Failure::MissingProgram,
                format!("{name} is not installed, and no completion file or man page was found for it"),
            )
            .hint(format!("install {name}, or give a completion file with --from")),
            ([], _) => Error::failed(format!("found nothing that describes {name}"))
                .hint(format!("give a completion file with --from; {by_hand}")),
            _ => Error::failed(format!(
                "found no option or subcommand of {name} in {}{line}",
                tried.join(", ")
            ))
            .hint(format!("try another source, with --from or --source; {by_hand}")),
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
                fish::read(text, self.name, &|name| self.shelves.fish_library(name))
            }
            Kind::Zsh => zsh::read(text, self.name),
            Kind::Bash => bash::read(text, self.name),
            Kind::Man | Kind::Help => manual::read(text, &self.typed(&[])),
        }
    }

    fn typed(&self, route: &[String]) -> Vec<String> {
        [&[self.name.to_owned()], route].concat()
    }

    async fn find(&self, kind: Kind) -> Option<Reading> {
        match kind {
            Kind::Fish | Kind::Zsh | Kind::Bash => {
                let path = self.shelves.completion(kind, self.name)?;
                Some(
                    self.file(kind, &path)
                        .unwrap_or_else(|_| Reading::new(Usage::default(), kind, path.display())),
                )
            }
            Kind::Generator => self.generated().await,
            Kind::Man => {
                let (path, mut usage) = self.page(&[]).await?;
                self.add_pages(&mut usage).await;
                Some(Reading::new(usage, kind, path.display()))
            }
            Kind::Help => {
                let mut reading = self.help().await?;
                reading.unasked = self.add_helps(&mut reading.usage).await;
                Some(reading)
            }
        }
    }

    async fn help(&self) -> Option<Reading> {
        let program = self.program.as_ref()?;
        let text = self.help.get_or_init(|| program.help(&[])).await.as_ref()?;
        Some(Reading::new(self.parse(Kind::Help, text), Kind::Help, format!("`{} --help`", self.name)))
    }

    /// fish's form is the best at subcommands, and zsh's at values.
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
                Some(best) => learn(best, reading),
                None => best = Some(reading),
            }
        }
        best
    }

    async fn page(&self, route: &[String]) -> Option<(PathBuf, Usage)> {
        let man = self.man.as_ref()?;
        let typed = self.typed(route);
        let path = self.shelves.page(&typed.join("-"))?;
        let usage = manual::read(&man.output(&[&path]).await?, &typed);
        Some((path, usage))
    }

    /// Adds what each subcommand's own page says, such as `git-log`.
    async fn add_pages(&self, usage: &mut Usage) {
        let routes: Vec<_> =
            usage.commands.keys().filter(|route| !route.is_empty()).take(MAX_PAGES).cloned().collect();
        let pages: Vec<_> =
            stream::iter(&routes).map(|route| self.page(route)).buffered(AT_ONCE).collect().await;
        for (route, (_, page)) in routes.iter().zip(pages).filter_map(|(route, page)| Some((route, page?))) {
            absorb(usage, route, &page);
        }
    }

    /// Asks each subcommand that the help lists, and theirs in turn. Says how many were left.
    async fn add_helps(&self, usage: &mut Usage) -> usize {
        let (Some(program), mut seen) = (&self.program, Vec::from_iter(self.help.get().cloned().flatten()))
        else {
            return 0;
        };
        for at in 1..=MAX_PROBED {
            let Some(route) = usage.commands.get_index(at).map(|(route, _)| route.clone()) else { break };
            // One that does not answer would make each of the others wait as long.
            let Some(text) = program.help(&route).await else { return usage.commands.len() - at };
            // A program may give the same help for every subcommand.
            if !seen.contains(&text) {
                for (rest, theirs) in &manual::read(&text, &self.typed(&route)).commands {
                    usage
                        .command(&[&route[..], rest].concat())
                        .into_iter()
                        .for_each(|ours| ours.absorb(theirs));
                }
                seen.push(text);
            }
        }
        usage.commands.len().saturating_sub(MAX_PROBED + 1)
    }

    /// Completion files often leave out that an option takes a value, and say little of the rest.
    async fn check(&self, mut reading: Reading) -> Reading {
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
            absorb(&mut reading.usage, &Route::new(), &manual.usage);
            reading.checked_against.push(manual.source);
        }
        if matches!(kind, Kind::Fish | Kind::Bash)
            && let Some(zsh) = self.find(Kind::Zsh).await
        {
            learn(&mut reading, zsh);
        }
        reading
    }
}

/// Takes in the manual of one command, which may also explain the options of those under it.
fn absorb(usage: &mut Usage, route: &Route, manual: &Usage) {
    let Some(theirs) = manual.commands.get(&[][..]) else { return };
    usage.command(route).into_iter().for_each(|ours| ours.absorb(theirs));
    let nested =
        usage.commands.iter_mut().filter(|(other, _)| other.len() > route.len() && other.starts_with(route));
    nested.for_each(|(_, ours)| ours.learn_long(theirs));
}

/// A zsh file covers every system's variant of a program, so it adds no option.
fn learn(reading: &mut Reading, other: Reading) {
    for (route, ours) in &mut reading.usage.commands {
        other.usage.commands.get(route).into_iter().for_each(|theirs| ours.learn(theirs));
    }
    reading.checked_against.extend(other.usage.is_usable().then_some(other.source));
}

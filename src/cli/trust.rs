use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::config::file_text;
use super::{Exit, Invocation, output};
use crate::config::entry::Entry;
use crate::config::settings::Layer;
use crate::config::shown::Shown;
use crate::config::trust::{Approval, Standing, Trust};
use crate::config::{Config, File};
use crate::error::{Error, Result};

/// Show what this project's config would run, and allow it
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Args {
    /// Do not ask first; without a terminal, mcpx never asks
    #[arg(long, short)]
    yes: bool,
    /// List every trusted file
    #[arg(long)]
    list: bool,
    /// Withdraw trust from the files that apply here, or from those under PATH
    #[arg(long, value_name = "PATH")]
    revoke: Option<Option<PathBuf>>,
}

#[derive(Serialize)]
struct Candidate<'a> {
    file: &'a Path,
    servers: IndexMap<&'a str, Shown>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let state = &invocation.places.state;
        let lines = |prefix: &str, files: &IndexSet<PathBuf>| {
            files.iter().map(|file| format!("{prefix}{}\n", file.display())).collect()
        };
        if self.list {
            let files =
                Trust::load(&invocation.inputs(), state)?.approvals().iter().map(Approval::file).collect();
            return invocation.show(&files, |files| lines("", files));
        }
        let revoked = match self.revoke {
            None => return self.approve(invocation, &invocation.config()?.whole()?),
            Some(Some(path)) => {
                let path = invocation.caller.cwd.join(path);
                let path = path.canonicalize().unwrap_or(path);
                Trust::update(state, |trust| Ok(trust.revoke(|given| given.file().starts_with(&path))))?
            }
            Some(None) => {
                let here: Vec<_> =
                    invocation.config()?.files.into_iter().filter_map(|file| file.approval).collect();
                Trust::update(state, |trust| {
                    Ok(trust.revoke(|given| here.iter().any(|needed| needed.same_file(given))))
                })?
            }
        };
        if revoked.is_empty() {
            output::stderr("Nothing there was trusted.");
        }
        invocation.show(&revoked.into_iter().collect(), |files| lines("revoked ", files))
    }

    fn approve(&self, invocation: &Invocation, config: &Config) -> Result<Exit> {
        let files: Vec<&File> =
            config.files.iter().filter(|file| file.standing != Standing::Trusted).collect();
        let asks = !self.yes && !invocation.json && io::stdin().is_terminal() && io::stderr().is_terminal();
        let show = if asks { Shown::in_full } else { Shown::new };
        let candidates: Vec<_> = files.iter().map(|file| candidate(config, file, show)).collect();
        if files.is_empty() {
            output::stderr("No file here is waiting to be trusted.");
            return invocation.show(&candidates, |_| String::new());
        }
        let text: String = candidates
            .iter()
            .map(|candidate| file_text(&candidate.file.display().to_string(), candidate.servers.iter()))
            .collect();
        if asks && !confirm(&text) {
            return Err(Error::failed("nothing was trusted"));
        }
        Trust::update(&invocation.places.state, |trust| {
            files
                .iter()
                .filter_map(|file| file.approval.clone())
                .for_each(|approval| trust.approve(approval));
            Ok(())
        })?;
        invocation.show(&candidates, |_| format!("{}trusted", if asks { "" } else { &text }))
    }
}

/// The file's servers as they will be once it is trusted, when its own `pool` counts.
fn candidate<'a>(config: &Config, file: &'a File, show: fn(&File, &Entry, &Layer) -> Shown) -> Candidate<'a> {
    let servers = file.entries.iter().map(|entry| {
        let mut options = entry.options.clone();
        options.fill(&file.settings, |_| true);
        options.fill(&config.options(file, entry), |_| true);
        (entry.name.as_str(), show(file, entry, &options))
    });
    Candidate { file: &file.path, servers: servers.collect() }
}

fn confirm(text: &str) -> bool {
    let _ = write!(io::stderr(), "{text}Allow these to run as you? [y/N] ");
    io::stdin()
        .lines()
        .next()
        .and_then(Result::ok)
        .is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

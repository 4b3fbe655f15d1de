//! `servers import`, and what `ls` says of it.

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::target::Which;
use super::{Exit, Invocation, output};
use crate::config::clients::plan::{Outcome, Plan, Step};
use crate::config::clients::{Client, Survey};
use crate::config::edit::Target;
use crate::config::{Config, Level, Repository, paths};
use crate::display::{count, printable};
use crate::error::{Error, Result};

/// Copy the servers of other MCP clients, whose files stay as they are
#[derive(clap::Args)]
pub struct Import {
    /// The clients to import from; by default all
    #[arg(value_name = "CLIENT", ignore_case = true)]
    clients: Vec<Client>,
    /// Show what would be added, and write nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    servers: Vec<Step>,
    files: Vec<Written>,
    /// Of the files that could not be read.
    problems: Vec<Error>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    path: PathBuf,
    added: usize,
    needs_trust: bool,
    has_secrets: bool,
}

impl Import {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = invocation.inputs();
        let cwd = &invocation.caller.cwd;
        let config = invocation.config()?;
        let named = Vec::from_iter(self.clients.iter().copied().collect::<IndexSet<_>>());
        let clients = if named.is_empty() { Client::all() } else { &named };
        let Survey { sources, mut problems } = Survey::of(&inputs, cwd, &config, clients);
        for client in
            named.iter().filter(|client| sources.iter().all(|source| source.place.client != **client))
        {
            let paths: Vec<_> =
                Survey::paths(&inputs, cwd, *client).iter().map(|path| path.display().to_string()).collect();
            output::warn(&format!("found no server of {} in {}", client.title(), paths.join(", ")));
        }
        // A named file puts the project's aside, and the project's servers still go there.
        let explicit = invocation.caller.explicit_config();
        let usual = explicit.as_ref().map(|_| Config::load(&inputs, cwd, None)).transpose()?;
        let aside =
            || usual.iter().flat_map(|usual| &usual.files).filter(|file| file.level == Level::Project);
        let user = Which { project: false }.target(invocation).path;
        let top = Repository::around(&inputs, cwd).map(|repository| repository.worktree);
        let top = top.filter(|top| explicit.is_some() && !paths::home(&inputs).starts_with(top));
        let is_shared = top.is_some_and(|top| user.canonicalize().is_ok_and(|real| real.starts_with(top)))
            || explicit.is_some() && aside().any(|file| is_same_file(&file.path, &user));
        let own = match is_shared {
            true => {
                Err("it is your own, and the named config is a project's; leave out --config and MCPX_CONFIG")
            }
            false if sources.iter().any(|source| is_same_file(&source.place.path, &user)) => {
                Err("the config is itself a client's file")
            }
            false => Ok(user.as_path()),
        };
        let Plan { steps, additions } = Plan::new(&inputs, &sources, config.files.iter().chain(aside()), own);
        let mut files = Vec::new();
        for addition in additions {
            // With no project to it, the edit carries no trust forward.
            let target = Target { path: addition.path, project: None };
            if !self.dry_run {
                target.add_servers(
                    &inputs, &invocation.places.state, &addition.servers, addition.has_secrets,
                )?;
            }
            let needs_trust = addition.is_of_a_project;
            let has_secrets = addition.has_secrets;
            files.push(Written {
                path: target.path,
                added: addition.servers.len(),
                needs_trust,
                has_secrets,
            });
        }
        let failure = (steps.is_empty() && !problems.is_empty()).then(|| problems.remove(0));
        problems.iter().for_each(|error| output::warn(&format!("{}; that file was left out", error.message)));
        let report = Report { dry_run: self.dry_run, servers: steps, files, problems };
        failure.map_or_else(|| invocation.show(&report, |report| printable(&report.text())), Err)
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

impl Report {
    fn text(&self) -> String {
        let mut lines = Vec::new();
        let verb = if self.dry_run { "would add" } else { "added" };
        for steps in self.servers.chunk_by(|one, other| one.source == other.source) {
            lines.push(format!("{}: {}", steps[0].client.title(), steps[0].source.display()));
            for Step { name, outcome, server, entry, notes, .. } in steps {
                let server = server.as_deref().unwrap_or_default();
                let outcome = match outcome {
                    Outcome::Added => "new".to_owned(),
                    Outcome::Conflict => format!("conflict, {verb} as {server}"),
                    Outcome::Merged => format!("merged with {server}"),
                    Outcome::Present if server == name => "already there".to_owned(),
                    Outcome::Present => format!("already there as {server}"),
                    Outcome::Skipped => "skipped".to_owned(),
                };
                lines.push(format!("  {}: {outcome}", name.escape_debug()));
                let notes = notes.iter().map(|note| format!("note: {note}"));
                lines.extend(
                    entry
                        .iter()
                        .flat_map(|entry| entry.lines())
                        .chain(notes)
                        .map(|line| format!("    {line}")),
                );
            }
        }
        for Written { path, added, needs_trust, has_secrets } in &self.files {
            let trust = if *needs_trust { "; read it, then run `mcpx trust`" } else { "" };
            lines.push(format!("{verb} {} to {}{trust}", count(*added, "server"), path.display()));
            lines.extend(has_secrets.then(|| {
                "  it gets values that may be secrets, so only you can read it; do not commit it".into()
            }));
        }
        lines.extend(match (self.servers.is_empty(), self.files.is_empty()) {
            (true, _) => Some("found no server in another client".into()),
            (_, true) => Some("nothing to add".into()),
            _ => None,
        });
        lines.join("\n")
    }
}

/// What there is to import. It gives no names, since those in a project's files are not trusted.
pub fn offer(invocation: &Invocation) -> Option<String> {
    let config = invocation.config().ok().filter(|config| {
        config.servers().all(|(file, _)| file.distrust().is_some()) && !invocation.is_remote()
    })?;
    let mut counts = IndexMap::<_, usize>::new();
    for source in Survey::of(&invocation.inputs(), &invocation.caller.cwd, &config, Client::all()).sources {
        *counts.entry(source.place.client.title()).or_default() += source.usable();
    }
    let found = counts.iter().filter(|(_, servers)| **servers > 0);
    let found: Vec<_> =
        found.map(|(title, servers)| format!("{} in {title}", count(*servers, "server"))).collect();
    (!found.is_empty()).then(|| {
        format!(
            "Found {}. Copy them with `mcpx servers import`; --dry-run shows what it would do.",
            found.join(", ")
        )
    })
}

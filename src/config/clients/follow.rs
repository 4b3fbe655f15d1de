//! `imports`: the files of other clients as further layers of the config.

use std::path::Path;

use indexmap::IndexSet;

use super::{Reach, Refusal, Source, Survey};
use crate::config::entry::{Entry, Launch};
use crate::config::trust::Judge;
use crate::config::{Config, File, Inputs, Level, mcp_json, paths};
use crate::error::Result;

/// At each level, a client's files come after mcpx's own.
pub(in crate::config) fn follow(
    config: &mut Config,
    inputs: &Inputs,
    cwd: &Path,
    judge: &Judge,
) -> Result<()> {
    let clients: IndexSet<_> = config.trusted_files().flat_map(|file| &file.imports).copied().collect();
    if clients.is_empty() {
        return Ok(());
    }
    let Survey { sources, problems } = Survey::of(inputs, cwd, config, &Vec::from_iter(clients));
    config.warnings.extend(problems.iter().map(|error| format!("{}; its servers are off", error.message)));
    let home = paths::real_home(inputs);
    for source in sources {
        let path = &source.place.path;
        let entries = entries(inputs, &source);
        // mcpx reads `.mcp.json` as a file of its own.
        if entries.is_empty() || config.files.iter().any(|file| file.path == *path) {
            continue;
        }
        let file = match &source.place.reach {
            Reach::User => File::empty(path, Level::User, &home),
            // A name of its own, or what another project sees of that file would count as an edit of this part.
            Reach::Private(dir) => {
                File::empty(Path::new(&format!("{} ({})", path.display(), dir.display())), Level::User, dir)
            }
            Reach::Project(dir) => judge.judged(File::empty(path, Level::Project, dir), dir, &source.text)?,
        };
        let is_further = |other: &File| match source.place.reach {
            Reach::Project(_) => matches!(other.level, Level::User | Level::System),
            // Claude Code puts this part before the project's `.mcp.json`.
            Reach::Private(_) => other.level == Level::Project && mcp_json::is_at(&other.path),
            Reach::User => false,
        };
        let at = config.files.iter().position(is_further).unwrap_or(config.files.len());
        config.files.insert(at, File { entries, client: Some(source.place.client), ..file });
    }
    Ok(())
}

/// One that cannot be taken over is a server that says why.
fn entries(inputs: &Inputs, source: &Source) -> Vec<Entry> {
    let entries = source.servers.iter().filter_map(|(name, draft)| {
        let entry = match draft.clone() {
            Err(Refusal::IsMcpx) => return None,
            Err(Refusal::Fault(cause)) => Err(cause),
            Ok(draft) => super::entry(name, &draft.placed(inputs, &source.place, false)),
        };
        Some(entry.unwrap_or_else(|cause| Entry { launch: Launch::Unsupported(cause), ..Entry::named(name) }))
    });
    entries.collect()
}

//! Implements `imports`: adds the files of other clients to the config as further layers.

use std::path::Path;

use indexmap::IndexSet;

use super::locations::Owner;
use super::survey::{ClientServers, Refusal, Source};
use crate::config::entry::{Entry, Launch};
use crate::config::trust::TrustChecker;
use crate::config::{Config, File, Inputs, Level, mcp_json, paths};
use crate::error::Result;

/// Adds the files of each client in `imports`. At each level, they come after mcpx's own files.
pub(in crate::config) fn follow(
    config: &mut Config,
    inputs: &Inputs,
    cwd: &Path,
    trust: &TrustChecker,
) -> Result<()> {
    let clients: IndexSet<_> = config.trusted_files().flat_map(|file| &file.imports).copied().collect();
    if clients.is_empty() {
        return Ok(());
    }
    let ClientServers { sources, problems } =
        ClientServers::of(inputs, cwd, config, &Vec::from_iter(clients));
    config.warnings.extend(problems.iter().map(|error| format!("{}; its servers are off", error.message)));
    let home = paths::real_home(inputs);
    for source in sources {
        let path = &source.place.path;
        let entries = entries(inputs, &source);
        // `.mcp.json` is skipped here, because it is already loaded as an mcpx config.
        if entries.is_empty() || config.files.iter().any(|file| file.path == *path) {
            continue;
        }
        let file = match &source.place.owner {
            Owner::User => File::empty(path, Level::User, &home),
            // Each project's part of the file gets its own name. Otherwise the daemon would take one project's
            // part for an edit of another's.
            Owner::UserForProject(dir) => {
                File::empty(Path::new(&format!("{} ({})", path.display(), dir.display())), Level::User, dir)
            }
            Owner::Project(dir) => {
                File::empty(path, Level::Project, dir).with_trust(trust, dir, &source.text)?
            }
        };
        let comes_after = |other: &File| match source.place.owner {
            Owner::Project(_) => matches!(other.level, Level::User | Level::System),
            // Claude Code puts this part before the project's `.mcp.json`.
            Owner::UserForProject(_) => other.level == Level::Project && mcp_json::is_at(&other.path),
            Owner::User => false,
        };
        let position = config.files.iter().position(comes_after).unwrap_or(config.files.len());
        config.files.insert(position, File { entries, client: Some(source.place.client), ..file });
    }
    Ok(())
}

/// A server that cannot be converted becomes an unsupported entry that reports the reason.
fn entries(inputs: &Inputs, source: &Source) -> Vec<Entry> {
    let entries = source.servers.iter().filter_map(|(name, draft)| {
        let entry = match draft.clone() {
            Err(Refusal::IsMcpx) => return None,
            Err(Refusal::Invalid(cause)) => Err(cause),
            Ok(draft) => draft.with_scope_and_cwd(inputs, &source.place, false).to_entry(name),
        };
        Some(entry.unwrap_or_else(|cause| Entry { launch: Launch::Unsupported(cause), ..Entry::named(name) }))
    });
    entries.collect()
}

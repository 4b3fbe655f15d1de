//! Claude Code.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Harness, Piece, Role, Site, WAY_OUT, hook};
use crate::config::mcp_json;

pub const HARNESS: Harness = Harness { name: "claude", pieces, advice };

fn pieces(site: &Site) -> Vec<Piece> {
    let moved = site.dir("CLAUDE_CONFIG_DIR");
    let (dir, servers) = match site.project {
        Some(project) => (project.join(".claude"), project.join(mcp_json::NAME)),
        None => (
            moved.clone().unwrap_or_else(|| site.home().join(".claude")),
            moved.unwrap_or_else(|| site.home()).join(".claude.json"),
        ),
    };
    let settings = dir.join("settings.json");
    let mut pieces = vec![
        Piece::skill(&dir.join("skills")),
        guidance(site, &dir),
        hook::piece(site, "claude", settings.clone()),
    ];
    if site.extras.mcp {
        let server = json!({"type": "stdio", "command": site.program, "args": ["serve"]});
        pieces.push(Piece::member(Role::Server, servers, &["mcpServers", "mcpx"], server));
    }
    if site.extras.unsandboxed {
        let rule = json!("mcpx *");
        pieces.push(Piece::item(
            Role::Sandbox,
            settings,
            &["sandbox", "excludedCommands"],
            &rule.to_string(),
            rule,
        ));
    }
    pieces
}

/// It goes in AGENTS.md if Claude Code reads that, since another harness would add it there as well.
fn guidance(site: &Site, dir: &Path) -> Piece {
    let top = site.project.unwrap_or(dir);
    let mut memories = vec![top.join("CLAUDE.md"), dir.join("CLAUDE.md")];
    memories.retain(|path| path.exists() || path.is_symlink());
    let mut others: Vec<_> = memories.iter().flat_map(|memory| imports(site, memory)).collect();
    // A project's AGENTS.md is read until there is a CLAUDE.md, so making one would hide it.
    others.extend(site.project.filter(|_| memories.is_empty()).map(|project| project.join("AGENTS.md")));
    others.retain(|path| path.is_file());
    let is_here = |path: &Path| {
        site.project.is_none_or(|project| path.canonicalize().is_ok_and(|path| path.starts_with(project)))
    };
    let agents = others.iter().find(|path| path.ends_with("AGENTS.md") && is_here(path));
    let path = agents.or(memories.first()).cloned().unwrap_or_else(|| top.join("CLAUDE.md"));
    Piece::guidance(path).or_in(memories.into_iter().chain(others))
}

/// The files that it names as `@PATH`, outside code.
fn imports(site: &Site, memory: &Path) -> Vec<PathBuf> {
    let text = site.inputs.read(memory).ok().flatten().unwrap_or_default();
    let names =
        text.split('`').step_by(2).flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('@'));
    let path = |name: &str| {
        name.strip_prefix("~/").map_or_else(|| memory.with_file_name(name), |rest| site.home().join(rest))
    };
    names.map(path).collect()
}

fn advice(site: &Site) -> Vec<&'static str> {
    match (site.extras.unsandboxed, site.extras.mcp) {
        (true, _) => vec![WAY_OUT],
        (_, true) => Vec::new(),
        _ => vec!["If you use Claude Code's sandbox, which keeps mcpx from its daemon, add --mcp."],
    }
}

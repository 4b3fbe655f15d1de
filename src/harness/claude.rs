//! The pieces for Claude Code.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::definition::{Harness, Target, UNSANDBOXED_WARNING};
use super::hook;
use super::piece::{Piece, Role};
use crate::config::clients::{Client, Duplicate};
use crate::config::mcp_json;

pub const HARNESS: Harness = Harness { name: "claude", client: Client::Claude, off_switch, pieces, advice };

fn pieces(target: &Target) -> Vec<Piece> {
    let (dir, servers) = match target.project {
        Some(project) => (project.join(".claude"), project.join(mcp_json::NAME)),
        None => (
            user_dir(target),
            target.dir("CLAUDE_CONFIG_DIR").unwrap_or_else(|| target.home()).join(".claude.json"),
        ),
    };
    let settings = dir.join("settings.json");
    let mut pieces = vec![
        Piece::skill(&dir.join("skills")),
        guidance(target, &dir),
        hook::piece(target, "claude", settings.clone()),
    ];
    if target.extras.mcp {
        let server = json!({"type": "stdio", "command": target.program, "args": ["serve"]});
        pieces.push(Piece::member(Role::Server, servers, &["mcpServers", "mcpx"], server));
    }
    if target.extras.unsandboxed {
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

fn user_dir(target: &Target) -> PathBuf {
    target.dir("CLAUDE_CONFIG_DIR").unwrap_or_else(|| target.home().join(".claude"))
}

/// Claude Code's entries have no switch of their own, but its settings can deny a server by name.
fn off_switch(target: &Target, duplicate: &Duplicate) -> Piece {
    let settings = match target.project {
        // Colleagues may not use mcpx, so this is the file that is not committed.
        Some(project) => project.join(".claude/settings.local.json"),
        None => user_dir(target).join("settings.json"),
    };
    let rule = json!({"serverName": duplicate.name});
    Piece::item(Role::Server, settings, &["deniedMcpServers"], &rule.to_string(), rule)
}

/// The guidance goes in AGENTS.md if Claude Code reads that file. Another harness would add it there too,
/// and Claude Code would then read it twice.
fn guidance(target: &Target, dir: &Path) -> Piece {
    let top = target.project.unwrap_or(dir);
    let mut claude_files = vec![top.join("CLAUDE.md"), dir.join("CLAUDE.md")];
    claude_files.retain(|path| path.exists() || path.is_symlink());
    let mut others: Vec<_> =
        claude_files.iter().flat_map(|claude_file| imports(target, claude_file)).collect();
    // Claude Code reads a project's AGENTS.md only if there is no CLAUDE.md, so creating one would hide it.
    if let Some(project) = target.project
        && claude_files.is_empty()
    {
        others.push(project.join("AGENTS.md"));
    }
    others.retain(|path| path.is_file());
    let is_in_project = |path: &Path| {
        target.project.is_none_or(|project| path.canonicalize().is_ok_and(|path| path.starts_with(project)))
    };
    let agents = others.iter().find(|path| path.ends_with("AGENTS.md") && is_in_project(path));
    let path = agents.or(claude_files.first()).cloned().unwrap_or_else(|| top.join("CLAUDE.md"));
    Piece::guidance(path).with_alternatives(claude_files.into_iter().chain(others))
}

/// Returns the files that a CLAUDE.md imports with `@PATH`. Text in backticks is ignored.
fn imports(target: &Target, claude_file: &Path) -> Vec<PathBuf> {
    let text = target.inputs.read(claude_file).ok().flatten().unwrap_or_default();
    let names =
        text.split('`').step_by(2).flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('@'));
    let path = |name: &str| {
        name.strip_prefix("~/")
            .map_or_else(|| claude_file.with_file_name(name), |rest| target.home().join(rest))
    };
    names.map(path).collect()
}

fn advice(target: &Target) -> Vec<&'static str> {
    match (target.extras.unsandboxed, target.extras.mcp) {
        (true, _) => vec![UNSANDBOXED_WARNING],
        (_, true) => Vec::new(),
        _ => vec!["If you use Claude Code's sandbox, which keeps mcpx from its daemon, add --mcp."],
    }
}

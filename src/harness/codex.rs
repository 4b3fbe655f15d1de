//! The pieces for Codex.

use serde_json::{Value, json};

use super::definition::{Harness, Target, UNSANDBOXED_WARNING};
use super::hook;
use super::piece::{Piece, Role};
use crate::config::clients::{Client, Duplicate};

pub const HARNESS: Harness = Harness { name: "codex", client: Client::Codex, off_switch, pieces, advice };

const RULES: &str = include_str!("codex.rules");
/// The variables that Codex must pass to mcpx. By default it passes little more than HOME and PATH.
const VARIABLES: &str = include_str!("codex-variables.json");

fn pieces(target: &Target) -> Vec<Piece> {
    let home = target.home();
    let dir = match target.project {
        Some(project) => project.join(".codex"),
        None => target.dir("CODEX_HOME").unwrap_or_else(|| home.join(".codex")),
    };
    let top = target.project.unwrap_or(&dir);
    // If the override file has content, Codex reads it instead of AGENTS.md.
    let agents =
        Some(top.join("AGENTS.override.md")).filter(|path| path.metadata().is_ok_and(|stat| stat.len() > 0));
    let mut pieces = vec![
        Piece::skill(&target.project.unwrap_or(&home).join(".agents/skills"))
            .with_alternatives([Piece::skill(&dir.join("skills")).path]),
        Piece::guidance(agents.unwrap_or_else(|| top.join("AGENTS.md"))),
        hook::piece(target, "codex", dir.join("hooks.json")),
    ];
    if target.extras.mcp {
        let variables: Value = serde_json::from_str(VARIABLES).expect("a list of names");
        let server = json!({"command": target.program, "args": ["serve"], "env_vars": variables});
        pieces.push(Piece::table(Role::Server, dir.join("config.toml"), &["mcp_servers", "mcpx"], server));
    }
    if target.extras.unsandboxed {
        pieces.push(Piece::file(Role::Sandbox, dir.join("rules/mcpx.rules"), RULES));
    }
    pieces
}

fn off_switch(_: &Target, duplicate: &Duplicate) -> Piece {
    let keys = ["mcp_servers", &duplicate.name, "enabled"];
    Piece::table(Role::Server, duplicate.place.path.clone(), &keys, false.into())
}

fn advice(target: &Target) -> Vec<&'static str> {
    let mut advice =
        vec!["Approve the hook with /hooks in Codex; until then, a session's instances end only when idle."];
    match (target.extras.unsandboxed, target.extras.mcp) {
        (true, _) => advice.push(UNSANDBOXED_WARNING),
        (_, true) => {}
        _ => advice
            .push("Codex's sandbox keeps mcpx from its daemon, so servers keep no state there: add --mcp."),
    }
    advice
}

//! The pieces for opencode. Its versions 1 and 2 read the same files.

use std::path::PathBuf;

use serde_json::json;

use super::definition::{Harness, Target};
use super::piece::{Piece, Role};
use crate::config::clients::{Client, Duplicate};
use crate::config::{Config, files, paths, settings};

pub const HARNESS: Harness =
    Harness { name: "opencode", client: Client::Opencode, off_switch, pieces, advice };

macro_rules! embed {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("opencode/", $path)))),*] };
}

/// The path in the plugin folder and the content of each file of the plugin.
const PLUGIN: &[(&str, &str)] = embed![
    "mcpx-v1.ts", "mcpx/v1.ts", "mcpx/server.ts", "mcpx/tui.ts", "mcpx/core/address.ts",
    "mcpx/core/daemon.ts", "mcpx/core/daemons.ts", "mcpx/core/options.json", "mcpx/core/options.ts",
    "mcpx/core/plugin.ts", "mcpx/core/sessions.ts", "mcpx/core/tools.ts"
];

/// Returns the first path that exists, or the first path if neither does.
fn first_existing(paths: [PathBuf; 2]) -> PathBuf {
    paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
}

fn pieces(target: &Target) -> Vec<Piece> {
    let home = target.home();
    let top = target.project.unwrap_or(&home);
    let (dir, claude_file) = match target.project {
        Some(project) => (project.join(".opencode"), project.join("CLAUDE.md")),
        None => (paths::config_home(target.inputs).join("opencode"), home.join(".claude/CLAUDE.md")),
    };
    let guidance = Piece::guidance(target.project.unwrap_or(&dir).join("AGENTS.md"));
    // opencode reads CLAUDE.md only if there is no AGENTS.md, so creating one would hide the user's text.
    let claude_text = files::read_config(&claude_file).ok().flatten().unwrap_or_default();
    let without_guidance = guidance.part.write(&claude_file, &claude_text, None, &mut Vec::new());
    let has_user_text = !without_guidance.is_ok_and(|text| text.trim().is_empty());
    let config =
        |name| first_existing(["json", "jsonc"].map(|extension| dir.join(name).with_extension(extension)));
    let file = |(path, text): &(&str, &str)| Piece::file(Role::Plugin, dir.join("plugins").join(path), *text);
    let mut pieces = vec![
        Piece::skill(&dir.join("skills")).with_alternatives(
            [".claude", ".agents"].map(|other| top.join(other).join("skills/mcpx/SKILL.md")),
        ),
        if has_user_text && !guidance.path.exists() { Piece::guidance(claude_file) } else { guidance },
    ];
    pieces.extend(PLUGIN.iter().map(file));
    // Only v1 needs this entry for the command palette. v2 finds the file by itself.
    if has_several_daemons(target) {
        let entry = "./plugins/mcpx/tui.ts";
        pieces.push(Piece::item(Role::Plugin, config("tui"), &["plugin"], entry, json!(entry)));
    }
    if target.extras.mcp {
        // v2's code mode is turned off, because opencode's script would have to contain mcpx's script as a string.
        let server = json!({"type": "local", "command": [target.program, "serve"], "codemode": false});
        pieces.push(Piece::member(Role::Server, config("opencode"), &["mcp", "mcpx"], server));
    }
    pieces
}

fn has_several_daemons(target: &Target) -> bool {
    let config = Config::load(target.inputs, target.cwd, None).ok();
    config.and_then(|config| config.settings().get(&settings::ENDPOINTS)).is_some_and(|all| !all.is_empty())
}

/// Version 1 has its servers in `mcp`, and version 2 in `mcp.servers`, with another switch.
fn off_switch(target: &Target, duplicate: &Duplicate) -> Piece {
    let Duplicate { name, place, .. } = duplicate;
    let text = target.inputs.read(&place.path).ok().flatten().unwrap_or_default();
    let entry_in_v2 = Piece::member(Role::Server, place.path.clone(), &["mcp", "servers", name], ().into());
    if matches!(entry_in_v2.part.read(&place.path, &text), Ok(Some(_))) {
        Piece::member(Role::Server, place.path.clone(), &["mcp", "servers", name, "disabled"], true.into())
    } else {
        Piece::member(Role::Server, place.path.clone(), &["mcp", name, "enabled"], false.into())
    }
}

fn advice(target: &Target) -> Vec<&'static str> {
    let sharing_note = "opencode v1 names no session to an MCP server, so its sessions share the gateway's instances. \
        The setting opencode.tools gives each its own.";
    let uses_claude_file = pieces(target).iter().any(|piece| piece.path.ends_with("CLAUDE.md"));
    let claude_file_note = "The guidance is in CLAUDE.md, which opencode v1 reads. For v2, put \"opencode\": {\"instructions\": true} in mcpx's config.";
    let advice = [
        (uses_claude_file, claude_file_note),
        (target.extras.mcp, sharing_note),
        (target.extras.unsandboxed, "opencode has no sandbox to let mcpx out of."),
    ];
    advice.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value};

    use super::*;
    use crate::config::settings::{Declaration, Shape};

    #[test]
    fn the_options_of_the_plugin_match_the_settings_list() {
        let option = |declared: &Declaration| {
            let mut option = json!({"variable": declared.variable(), "default": declared.default_value()});
            if let Shape::Choice(words) = declared.shape {
                option["words"] = words.into();
            }
            (declared.name().to_owned(), option)
        };
        let written: Map<String, Value> =
            serde_json::from_str(include_str!("opencode/mcpx/core/options.json")).unwrap();
        assert_eq!(written, settings::section("opencode").map(option).collect::<Map<_, _>>());
    }
}

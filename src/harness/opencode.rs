//! opencode, whose two generations read the same files.

use std::path::PathBuf;

use serde_json::json;

use super::{Harness, Piece, Role, Site};
use crate::config::{Config, paths, settings};

pub const HARNESS: Harness = Harness { name: "opencode", pieces, advice };

macro_rules! embed {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("opencode/", $path)))),*] };
}

/// By their paths in the plugin folder.
const PLUGIN: &[(&str, &str)] = embed![
    "mcpx-v1.ts", "mcpx/v1.ts", "mcpx/server.ts", "mcpx/tui.ts", "mcpx/core/address.ts",
    "mcpx/core/daemon.ts", "mcpx/core/daemons.ts", "mcpx/core/options.json", "mcpx/core/options.ts",
    "mcpx/core/plugin.ts", "mcpx/core/sessions.ts", "mcpx/core/tools.ts"
];

/// The first of these that exists, or else the first.
fn in_use(paths: [PathBuf; 2]) -> PathBuf {
    paths.iter().find(|path| path.exists()).unwrap_or(&paths[0]).clone()
}

fn pieces(site: &Site) -> Vec<Piece> {
    let home = site.home();
    let top = site.project.unwrap_or(&home);
    let (dir, claude_memory) = match site.project {
        Some(project) => (project.join(".opencode"), project.join("CLAUDE.md")),
        None => (paths::config_home(site.inputs).join("opencode"), home.join(".claude/CLAUDE.md")),
    };
    let guidance = Piece::guidance(site.project.unwrap_or(&dir).join("AGENTS.md"));
    // opencode reads Claude Code's file only while it has none of its own, so a new one would hide what the user wrote there.
    let is_the_user_s =
        crate::config::files::read_config(&claude_memory).ok().flatten().is_some_and(|text| {
            guidance
                .part
                .write(&claude_memory, &text, None, &mut Vec::new())
                .map_or(true, |rest| !rest.trim().is_empty())
        });
    let config = |name| in_use(["json", "jsonc"].map(|extension| dir.join(name).with_extension(extension)));
    let file = |(path, text): &(&str, &str)| Piece::file(Role::Plugin, dir.join("plugins").join(path), *text);
    let mut pieces = vec![
        Piece::skill(&dir.join("skills"))
            .or_in([".claude", ".agents"].map(|other| top.join(other).join("skills/mcpx/SKILL.md"))),
        if is_the_user_s && !guidance.path.exists() { Piece::guidance(claude_memory) } else { guidance },
    ];
    pieces.extend(PLUGIN.iter().map(file));
    // v2 finds the palette's command by itself.
    if has_several_daemons(site) {
        let entry = "./plugins/mcpx/tui.ts";
        pieces.push(Piece::item(Role::Plugin, config("tui"), &["plugin"], entry, json!(entry)));
    }
    if site.extras.mcp {
        // Under v2's code mode, a script of opencode's would have to carry mcpx's as a string.
        let server = json!({"type": "local", "command": [site.program, "serve"], "codemode": false});
        pieces.push(Piece::member(Role::Server, config("opencode"), &["mcp", "mcpx"], server));
    }
    pieces
}

fn has_several_daemons(site: &Site) -> bool {
    let config = Config::load(site.inputs, site.cwd, None).ok();
    config.and_then(|config| config.settings().get(&settings::ENDPOINTS)).is_some_and(|all| !all.is_empty())
}

fn advice(site: &Site) -> Vec<&'static str> {
    let shared = "opencode v1 names no session to an MCP server, so its sessions share the gateway's instances. \
        The setting opencode.tools gives each its own.";
    let has_claude_memory = pieces(site).iter().any(|piece| piece.path.ends_with("CLAUDE.md"));
    let unread = "The guidance is in CLAUDE.md, which opencode v1 reads. For v2, put \"opencode\": {\"instructions\": true} in mcpx's config.";
    let advice = [
        (has_claude_memory, unread),
        (site.extras.mcp, shared),
        (site.extras.unsandboxed, "opencode has no sandbox to let mcpx out of."),
    ];
    advice.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value};

    use super::*;
    use crate::config::settings::{Declaration, Shape};

    #[test]
    fn the_plugin_s_options_are_those_of_the_settings_list() {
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

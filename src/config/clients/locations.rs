//! Where each client keeps its servers.

use std::path::{Path, PathBuf};

use crate::config::client::Client;
use crate::config::{Inputs, Repository, main_checkout, mcp_json, paths};

#[derive(Clone)]
pub struct Location {
    pub client: Client,
    pub path: PathBuf,
    pub owner: Owner,
}

/// Who controls the servers in a file, and where they apply.
#[derive(Clone, PartialEq, Eq)]
pub enum Owner {
    User,
    /// The servers are in a file of the user's, but apply only to the project in this directory.
    UserForProject(PathBuf),
    /// The servers are in a file of the project in this directory. Anyone may have written that file.
    Project(PathBuf),
}

pub(super) struct Project {
    /// From the caller's directory up to the top of its worktree, without the home directory and those above it.
    dirs: Vec<PathBuf>,
    /// The directories under which `~/.claude.json` may list the project, nearest first.
    pub claude_keys: Vec<PathBuf>,
}

impl Project {
    pub fn around(inputs: &Inputs, cwd: &Path) -> Self {
        let home = paths::real_home(inputs);
        let repository = Repository::around(inputs, cwd);
        let top = repository.as_ref().map_or(Path::new("/"), |repository| &repository.worktree);
        let dirs = cwd.ancestors().take_while(|dir| dir.starts_with(top) && !home.starts_with(dir));
        let dirs: Vec<_> = dirs.map(Path::to_owned).collect();
        let mut claude_keys = vec![cwd.to_owned()];
        if let Some(repository) = &repository {
            claude_keys.extend(dirs.iter().cloned().chain([main_checkout(&repository.common)]));
        }
        claude_keys.dedup();
        Self { dirs, claude_keys }
    }
}

/// Lists a client's files: the project's, nearest first, and then the user's.
pub(super) fn of(inputs: &Inputs, project: &Project, client: Client) -> Vec<Location> {
    let user_paths = user_files(inputs, client);
    let in_dir = |dir: &PathBuf| -> Vec<_> {
        project_files(client).iter().map(|name| (dir.join(name), Owner::Project(dir.clone()))).collect()
    };
    let project_paths = project.dirs.iter().flat_map(in_dir).filter(|(path, _)| !user_paths.contains(path));
    let places = project_paths.chain(user_paths.iter().map(|path| (path.clone(), Owner::User)));
    places.map(|(path, owner)| Location { client, path, owner }).collect()
}

fn project_files(client: Client) -> &'static [&'static str] {
    match client {
        Client::Claude => &[mcp_json::NAME],
        Client::Codex => &[".codex/config.toml"],
        Client::Cursor => &[".cursor/mcp.json"],
        Client::Vscode => &[".vscode/mcp.json"],
        Client::Gemini => &[".gemini/settings.json"],
        Client::Kiro => &[".kiro/settings/mcp.json"],
        Client::Opencode => {
            &[".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc", "opencode.json"]
        }
        Client::ClaudeDesktop | Client::Windsurf => &[],
    }
}

fn user_files(inputs: &Inputs, client: Client) -> Vec<PathBuf> {
    let home = paths::home(inputs);
    let path_in =
        |variable: &str| inputs.non_empty(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let dir = |variable: &str, usual: &Path| path_in(variable).unwrap_or_else(|| usual.to_owned());
    let applications = || {
        if cfg!(target_os = "macos") {
            home.join("Library/Application Support")
        } else {
            paths::config_home(inputs)
        }
    };
    match client {
        Client::Claude => vec![dir("CLAUDE_CONFIG_DIR", &home).join(".claude.json")],
        Client::ClaudeDesktop => vec![applications().join("Claude/claude_desktop_config.json")],
        Client::Codex => vec![dir("CODEX_HOME", &home.join(".codex")).join("config.toml")],
        Client::Cursor => vec![home.join(".cursor/mcp.json")],
        Client::Vscode => {
            let editions = ["Code/User", "Code - Insiders/User"].map(|name| applications().join(name));
            let users = editions.into_iter().chain([home.join(".vscode-server/data/User")]);
            let files = |user: PathBuf| {
                let profiles =
                    inputs.list(&user.join("profiles")).into_iter().map(|dir| dir.join("mcp.json"));
                [user.join("mcp.json"), user.join("settings.json")].into_iter().chain(profiles)
            };
            users.flat_map(files).collect()
        }
        Client::Gemini => vec![dir("GEMINI_CLI_HOME", &home).join(".gemini/settings.json")],
        Client::Kiro => vec![home.join(".kiro/settings/mcp.json")],
        Client::Windsurf => vec![home.join(".codeium/windsurf/mcp_config.json")],
        Client::Opencode => {
            let usual = paths::config_home(inputs).join("opencode");
            let mut files = Vec::from_iter(path_in("OPENCODE_CONFIG"));
            let mut add_dir =
                |dir: &Path| files.extend([dir.join("opencode.jsonc"), dir.join("opencode.json")]);
            if let Some(dir) = path_in("OPENCODE_CONFIG_DIR")
                && dir != usual
            {
                add_dir(&dir);
            }
            add_dir(&usual);
            files.push(usual.join("config.json"));
            files
        }
    }
}

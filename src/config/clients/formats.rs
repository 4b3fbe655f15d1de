//! Finds the table of servers in each of a client's files.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::locations::{self, Location, Owner, Project};
use crate::config::client::Client;
use crate::config::document::Document;
use crate::config::{Inputs, toml};
use crate::error::{Error, Result};

/// Claude Code keeps its history and caches in the same file as its servers.
const CLAUDE_LIMIT: usize = 256 << 20;

/// The servers of one file, as its client wrote them.
pub(super) struct ClientFile {
    pub place: Location,
    pub text: String,
    pub servers: Map<String, Value>,
    /// The servers that the client disables somewhere outside their own entries.
    pub disabled: Vec<String>,
    /// VS Code's `inputs`: the values that it asks the user for.
    pub prompts: Value,
}

pub(super) fn read(
    inputs: &Inputs,
    project: &Project,
    client: Client,
    problems: &mut Vec<Error>,
) -> Vec<ClientFile> {
    let mut files = Vec::new();
    for place in locations::of(inputs, project, client) {
        let read = match (client, &place.owner) {
            (Client::Claude, Owner::User) => read_claude_json(inputs, project, place, &mut files),
            _ => read_file(inputs, place).map(|file| files.extend(file)),
        };
        if let Err(error) = read {
            problems.push(error);
        }
    }
    files
}

fn read_file(inputs: &Inputs, place: Location) -> Result<Option<ClientFile>> {
    let Some(text) = inputs.read(&place.path)? else { return Ok(None) };
    let top = if place.client == Client::Codex {
        toml::to_json(toml::parse(&place.path, &text)?.as_item())
    } else {
        parse_jsonc(&place.path, &text)?
    };
    let top = if place.client == Client::Vscode && place.path.ends_with("settings.json") {
        &top["mcp"]
    } else {
        &top
    };
    let servers = match place.client {
        Client::Codex => server_table(&place.path, &top["mcp_servers"])?,
        Client::Vscode => server_table(&place.path, &top["servers"])?,
        // Version 1 has its servers in `mcp`, and version 2 in `mcp.servers`, beside their defaults.
        Client::Opencode => {
            let mut servers = server_table(&place.path, &top["mcp"])?;
            let mut setting = |key: &str| {
                if top["mcp"][key]["type"].is_string() {
                    Value::Null
                } else {
                    servers.shift_remove(key).unwrap_or_default()
                }
            };
            let nested = setting("servers");
            let timeout = setting("timeout");
            servers.extend(server_table(&place.path, &nested)?);
            for server in servers.values_mut().filter_map(Value::as_object_mut) {
                server.entry("timeout").or_insert_with(|| timeout.clone());
            }
            servers
        }
        _ => server_table(&place.path, &top["mcpServers"])?,
    };
    let disabled = match (place.client, &place.owner) {
        (Client::Gemini, _) => {
            let allowed = names(&top["mcp"]["allowed"]);
            let others = servers.keys().filter(|name| !allowed.is_empty() && !allowed.contains(name));
            others.cloned().chain(names(&top["mcp"]["excluded"])).collect()
        }
        (Client::Claude, Owner::Project(dir)) => {
            let disabled_in = |name: &str| {
                let path = dir.join(".claude").join(name);
                Some(names(&parse_jsonc(&path, &inputs.read(&path).ok()??).ok()?["disabledMcpjsonServers"]))
            };
            ["settings.json", "settings.local.json"].into_iter().filter_map(disabled_in).flatten().collect()
        }
        _ => Vec::new(),
    };
    Ok(Some(ClientFile { prompts: top["inputs"].clone(), place, text, servers, disabled }))
}

/// The members of `~/.claude.json` that describe servers. Each project in that file has the same members.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeJson<'a> {
    mcp_servers: Value,
    disabled_mcp_servers: Value,
    disabled_mcpjson_servers: Value,
    #[serde(borrow)]
    projects: Option<HashMap<String, &'a RawValue>>,
}

/// Adds the parts of `~/.claude.json` to `files`. It can also disable servers of the `.mcp.json` files there.
fn read_claude_json(
    inputs: &Inputs,
    project: &Project,
    place: Location,
    files: &mut Vec<ClientFile>,
) -> Result<()> {
    let path = &place.path;
    let text = inputs.read_up_to(path, CLAUDE_LIMIT)?;
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(()) };
    let parse_error = |error: serde_json::Error| {
        // The parser's message about a wrong type would quote the value, which may be a secret.
        let cause = if error.is_data() { "not what Claude Code writes".into() } else { error.to_string() };
        Error::config(format!("{}:{}: {cause}", path.display(), error.line()))
            .hint("the file must be plain JSON")
    };
    let top: ClaudeJson = serde_json::from_str(&text).map_err(parse_error)?;
    let project_parts = project.claude_keys.iter().filter_map(|dir| {
        let json = top.projects.as_ref()?.get(dir.to_str()?)?;
        let part: ClaudeJson = serde_json::from_str(json.get()).ok()?;
        Some((Owner::UserForProject(dir.clone()), part))
    });
    let project_parts: Vec<_> = project_parts.collect();
    let parts =
        || project_parts.iter().map(|(owner, part)| (owner.clone(), part)).chain([(Owner::User, &top)]);
    let disabled: Vec<_> = parts().flat_map(|(_, part)| names(&part.disabled_mcp_servers)).collect();
    for shared in files.iter_mut() {
        shared.disabled.extend(
            parts().flat_map(|(_, part)| names(&part.disabled_mcpjson_servers)).chain(disabled.clone()),
        );
    }
    for (owner, part) in parts() {
        let place = Location { owner, ..place.clone() };
        let servers = server_table(path, &part.mcp_servers)?;
        files.push(ClientFile {
            place,
            text: String::new(),
            servers,
            disabled: disabled.clone(),
            prompts: Value::Null,
        });
    }
    Ok(())
}

fn server_table(path: &Path, servers: &Value) -> Result<Map<String, Value>> {
    let is_server = |(name, server): &(String, Value)| !name.starts_with("//") && !server.is_null();
    match servers {
        Value::Null => Ok(Map::new()),
        Value::Object(servers) => Ok(servers.clone().into_iter().filter(is_server).collect()),
        _ => Err(Error::config(format!("{}: its servers are not a table by name", path.display()))),
    }
}

fn names(list: &Value) -> Vec<String> {
    let Some(list) = list.as_array() else { return Vec::new() };
    list.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn parse_jsonc(path: &Path, text: &str) -> Result<Value> {
    let document = Document::parse(path, text)?;
    // A file that has only comments has no root.
    let Ok(root) = document.root() else { return Ok(Value::Null) };
    let top = root.json();
    if top.is_object() { Ok(top) } else { Err(root.error("expected an object, in { }")) }
}

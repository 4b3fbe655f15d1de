//! Finds the table of servers in each of a client's files.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::places::{self, Project};
use super::{Client, Place, Reach};
use crate::config::document::Document;
use crate::config::{Inputs, toml};
use crate::error::{Error, Result};

/// Claude Code keeps its history and caches in the same file as its servers.
const CLAUDE_LIMIT: usize = 256 << 20;

/// The servers of one file, as its client wrote them.
pub(super) struct Sheet {
    pub place: Place,
    pub text: String,
    pub servers: Map<String, Value>,
    /// The names that are switched off outside their own entries.
    pub off: Vec<String>,
    /// VS Code's `inputs`.
    pub prompts: Value,
}

pub(super) fn read(
    inputs: &Inputs,
    project: &Project,
    client: Client,
    problems: &mut Vec<Error>,
) -> Vec<Sheet> {
    let mut sheets = Vec::new();
    for place in places::of(inputs, project, client) {
        let read = match (client, &place.reach) {
            (Client::Claude, Reach::User) => claude(inputs, project, place, &mut sheets),
            _ => sheet(inputs, place).map(|sheet| sheets.extend(sheet)),
        };
        problems.extend(read.err());
    }
    sheets
}

fn sheet(inputs: &Inputs, place: Place) -> Result<Option<Sheet>> {
    let Some(text) = inputs.read(&place.path)? else { return Ok(None) };
    let top = if place.client == Client::Codex {
        toml::to_json(toml::parse(&place.path, &text)?.as_item())
    } else {
        jsonc(&place.path, &text)?
    };
    let top = if place.client == Client::Vscode && place.path.ends_with("settings.json") {
        &top["mcp"]
    } else {
        &top
    };
    let servers = match place.client {
        Client::Codex => table(&place.path, &top["mcp_servers"])?,
        Client::Vscode => table(&place.path, &top["servers"])?,
        // Version 1 has its servers in `mcp`, and version 2 in `mcp.servers`, beside their defaults.
        Client::Opencode => {
            let mut servers = table(&place.path, &top["mcp"])?;
            let mut setting = |key: &str| {
                if top["mcp"][key]["type"].is_string() {
                    Value::Null
                } else {
                    servers.shift_remove(key).unwrap_or_default()
                }
            };
            let nested = setting("servers");
            let timeout = setting("timeout");
            servers.extend(table(&place.path, &nested)?);
            for server in servers.values_mut().filter_map(Value::as_object_mut) {
                server.entry("timeout").or_insert_with(|| timeout.clone());
            }
            servers
        }
        _ => table(&place.path, &top["mcpServers"])?,
    };
    let off = match (place.client, &place.reach) {
        (Client::Gemini, _) => {
            let allowed = names(&top["mcp"]["allowed"]);
            let others = servers.keys().filter(|name| !allowed.is_empty() && !allowed.contains(name));
            others.cloned().chain(names(&top["mcp"]["excluded"])).collect()
        }
        (Client::Claude, Reach::Project(dir)) => {
            let refused = |name: &str| {
                let path = dir.join(".claude").join(name);
                Some(names(&jsonc(&path, &inputs.read(&path).ok()??).ok()?["disabledMcpjsonServers"]))
            };
            ["settings.json", "settings.local.json"].into_iter().filter_map(refused).flatten().collect()
        }
        _ => Vec::new(),
    };
    Ok(Some(Sheet { prompts: top["inputs"].clone(), place, text, servers, off }))
}

/// The parts of `~/.claude.json`, and of a project in it, that are about servers. The rest is only skipped over.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claude<'a> {
    mcp_servers: Value,
    disabled_mcp_servers: Value,
    disabled_mcpjson_servers: Value,
    #[serde(borrow)]
    projects: Option<HashMap<String, &'a RawValue>>,
}

/// Adds its sheets after those of `.mcp.json`, whose servers it can switch off too.
fn claude(inputs: &Inputs, project: &Project, place: Place, sheets: &mut Vec<Sheet>) -> Result<()> {
    let path = &place.path;
    let text = inputs.read_up_to(path, CLAUDE_LIMIT)?;
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(()) };
    let misread = |error: serde_json::Error| {
        // What the parser says of a value's type would quote the value.
        let cause = if error.is_data() { "not what Claude Code writes".into() } else { error.to_string() };
        Error::config(format!("{}:{}: {cause}", path.display(), error.line()))
            .hint("the file must be plain JSON")
    };
    let top: Claude = serde_json::from_str(&text).map_err(misread)?;
    let own = project.keys.iter().filter_map(|dir| {
        let part = serde_json::from_str::<Claude>(top.projects.as_ref()?.get(dir.to_str()?)?.get()).ok()?;
        Some((Reach::Private(dir.clone()), part))
    });
    let own: Vec<_> = own.collect();
    let parts = || own.iter().map(|(reach, part)| (reach.clone(), part)).chain([(Reach::User, &top)]);
    let off: Vec<_> = parts().flat_map(|(_, part)| names(&part.disabled_mcp_servers)).collect();
    for shared in sheets.iter_mut() {
        shared
            .off
            .extend(parts().flat_map(|(_, part)| names(&part.disabled_mcpjson_servers)).chain(off.clone()));
    }
    for (reach, part) in parts() {
        let place = Place { reach, ..place.clone() };
        let servers = table(path, &part.mcp_servers)?;
        sheets.push(Sheet { place, text: String::new(), servers, off: off.clone(), prompts: Value::Null });
    }
    Ok(())
}

fn table(path: &Path, servers: &Value) -> Result<Map<String, Value>> {
    let is_server = |(name, server): &(String, Value)| !name.starts_with("//") && !server.is_null();
    match servers {
        Value::Null => Ok(Map::new()),
        Value::Object(servers) => Ok(servers.clone().into_iter().filter(is_server).collect()),
        _ => Err(Error::config(format!("{}: its servers are not a table by name", path.display()))),
    }
}

fn names(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn jsonc(path: &Path, text: &str) -> Result<Value> {
    match Document::parse(path, text)?
        .root()
        .map(|root| (root.json(), root.error("expected an object, in { }")))
    {
        Ok((top, _)) if top.is_object() => Ok(top),
        Ok((_, error)) => Err(error),
        Err(_) => Ok(Value::Null),
    }
}

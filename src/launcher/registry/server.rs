//! The parts of `server.json` that mcpx reads and writes.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::launcher::words::is_word;

pub const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";

/// One version of a server, with the registry's own metadata about it.
#[derive(Deserialize)]
pub struct Listing {
    pub server: Server,
    #[serde(default, rename = "_meta")]
    meta: Meta,
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(default, rename = "io.modelcontextprotocol.registry/official")]
    official: Official,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Official {
    status: Status,
    is_latest: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Deleted,
    Deprecated,
    #[default]
    #[serde(other)]
    Active,
}

impl Listing {
    pub fn status(&self) -> Status {
        self.meta.official.status
    }

    pub fn is_superseded(&self) -> bool {
        self.meta.official.is_latest == Some(false)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Server {
    #[serde(rename = "$schema", default)]
    pub schema: String,
    pub name: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub description: String,
    pub version: String,
    pub repository: Option<Repository>,
    #[serde(default)]
    pub packages: Vec<Package>,
    #[serde(default)]
    pub remotes: Vec<Transport>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repository {
    pub url: String,
    pub source: String,
    pub subfolder: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Package {
    pub registry_type: String,
    pub registry_base_url: String,
    pub identifier: String,
    pub version: String,
    pub file_sha256: String,
    pub transport: Transport,
    pub runtime_arguments: Vec<Input>,
    pub package_arguments: Vec<Input>,
    pub environment_variables: Vec<Input>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Transport {
    #[serde(rename = "type")]
    pub kind: String,
    pub url: String,
    pub headers: Vec<Input>,
    pub variables: IndexMap<String, Input>,
}

/// An argument, a variable, a header, or a `{name}` within one of those.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Input {
    /// For an argument, `named` or `positional`.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub value_hint: String,
    pub description: String,
    pub format: String,
    /// A fixed value. It may contain `{name}` placeholders for `variables`.
    pub value: String,
    pub default: String,
    pub choices: Vec<String>,
    pub is_required: bool,
    pub is_secret: bool,
    pub variables: IndexMap<String, Input>,
}

impl Server {
    /// Lists the values that `--via` can have for this server: its package types, then `remote`.
    pub fn install_methods(&self) -> Vec<&str> {
        let packages = self.packages.iter().map(|package| package.registry_type.as_str());
        let install_methods: indexmap::IndexSet<_> =
            packages.chain(self.remotes.first().map(|_| "remote")).collect();
        install_methods.into_iter().collect()
    }
}

/// Removes null, false and empty members. A registry may send nulls, and refuses empty values.
pub fn prune(value: &mut serde_json::Value) {
    use serde_json::Value::{Array, Bool, Null, Object, String};
    match value {
        Array(items) => items.iter_mut().for_each(prune),
        Object(members) => members.retain(|key, member| {
            prune(member);
            match member {
                Null => false,
                Bool(is_true) => *is_true || key == "isLatest",
                String(text) => !text.is_empty(),
                Array(items) => !items.is_empty(),
                Object(members) => !members.is_empty() || key != "variables",
                _ => true,
            }
        }),
        _ => {}
    }
}

/// Whether `name` has the form `NAMESPACE/NAME` that the specification requires.
pub fn is_name(name: &str) -> bool {
    name.len() <= 200
        && name
            .split_once('/')
            .is_some_and(|(namespace, short_name)| is_word(namespace, ".-") && is_word(short_name, "._-"))
}

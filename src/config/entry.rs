//! One entry of `mcpServers`, as written: nothing in it is expanded yet.

use std::sync::Arc;

use super::adapter::Adapter;
use super::api::Api;
use super::document::Node;
use super::oauth::OAuth;
use super::overrides;
use super::plugin::{Hooks, Plugin};
use super::settings::{self, Declaration, Layer, Value};
use super::wasm::Wasm;
use crate::catalog::Override;
use crate::digest::sha256;
use crate::error::{Error, Result};

const KEYS: [&str; 13] = [
    "command", "args", "env", "cwd", "url", "headers", "oauth", "type", "transport", "wasm", "wit",
    "memoryLimit", "mcpx",
];
const URL_KEYS: [&str; 3] = ["url", "httpUrl", "serverUrl"];
/// Keys that other clients put beside `command`, each with the mcpx setting that has the same meaning.
pub(super) const SYNONYMS: [(&str, Declaration); 6] = [
    ("disabled", settings::DISABLED.0),
    ("envFile", settings::ENV_FILE.0),
    ("tools", settings::TOOLS.0),
    ("includeTools", settings::TOOLS.0),
    ("excludeTools", settings::EXCLUDE_TOOLS.0),
    ("disabledTools", settings::EXCLUDE_TOOLS.0),
];
/// The keys that restrict a server. A mistake in one is an error, because ignoring it would lift the restriction.
const GUARD_KEYS: [&str; 6] =
    ["disabled", "tools", "includeTools", "excludeTools", "disabledTools", "confirm"];

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub launch: Launch,
    pub namespace: Option<String>,
    pub description: Option<String>,
    pub alias_of: Option<String>,
    pub prelude: Option<String>,
    /// The server exists only for callers in or below this directory.
    pub within: Option<String>,
    pub tags: Vec<String>,
    pub profiles: Vec<String>,
    /// The server's own values for the `pool` settings.
    pub options: Layer,
    pub tls: TlsFiles,
    pub overrides: Vec<Override>,
    /// Only a plugin has them.
    pub hooks: Option<Hooks>,
}

/// The PEM files for one server's HTTPS connections.
#[derive(Clone, Default, PartialEq, serde::Serialize)]
pub struct TlsFiles {
    /// Further certificates to trust: authorities, or the server's own.
    pub ca_file: Option<String>,
    pub client_cert: Option<String>,
    /// Without this, the key is in `client_cert`.
    pub client_key: Option<String>,
}

impl TlsFiles {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// How a server is started or reached.
#[derive(Clone, serde::Serialize)]
pub enum Launch {
    Stdio {
        command: String,
        args: Vec<String>,
        env: Vec<(String, String)>,
        cwd: Option<String>,
    },
    Http {
        url: String,
        headers: Vec<(String, String)>,
        /// Whether the entry says that the server uses the older HTTP+SSE transport.
        is_sse: bool,
        oauth: Box<OAuth>,
    },
    Program(Arc<Adapter>),
    Api(Box<Api>),
    Wasm(Box<Wasm>),
    Plugin(Plugin),
    /// The module in the file's directory. The digest covers the files that say how the module starts.
    Module {
        digest: String,
    },
    /// A server that is replayed. Its file is the tape, and `state` is the replay's own directory.
    Tape {
        namespace: String,
        state: String,
    },
    /// mcpx cannot start this server, for the given reason. The entry may still be valid for another client.
    Unsupported(String),
    /// The entry has a mistake, so it cannot be started. The file's other entries still work.
    Malformed(Error),
}

impl Entry {
    /// Creates an entry that has only a name.
    pub fn named(name: &str) -> Self {
        let launch = Launch::Unsupported("it has neither a command nor a url".into());
        Self {
            name: name.to_owned(),
            launch,
            namespace: None,
            description: None,
            alias_of: None,
            prelude: None,
            within: None,
            tags: Vec::new(),
            profiles: Vec::new(),
            options: Layer::default(),
            tls: TlsFiles::default(),
            overrides: Vec::new(),
            hooks: None,
        }
    }

    /// An entry that only reports `error`. It keeps those of its options that can be read, so that it
    /// is still disabled or hidden if it was meant to be.
    pub(super) fn malformed(node: &Node, error: Error) -> Self {
        let mut entry = Self::named(node.key);
        for member in node.members().unwrap_or_default() {
            match (member.key, member.switch()) {
                ("disabled", Ok(true)) | ("enabled", Ok(false)) => {
                    entry.options.set(&settings::DISABLED.0, Value::Switch(true));
                }
                ("mcpx", _) => {
                    for option in member.members().unwrap_or_default() {
                        let _ = entry.read_option(&option);
                    }
                }
                _ => {}
            }
        }
        Self { launch: Launch::Malformed(error), alias_of: None, ..entry }
    }

    /// The mistake in this entry, if it has one.
    pub fn fault(&self) -> Option<&Error> {
        if let Launch::Malformed(error) = &self.launch { Some(error) } else { None }
    }

    /// The namespace as it is written, before it is converted to an identifier.
    pub fn wanted_namespace(&self) -> &str {
        self.namespace.as_ref().unwrap_or(&self.name)
    }

    /// A hash that changes when an edit changes what the entry starts. It is the same for every caller.
    pub fn digest(&self) -> String {
        let options =
            [settings::INHERIT_ENV.0, settings::ENV_FILE.0, settings::SCOPE.0, settings::PROTOCOL.0]
                .map(|declared| self.options.value(&declared));
        let mut written = serde_json::to_vec(&(&self.name, &self.launch, options)).expect("only strings");
        if !self.tls.is_empty() {
            written.extend(serde_json::to_vec(&self.tls).expect("only strings"));
        }
        if let Some(sandbox) = self.options.get(&settings::SANDBOX) {
            written.extend(serde_json::to_vec(&sandbox).expect("only strings"));
        }
        sha256(&written)
    }

    pub(super) fn read(node: &Node, warnings: &mut Vec<String>) -> Result<Self> {
        if node.key.trim().is_empty() {
            return Err(node.error("a server needs a name"));
        }
        let members = node.members()?;
        let find = |keys: &[&str]| members.iter().find(|member| keys.contains(&member.key));
        let description = find(&["description"]).and_then(|member| member.text().ok());
        let mut entry = Self { description, ..Self::named(node.key) };
        let mut typos = Vec::new();
        for member in members.iter().filter(|member| !KEYS.contains(&member.key)) {
            if let Some((_, declared)) = SYNONYMS.iter().find(|(key, _)| *key == member.key) {
                match declared.read(member) {
                    Ok(value) => entry.options.set(declared, value),
                    Err(error) if GUARD_KEYS.contains(&member.key) => return Err(error),
                    Err(error) => warnings.push(format!("{}; ignored", error.message)),
                }
            } else if member.key == "enabled" && member.text().is_ok_and(|text| text == "false") {
                entry.options.set(&settings::DISABLED.0, Value::Switch(true));
            } else if ["confirm", "sandbox", "overrides"].contains(&member.key) {
                return Err(member
                    .error("has no effect here")
                    .hint("move it into the server's \"mcpx\" block"));
            } else if let Some(intended) =
                member.misspelling_of(&["includeTools", "excludeTools", "disabledTools"])
            {
                return Err(member.unknown(&[intended]));
            } else if option_keys().contains(&member.key) && !["description", "tags"].contains(&member.key) {
                warnings
                    .push(member.error("ignored here; it belongs in the server's \"mcpx\" block").message);
            } else {
                typos.extend(member.typo_warning(&KEYS));
            }
        }
        if let Some(block) = find(&["mcpx"]) {
            block.members()?.iter().try_for_each(|member| entry.read_option(member))?;
        }
        match read_launch(node, &members, warnings)? {
            Some(_) if entry.alias_of.is_some() => {
                return Err(node
                    .error("is an alias, and has a command or a url of its own")
                    .hint("remove one of the two"));
            }
            Some(launch) => entry.launch = launch,
            None if let Some(name) = &entry.alias_of => {
                entry.launch = Launch::Unsupported(format!("an alias of {name}"))
            }
            None if entry.options.effective(&settings::DISABLED) => {}
            None => {
                let hint =
                    typos.pop().unwrap_or_else(|| "give it \"command\" for a program, or \"url\"".into());
                return Err(node.error("has neither a command nor a url").hint(hint));
            }
        }
        entry.check_tls(node)?;
        entry.check_sandbox(node)?;
        warnings.append(&mut typos);
        Ok(entry)
    }

    fn check_sandbox(&self, node: &Node) -> Result<()> {
        let is_remote = matches!(self.launch, Launch::Http { .. } | Launch::Api(_));
        if is_remote && self.options.effective(&settings::SANDBOX).is_on() {
            return Err(node
                .error("has a sandbox, and no process that mcpx could put in it")
                .hint("remove the sandbox; a policy can limit the calls to this server"));
        }
        Ok(())
    }

    fn check_tls(&self, node: &Node) -> Result<()> {
        if !self.tls.is_empty() && !matches!(self.launch, Launch::Http { .. } | Launch::Api(_)) {
            return Err(node
                .error("has no url of its own, so caFile, clientCert and clientKey have no effect")
                .hint("remove them; a program takes its certificates from its env"));
        }
        if self.tls.client_key.is_some() && self.tls.client_cert.is_none() {
            return Err(node.error("has a clientKey, and no clientCert").hint("add mcpx.clientCert"));
        }
        Ok(())
    }

    pub(super) fn read_adapter(name: &str, node: &Node) -> Result<Self> {
        let adapter = Adapter::read(node)?;
        let description = Some(adapter.description.clone()).filter(|text| !text.is_empty());
        Self { description, launch: Launch::Program(adapter.into()), ..Self::named(name) }
            .with_options_of(node)
    }

    pub(super) fn read_api(node: &Node) -> Result<Self> {
        Self::described(node, Launch::Api(Api::read(node)?.into()))
    }

    pub(super) fn read_plugin(node: &Node) -> Self {
        let launch = Plugin::read(node).map(Launch::Plugin);
        let mut entry = launch
            .and_then(|launch| Self::described(node, launch))
            .unwrap_or_else(|error| Self::malformed(node, error));
        entry.hooks = Some(Hooks::read(node, entry.options.get(&settings::CALL_TIMEOUT)));
        entry
    }

    fn described(node: &Node, launch: Launch) -> Result<Self> {
        let members = node.members()?;
        let description =
            members.iter().find(|member| member.key == "description").map(Node::text).transpose()?;
        Self { description, launch, ..Self::named(node.key) }.with_options_of(node)
    }

    /// Adds the options in the `mcpx` block of an adapter, an API or a plugin. None of those can be an alias.
    pub(super) fn with_options_of(mut self, node: &Node) -> Result<Self> {
        for block in node.members()?.iter().filter(|member| member.key == "mcpx") {
            block.members()?.iter().try_for_each(|member| self.read_option(member))?;
        }
        self.check_tls(node)?;
        self.check_sandbox(node)?;
        match self.alias_of {
            Some(_) => Err(node.error("cannot be an alias").hint("write an alias in mcpServers")),
            None => Ok(self),
        }
    }

    pub fn is_bare(&self) -> bool {
        matches!(&self.launch, Launch::Program(adapter) if adapter.bare)
    }

    /// Reads one member of an `mcpx` block into the entry.
    pub fn read_option(&mut self, member: &Node) -> Result<()> {
        match member.key {
            "namespace" => self.namespace = Some(member.text()?),
            "description" => self.description = Some(member.text()?),
            "aliasOf" => self.alias_of = Some(member.text()?),
            "prelude" => {
                self.prelude =
                    Some(if member.is_list() { member.texts()?.join("\n") } else { member.text()? })
            }
            "within" => self.within = Some(member.text()?),
            "caFile" => self.tls.ca_file = Some(member.string()?),
            "clientCert" => self.tls.client_cert = Some(member.string()?),
            "clientKey" => self.tls.client_key = Some(member.string()?),
            "overrides" => self.overrides = overrides::read(member)?,
            "tags" => self.tags = member.texts()?,
            "profiles" => self.profiles = member.texts()?,
            _ if self.options.read("pool", member)? => {}
            _ => return Err(member.unknown(&option_keys())),
        }
        Ok(())
    }
}

fn option_keys() -> Vec<&'static str> {
    ["namespace", "description", "aliasOf", "prelude", "within", "tags", "profiles", "overrides"]
        .into_iter()
        .chain(["caFile", "clientCert", "clientKey"])
        .chain(settings::section("pool").map(|declared| declared.name()))
        .collect()
}

fn read_launch(entry: &Node, members: &[Node], warnings: &mut Vec<String>) -> Result<Option<Launch>> {
    let find = |keys: &[&str]| members.iter().find(|member| keys.contains(&member.key));
    if let Some(file) = find(&["wasm"]) {
        return Ok(Some(Launch::Wasm(Wasm::read(file, members)?.into())));
    }
    let pairs = |key: &str| find(&[key]).map_or(Ok(Vec::new()), Node::pairs);
    let is_not_blank = |node: &&Node| !node.text().is_ok_and(|text| text.trim().is_empty());
    let command = find(&["command"]).filter(is_not_blank);
    let url = find(&URL_KEYS).filter(is_not_blank);
    let declared = find(&["type", "transport"]);
    let transport =
        declared.map(Node::text).transpose()?.map(|name| name.to_lowercase().replace(['-', '_'], ""));
    Ok(match (transport.as_deref(), command, url) {
        (None, Some(_), Some(_)) => {
            return Err(entry
                .error("has both a command and a url")
                .hint("remove one, or say which with \"type\""));
        }
        (None | Some("stdio" | "local"), Some(command), _) => {
            let env = find(&["env"]).map_or(Ok(Vec::new()), Node::variables)?;
            Some(Launch::Stdio {
                command: command
                    .text()
                    .map_err(|error| error.hint("put the program here, and the rest in \"args\""))?,
                args: find(&["args"]).map_or(Ok(Vec::new()), Node::texts)?,
                cwd: find(&["cwd"]).filter(is_not_blank).map(Node::text).transpose()?,
                env,
            })
        }
        (None | Some("http" | "streamablehttp" | "remote" | "sse"), _, Some(url)) => {
            let oauth = find(&["oauth"])
                .map(|block| OAuth::read(block, warnings))
                .transpose()?
                .unwrap_or_default()
                .into();
            Some(Launch::Http {
                url: url.text()?,
                headers: pairs("headers")?,
                is_sse: transport.as_deref() == Some("sse"),
                oauth,
            })
        }
        (_, None, None) => None,
        (Some("stdio" | "local"), ..) => return Err(entry.error("its type needs a \"command\"")),
        (Some("http" | "streamablehttp" | "remote" | "sse"), ..) => {
            return Err(entry.error("its type needs a \"url\""));
        }
        (Some(other), ..) => Some(Launch::Unsupported(format!(
            "its type is {other:?}; mcpx speaks \"stdio\", \"http\" and \"sse\""
        ))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{oauth, schema};

    /// tests/nix checks that the Nix options match the schema, so a new key must be added to both.
    #[test]
    fn the_schema_has_every_key() {
        let schema = schema::config();
        let entry = &schema["properties"]["mcpServers"]["additionalProperties"]["properties"];
        for key in KEYS.iter().chain(&URL_KEYS) {
            assert!(entry.get(key).is_some(), "{key}");
        }
        for key in oauth::KEYS {
            assert!(entry["oauth"]["properties"].get(key).is_some(), "oauth.{key}");
        }
    }
}

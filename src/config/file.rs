//! One parsed config file.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::client::Client;
use super::document::{Document, Node};
use super::entry::{Entry, Launch};
use super::settings::{self, Layer};
use super::trust::{Approval, TrustChecker, TrustStatus};
use super::{api, mcp_json, plugin};
use crate::error::{Error, Kind, Result};

pub(super) const SERVERS: &str = "mcpServers";
/// The key of a file's rules, which the `policy` module reads.
pub const POLICY: &str = "policy";
/// The top-level keys that hold servers.
pub(super) const SECTIONS: [&str; 4] = [SERVERS, "adapters", api::SECTION, plugin::SECTION];
/// The sections that a project's file cannot set, each with the reason.
const FORBIDDEN_IN_PROJECTS: [(&str, &str); 8] = [
    ("daemon", "cannot set up the daemon"),
    ("events", "cannot set up the daemon"),
    ("auth", "cannot choose where logins are kept"),
    ("approval", "cannot choose how long an approval waits"),
    ("audit", "cannot choose what is recorded"),
    ("prompt", "cannot choose the model"),
    ("registry", "cannot choose the registry"),
    ("opencode", "sets these in its opencode.json"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Named by `--config`, `--override-paths`, `--fallback-paths` or their variables.
    Explicit,
    Project,
    User,
    System,
}

pub struct File {
    pub path: PathBuf,
    pub level: Level,
    /// The directory in which the file's servers run.
    pub dir: PathBuf,
    pub trust_status: TrustStatus,
    /// What `mcpx trust` records for the file. Only a project's file has an approval.
    pub approval: Option<Approval>,
    pub entries: Vec<Entry>,
    pub settings: Layer,
    /// The clients that the file lists in `imports`.
    pub imports: Vec<Client>,
    /// The lock file that it names, in place of the one beside it.
    pub lock_file: Option<String>,
    /// The other client that owns this file, if it was loaded through `imports`. mcpx never edits such a file.
    pub client: Option<Client>,
    /// Whether this is an adapter's own file instead of a config file.
    pub is_adapter: bool,
    /// Whether this holds a server from the command line, and is not a file on disk.
    pub is_one_off: bool,
    /// The error and the text of an untrusted file that could not be read.
    pub broken: Option<(Error, String)>,
}

impl File {
    pub fn parse(
        path: &Path,
        level: Level,
        dir: &Path,
        text: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut entries = Vec::<Entry>::new();
        let mut layer = Layer::default();
        let mut keys = [&SECTIONS[..], &["imports", "lockFile", POLICY]].concat();
        let mut imports = Vec::new();
        let mut lock_file = None;
        keys.extend(settings::ALL.iter().filter_map(|declared| declared.key.split('.').next()));
        let document = Document::parse(path, text)?;
        let shared_top = document.root().ok().filter(|_| mcp_json::is_at(path)).map(|root| root.json());
        let top_level_servers = mcp_json::top_level_servers(path, &shared_top.unwrap_or_default());
        for node in document.members()? {
            if top_level_servers.contains_key(node.key) {
                if !mcp_json::is_gateway_entry(path, &node) {
                    add_entry(&mut entries, SERVERS, &node, warnings);
                }
            } else if node.key == plugin::SECTION && node.is_list() {
                // Some other clients have a list of this name, in a file that they share with mcpx.
                warnings.push(node.error("ignored; mcpx's plugins are an object, by their names").message);
            } else if SECTIONS.contains(&node.key) {
                for member in node.members_with_repeats()? {
                    if !mcp_json::is_gateway_entry(path, &member) {
                        add_entry(&mut entries, node.key, &member, warnings);
                    }
                }
            } else if node.key == POLICY {
                continue;
            } else if node.key == "permissions" && !mcp_json::is_at(path) {
                warnings.push(node.error("ignored; did you mean policy?").message);
            } else if node.key == "sandbox" {
                // A file that a flag names may be another client's, which has a sandbox of its own.
                let misplaced = node.error("belongs in pool, or in a server's mcpx block");
                if level != Level::Explicit {
                    return Err(misplaced);
                }
                warnings.push(misplaced.message);
            } else if node.key == "lockFile" {
                lock_file = Some(node.string()?);
            } else if node.key == "imports" {
                imports = node.elements()?.iter().map(Client::read).collect::<Result<_>>()?;
            } else if layer.read("", &node)? {
                continue;
            } else if level == Level::Project
                && let Some((_, why)) = FORBIDDEN_IN_PROJECTS.iter().find(|(key, _)| *key == node.key)
            {
                warnings.push(node.error(format!("ignored; a project {why}")).message);
            } else if keys.contains(&node.key) {
                for member in node.members()? {
                    if !layer.read(node.key, &member)? {
                        let known: Vec<_> =
                            settings::section(node.key).map(|declared| declared.name()).collect();
                        return Err(member.unknown(&known));
                    }
                }
            } else if node.key == "servers" {
                warnings.push(node.error("ignored; did you mean mcpServers?").message);
            } else if mcp_json::looks_like_a_server(node.key, &node.json()) {
                warnings.push(node.error("ignored; a server belongs in mcpServers").message);
            } else {
                warnings.extend(node.typo_warning(&keys));
            }
        }
        if let Some(folder) = layer.get(&settings::SEARCH_MODEL).filter(|model| model.starts_with('.')) {
            layer.set(
                &settings::SEARCH_MODEL.0,
                settings::Value::Text(dir.join(folder).display().to_string()),
            );
        }
        if mcp_json::is_at(path) {
            entries.iter_mut().for_each(use_claude_codes_redirect);
        }
        Ok(Self { entries, settings: layer, imports, lock_file, ..Self::empty(path, level, dir) })
    }

    /// Fails if any entry is malformed.
    pub fn without_faults(self) -> Result<Self> {
        let fault = self.entries.iter().find_map(Entry::fault).cloned();
        fault.map_or(Ok(self), Err)
    }

    pub fn empty(path: &Path, level: Level, dir: &Path) -> Self {
        Self {
            path: path.to_owned(),
            level,
            dir: dir.to_owned(),
            trust_status: TrustStatus::Trusted,
            approval: None,
            entries: Vec::new(),
            settings: Layer::default(),
            imports: Vec::new(),
            lock_file: None,
            client: None,
            is_adapter: false,
            is_one_off: false,
            broken: None,
        }
    }

    /// Sets the standing and the approval of a file of `project` that was parsed from `text`.
    pub(super) fn with_trust(self, checker: &TrustChecker, project: &Path, text: &str) -> Result<Self> {
        let approval = Approval::of(checker.inputs, project, &self.path, text);
        Ok(Self { trust_status: checker.trust_status(&approval)?, approval: Some(approval), ..self })
    }

    /// Whether this is an untrusted `.mcp.json` with nothing in it for mcpx. The user is not asked to trust it.
    pub(super) fn is_only_for_other_clients(&self) -> bool {
        mcp_json::is_at(&self.path)
            && self.trust_status != TrustStatus::Trusted
            && self.broken.is_none()
            && self.entries.is_empty()
            && self.imports.is_empty()
            && settings::ALL.iter().all(|declared| self.settings.value(declared).is_none())
    }

    /// Returns the error that explains why this file may not be used, or `None` if it is trusted.
    pub fn trust_error(&self) -> Option<Error> {
        if let Some((error, _)) = &self.broken {
            return Some(Error { kind: Kind::Untrusted, ..error.clone() });
        }
        let state = match self.trust_status {
            TrustStatus::Trusted => return None,
            TrustStatus::Changed => "has changed since it was trusted",
            TrustStatus::Untrusted => "is not trusted",
        };
        Some(
            Error::new(Kind::Untrusted, format!("{} {state}", self.path.display()))
                .hint("read it, then run `mcpx trust`"),
        )
    }
}

/// Reads one member of `section`. A mistake in it affects no other entry.
fn add_entry(entries: &mut Vec<Entry>, section: &str, member: &Node, warnings: &mut Vec<String>) {
    if let Some(namesake) = entries.iter_mut().find(|entry| entry.name == member.key) {
        let error = member.error("written twice").hint("remove or rename one of the two");
        let own_hooks = || (section == plugin::SECTION).then(|| plugin::Hooks::read(member, None));
        let hooks = namesake.hooks.take().or_else(own_hooks);
        *namesake = Entry { launch: Launch::Malformed(error), hooks, ..Entry::named(member.key) };
        return;
    }
    let entry = match section {
        "adapters" => Entry::read_adapter(member.key, member),
        api::SECTION => Entry::read_api(member),
        plugin::SECTION => Ok(Entry::read_plugin(member)),
        _ => Entry::read(member, warnings),
    };
    entries.push(entry.unwrap_or_else(|error| Entry::malformed(member, error)));
}

/// The clients in a `.mcp.json` are registered for Claude Code, so a `callbackPort` means what it means there.
fn use_claude_codes_redirect(entry: &mut Entry) {
    if let Launch::Http { oauth, .. } = &mut entry.launch
        && oauth.redirect_uri.is_none()
    {
        oauth.redirect_uri = oauth.callback_port.map(mcp_json::redirect_uri);
    }
}

//! One entry of `plugins`, as written.

use serde::Serialize;

use super::choices::Permissions;
use super::document::Node;
use super::settings::{self, SettingType};
use super::{Patterns, Span};
use crate::error::Result;

pub const SECTION: &str = "plugins";
const KEYS: [&str; 5] = ["script", "tools", "permissions", "description", "mcpx"];

/// How a plugin is run.
#[derive(Clone, Serialize)]
pub struct Plugin {
    /// Once the plugin has been compiled, this is absolute.
    pub script: String,
    pub permissions: Permissions,
    /// A hash of the script and its imports, so that an edit makes a new definition. Compiling fills it in.
    pub digest: String,
}

/// The calls that a plugin's `before` and `after` are for.
#[derive(Clone)]
pub struct Hooks {
    pub tools: Patterns,
    /// The time limit for one hook, if the plugin has its own `callTimeout`.
    pub timeout: Option<Span>,
}

impl Plugin {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let mut script = None;
        let mut permissions = Permissions::Strict;
        for member in node.known_members(&KEYS)? {
            match member.key {
                "script" => script = Some(member.string()?),
                "tools" => drop(settings::TOOLS.0.read(&member)?),
                "permissions" => {
                    permissions = member.string()?.parse().map_err(|cause| member.error(cause))?
                }
                _ => {}
            }
        }
        let script =
            script.ok_or_else(|| node.error("has no script").hint("give it the path of a .ts file"))?;
        Ok(Self { script, permissions, digest: String::new() })
    }
}

impl Hooks {
    /// This never fails. A plugin with a mistake in its entry must still hold up the calls that it is for.
    pub(super) fn read(node: &Node, timeout: Option<Span>) -> Self {
        let members = node.members().unwrap_or_default();
        let written = members.iter().find(|member| member.key == "tools");
        let tools = written.and_then(|member| Patterns::of(&settings::TOOLS.0.read(member).ok()?));
        Self {
            tools: tools.unwrap_or_else(|| Patterns::new(vec!["*".into()]).expect("a valid glob")),
            timeout,
        }
    }
}

//! One of a server's lists of tools, such as `excludeTools`.

use crate::catalog::Tool;
use crate::config::Patterns;

pub struct ToolList {
    pub patterns: Patterns,
    /// Only a pattern with a dot is tried on `NS.TOOL`. Otherwise `git*` would match every tool of `git`.
    dotted: Patterns,
}

impl ToolList {
    pub fn new(patterns: Patterns) -> Self {
        Self { dotted: patterns.dotted(), patterns }
    }

    /// `namespaces` are the names of the tool's server.
    pub fn has(&self, namespaces: &[String], tool: &Tool) -> bool {
        tool.names().iter().any(|name| self.has_name(namespaces, name))
    }

    pub fn has_name(&self, namespaces: &[String], name: &str) -> bool {
        self.patterns.matches(name) || self.dotted.matches_within(namespaces, name)
    }
}

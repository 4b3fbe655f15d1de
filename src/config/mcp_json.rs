//! `.mcp.json`, a config file that mcpx shares with other clients. Those clients may use it to start mcpx.

use std::path::Path;

use super::document::Node;
use super::self_reference::is_mcpx;

pub const NAME: &str = ".mcp.json";

pub fn is_at(path: &Path) -> bool {
    path.ends_with(NAME)
}

/// Whether `server` is the entry with which other clients reach mcpx. mcpx must not load itself as a server.
pub(super) fn is_gateway_entry(path: &Path, server: &Node) -> bool {
    is_at(path) && is_mcpx(&server.json(), None)
}

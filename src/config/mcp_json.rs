//! All that sets `.mcp.json` apart from mcpx's own files. Other clients read it too, and reach mcpx through it.

use std::path::Path;

use super::document::Node;
use super::trust::Standing;
use super::{File, clients, settings};

pub const NAME: &str = ".mcp.json";

pub(super) fn is_at(path: &Path) -> bool {
    path.ends_with(NAME)
}

/// Whether a server in the file at `path` is only the other clients' way to mcpx.
pub(super) fn leads_to_mcpx(path: &Path, server: &Node) -> bool {
    is_at(path) && clients::is_mcpx(&server.json(), None)
}

/// Whether it is an untrusted one with nothing in it for mcpx, and so no reason to ask for trust.
pub(super) fn is_for_others(file: &File) -> bool {
    is_at(&file.path)
        && file.standing != Standing::Trusted
        && file.broken.is_none()
        && file.entries.is_empty()
        && file.imports.is_empty()
        && settings::ALL.iter().all(|declared| file.settings.value(declared).is_none())
}

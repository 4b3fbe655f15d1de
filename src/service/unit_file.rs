//! Finds out who wrote a unit file, so that mcpx replaces only its own.
//!
//! A file that mcpx writes ends with a comment that holds the hash of the rest.

use std::path::Path;

use serde::Serialize;

use crate::config::files;
use crate::digest::sha256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// Written by `mcpx service install`, and untouched since.
    Mcpx,
    Nix,
    /// Written or edited by someone else.
    User,
}

/// Appends the comment that holds the hash.
pub fn with_checksum(text: &str) -> String {
    let hash = &sha256(text.as_bytes())[..16];
    let comment = format!("Written by `mcpx service install`, which leaves an edited file alone. {hash}");
    if text.starts_with("<?xml") {
        format!("{text}<!-- {comment} -->\n")
    } else {
        format!("{text}# {comment}\n")
    }
}

/// Returns `None` if there is no such file.
pub fn origin(path: &Path) -> Option<Origin> {
    path.symlink_metadata().ok()?;
    let text = files::read_config(path).ok().flatten().unwrap_or_default();
    let before_the_last_line = text.trim_end().rfind('\n').map_or("", |end| &text[..=end]);
    Some(if with_checksum(before_the_last_line) == text {
        Origin::Mcpx
    } else if files::is_from_nix(path)
        || (text.contains(files::NIX_STORE) && text.trim_end().ends_with("</plist>"))
    {
        // On macOS, Nix copies its agents into place.
        Origin::Nix
    } else {
        Origin::User
    })
}

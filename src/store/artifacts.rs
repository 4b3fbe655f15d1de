//! Binary content from servers, as files named by their content.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::files;
use crate::digest::sha256;
use crate::error::Result;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Saves the bytes, and clears away those saved more than a week ago.
pub fn save(state: &Path, bytes: &[u8], mime_type: &str) -> Result<PathBuf> {
    let dir = state.join("artifacts");
    files::create_private_dir(&dir)?;
    for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|stat| stat.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let extension = mime2ext::mime2ext(mime_type).unwrap_or("bin");
    let path = dir.join(format!("{}.{extension}", &sha256(bytes)[..16]));
    files::write_atomically(&path, bytes).map(|()| path)
}

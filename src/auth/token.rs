//! The bearer token that every request over TCP needs.

use std::path::Path;

use subtle::ConstantTimeEq;

use crate::config::files;
use crate::digest::random_id;
use crate::error::Result;

const FILE: &str = "token";

/// Returns the token. Creates a new one if there is none, or if `replace` is set.
pub fn get(state: &Path, replace: bool) -> Result<String> {
    files::create_private_dir(state)?;
    let _lock = files::lock_dir(state)?;
    if !replace && let Some(token) = read(state) {
        return Ok(token);
    }
    // Remove the old file first. Overwriting would keep its permissions, which may be how the old token leaked.
    let path = state.join(FILE);
    let _ = std::fs::remove_file(&path);
    let token = random_id() + &random_id();
    files::write_atomically(&path, format!("{token}\n").as_bytes())?;
    Ok(token)
}

fn read(state: &Path) -> Option<String> {
    let Ok(Some(text)) = files::read_config(&state.join(FILE)) else { return None };
    let token = text.trim();
    (!token.is_empty()).then(|| token.to_owned())
}

/// Reads the file on every call, so a new token takes effect at once.
pub fn is_valid(state: &Path, candidate: &str) -> bool {
    read(state).is_some_and(|token| token.as_bytes().ct_eq(candidate.as_bytes()).into())
}

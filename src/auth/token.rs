//! The bearer tokens, one of which every request over TCP needs.

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use subtle::ConstantTimeEq;

use crate::config::files;
use crate::digest::{random_id, sha256};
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

/// A token for a name in `daemon.tokens`. It is derived from the main token, so it is stored nowhere.
pub fn named(main: &str, name: &str) -> String {
    let proof = sha256(format!("{}\0{main}", sha256(name.as_bytes())).as_bytes());
    format!("{}.{proof}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

pub enum Holder {
    /// Has the main token.
    Owner,
    Named(String),
}

/// Returns `None` for a wrong token. Reads the file on every call, so a new token takes effect at once.
pub fn holder(state: &Path, candidate: &str) -> Option<Holder> {
    let main = read(state)?;
    let is = |expected: &str| bool::from(expected.as_bytes().ct_eq(candidate.as_bytes()));
    if is(&main) {
        return Some(Holder::Owner);
    }
    let name = percent_decode_str(candidate.split_once('.')?.0).decode_utf8().ok()?;
    is(&named(&main, &name)).then(|| Holder::Named(name.into_owned()))
}

//! The bearer token that every request over TCP needs.

use std::path::Path;

use subtle::ConstantTimeEq;

use crate::config::files;
use crate::digest::random_id;
use crate::error::Result;

const FILE: &str = "token";

/// The token, which is made if there is none or if `anew`.
pub fn get(state: &Path, anew: bool) -> Result<String> {
    files::create_private_dir(state)?;
    let _turn = files::lock_dir(state)?;
    match read(state).filter(|_| !anew) {
        Some(token) => Ok(token),
        None => {
            // A file that is written over keeps its mode, which may be how the old token got out.
            let _ = std::fs::remove_file(state.join(FILE));
            let token = random_id() + &random_id();
            files::write_atomically(&state.join(FILE), format!("{token}\n").as_bytes()).map(|()| token)
        }
    }
}

fn read(state: &Path) -> Option<String> {
    Some(files::read_config(&state.join(FILE)).ok()??.trim().to_owned()).filter(|token| !token.is_empty())
}

/// It is read each time, so a new one counts at once.
pub fn is_valid(state: &Path, given: &str) -> bool {
    read(state).is_some_and(|token| token.as_bytes().ct_eq(given.as_bytes()).into())
}

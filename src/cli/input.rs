//! Reads the forms of argument that commands share: a file or stdin, a pair, a header.

use std::fs::File;
use std::io;

use crate::api::MESSAGE_LIMIT;
use crate::config::files::read_text;
use crate::error::{Error, Result};

/// Reads stdin for `-`, and the file for `@FILE`. Any other word is returned as it is.
pub fn text(word: &str) -> Result<String> {
    let read = match word.strip_prefix('@') {
        Some(path) => File::open(path).and_then(|file| read_text(file, MESSAGE_LIMIT)),
        None if word == "-" => read_text(io::stdin(), MESSAGE_LIMIT),
        None => return Ok(word.to_owned()),
    };
    read.map_err(|cause| Error::usage(format!("cannot read {}: {cause}", name(word))))
}

/// Returns the name that messages use for the input that `text` reads.
pub fn name(word: &str) -> &str {
    word.strip_prefix('@').unwrap_or(if word == "-" { "stdin" } else { "the argument" })
}

/// Splits `key=value`.
pub fn pair(word: &str) -> Option<(String, String)> {
    let (key, value) = word.split_once('=')?;
    (!key.is_empty()).then(|| (key.to_owned(), value.to_owned()))
}

/// Splits each `NAME: VALUE` of `--header`.
pub fn headers(words: &[String]) -> Result<Vec<(String, String)>> {
    let header = |word: &String| {
        let (name, value) =
            word.split_once(':').ok_or_else(|| Error::usage("--header takes 'NAME: VALUE'"))?;
        Ok((name.trim().to_owned(), value.trim().to_owned()))
    };
    words.iter().map(header).collect()
}

//! Measures JSON text before it is parsed.
//!
//! A parsed value takes about 100 bytes, however short its text is. So a limit on the length of the text is
//! not enough: 60 MiB of `1,1,…` would need 3 GiB.

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The most values that the daemon parses from one message.
pub const MAX_VALUES: usize = 2_000_000;

#[derive(Debug, Default, PartialEq)]
pub struct JsonSize {
    /// The number of values at any depth. An empty list or object counts as two.
    pub values: usize,
    /// How many of those are directly inside the outermost list or object.
    pub members: usize,
    pub depth: usize,
}

impl JsonSize {
    pub fn of(json: &[u8]) -> Self {
        let mut size = Self { values: 1, ..Self::default() };
        let mut depth = 0_usize;
        let mut position = 0;
        while let Some(byte) = json.get(position) {
            position += 1;
            match byte {
                b'"' => position = end_of_string(json, position),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if matches!(byte, b'[' | b'{' | b',') {
                size.values += 1;
                size.members += usize::from(depth == 1);
                size.depth = size.depth.max(depth);
            }
        }
        size
    }
}

/// The position after the closing quote of the string whose text starts at `position`.
fn end_of_string(json: &[u8], mut position: usize) -> usize {
    while let Some(offset) = json.get(position..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        position += offset;
        if json[position] == b'"' {
            return position + 1;
        }
        position += 2;
    }
    json.len()
}

/// Fails if the text has too many values to parse. `what` names the text in the error.
pub fn check(what: &str, json: &[u8]) -> Result<()> {
    if json.len() > MAX_VALUES && JsonSize::of(json).values > MAX_VALUES {
        return Err(too_many_values(what));
    }
    Ok(())
}

pub fn too_many_values(what: &str) -> Error {
    Error::failed(format!("{what} has more than the limit of {MAX_VALUES} JSON values"))
        .hint("pass it in parts, or through a file")
}

/// Parses the text. Returns `None` if it is not valid, or has too many values.
pub fn parse<T: DeserializeOwned>(json: &str) -> Option<T> {
    check("it", json.as_bytes()).ok()?;
    serde_json::from_str(json).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_counts_only_outside_strings() {
        for (json, values, members, depth) in [
            ("1", 1, 0, 0),
            (r#"{"a": [1, 2, {"b": 3}], "c": 4}"#, 7, 2, 3),
            (r#"["[,{", "\",[", "\\", 1]"#, 5, 4, 1),
            (r#"["never ends,\"#, 2, 1, 1),
        ] {
            assert_eq!(JsonSize::of(json.as_bytes()), JsonSize { values, members, depth }, "{json}");
        }
    }
}

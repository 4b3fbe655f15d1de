//! Reads files of `NAME=value` lines. Values are not expanded, and an ambiguous value is an error.

use std::path::Path;

use super::expand::is_variable_name;
use super::{Env, Inputs};
use crate::error::{Error, Result};

pub fn read(inputs: &Inputs, path: &Path) -> Result<Env> {
    let missing = || {
        Error::config(format!("there is no env file at {}", path.display()))
            .hint("create it, or correct its path in the config")
    };
    parse(&inputs.read(path)?.ok_or_else(missing)?).map_err(|(line, cause)| {
        Error::config(format!("{}:{line}: {cause}", path.display())).hint("write it as NAME='value'")
    })
}

/// The error is a line number and a cause.
pub(super) fn parse(text: &str) -> Result<Env, (u32, String)> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let entries = dotenvor::parse_str(text).map_err(|error| match error {
        dotenvor::Error::Parse(error) => (error.line, error.kind.to_string()),
        other => (1, other.to_string()),
    })?;
    let lines: Vec<&str> = text.lines().collect();
    for entry in &entries {
        let written = lines.get(entry.line as usize - 1).and_then(|line| line.split_once('='));
        let Some((_, written)) = written else { continue };
        if let Some((part, meaning)) = find_ambiguity(written, &entry.value) {
            let cause = format!("the {part} in {} could be part of the value or {meaning}", entry.key);
            return Err((entry.line, cause));
        }
    }
    Ok(entries.into_iter().map(|entry| (entry.key, entry.value)).collect())
}

/// Finds a part of a value that shells and dotenv libraries read in different ways. Returns that part and
/// its other possible meaning. `written` is the text after the `=`, and `value` is what it was parsed as.
fn find_ambiguity(written: &str, value: &str) -> Option<(&'static str, &'static str)> {
    if written.trim_start().starts_with('\'') {
        return None;
    }
    let rest =
        written.trim_start().strip_prefix(value).filter(|_| !value.is_empty() || written.starts_with('#'));
    let is_cut_at_hash = rest.is_some_and(|rest| {
        rest.starts_with('#') || (rest.contains('"') && value.matches('"').count() % 2 == 1)
    });
    if is_cut_at_hash {
        return Some(("#", "start a comment"));
    }
    if value.starts_with("$cmd:") {
        return None;
    }
    if value.contains("\\$") {
        return Some(("\\ before a $", "be an escape"));
    }
    let starts_a_path = value
        .strip_prefix('$')
        .and_then(|rest| rest.split_once('/'))
        .is_some_and(|(name, _)| is_variable_name(name));
    let has_pair =
        |open: &str, close: char| value.split_once(open).is_some_and(|(_, rest)| rest.contains(close));
    if starts_a_path || has_pair("${", '}') || has_pair("$(", ')') {
        return Some(("$", "be meant to expand, which it does not"));
    }
    if value.starts_with(['“', '‘']) {
        return Some(("curly quote", "be meant as a plain one"));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_people_mean_them() {
        let env = parse(
            "# note\r\nexport A=pa$$word$HOME\r\nB='x#y' # why\r\n\r\nC = a=b \r\nD=\"two\nlines\"\nE=v # c",
        )
        .unwrap();
        let values: Vec<_> = env.iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["pa$$word$HOME", "x#y", "a=b", "two\nlines", "v"]);
    }

    #[test]
    fn the_error_for_an_ambiguous_value_names_the_line_without_quoting_it() {
        for text in [
            "A=1\nB=hunter#2", "A=1\nB = hunter#2", "A=1\nB='hunter", "A=1\nhunter two",
            "A=1\nB=${hunter}/x", "A=1\nB=\"$hunter/x\"", "A=1\nB=$(hunter)", "A=1\nB=“hunter”",
            "A=1\nB={\"a\": \"hunter #2\"}", "A=1\rB=hunter#2\r", "A=1\nB=\"hunter\\$2\"",
        ] {
            let (line, cause) = parse(text).unwrap_err();
            assert_eq!((line, cause.contains("hunter")), (2, false), "{text}");
        }
    }
}

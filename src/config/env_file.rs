//! Files of `NAME=value` lines. Values are taken as written, and one that could be meant otherwise is refused.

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

pub(super) fn parse(text: &str) -> Result<Env, (u32, String)> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let entries = dotenvor::parse_str(text).map_err(|error| match error {
        dotenvor::Error::Parse(error) => (error.line, error.kind.to_string()),
        other => (1, other.to_string()),
    })?;
    let lines: Vec<&str> = text.lines().collect();
    for entry in &entries {
        let written = lines.get(entry.line as usize - 1).and_then(|line| line.split_once('='));
        if let Some((part, other)) = written.and_then(|(_, written)| doubt(written, &entry.value)) {
            return Err((
                entry.line,
                format!("the {part} in {} could be part of the value or {other}", entry.key),
            ));
        }
    }
    Ok(entries.into_iter().map(|entry| (entry.key, entry.value)).collect())
}

/// What shells and dotenv libraries read differently in a value, so that neither way is safe to assume.
fn doubt(written: &str, value: &str) -> Option<(&'static str, &'static str)> {
    let rest =
        written.trim_start().strip_prefix(value).filter(|_| !value.is_empty() || written.starts_with('#'));
    let is_cut = rest.is_some_and(|rest| {
        rest.starts_with('#') || (rest.contains('"') && value.matches('"').count() % 2 == 1)
    });
    let starts_a_path = value
        .strip_prefix('$')
        .and_then(|rest| rest.split_once('/'))
        .is_some_and(|(name, _)| is_variable_name(name));
    match () {
        () if written.trim_start().starts_with('\'') => None,
        () if is_cut => Some(("#", "start a comment")),
        () if value.starts_with("$cmd:") => None,
        () if value.contains("\\$") => Some(("\\ before a $", "be an escape")),
        () if starts_a_path
            || [("${", '}'), ("$(", ')')].iter().any(|(open, close)| {
                value.split_once(open).is_some_and(|(_, rest)| rest.contains(*close))
            }) =>
        {
            Some(("$", "be meant to expand, which it does not"))
        }
        () if value.starts_with(['“', '‘']) => Some(("curly quote", "be meant as a plain one")),
        () => None,
    }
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
    fn a_doubtful_line_is_named_and_not_quoted() {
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

//! Expands `${VAR}`, `${VAR:-default}`, `${file:PATH}` and a leading `~` from the caller.
//!
//! A substituted value is never expanded again, so a variable cannot introduce another reference.

use std::path::Path;

use super::secret::Secrets;
pub use super::syntax::is_variable_name;
use super::syntax::{closing_brace, file_path, starts_at_home};
use super::{Inputs, paths};
use crate::error::{Error, Kind, Result};

const MAX_DEFAULT_DEPTH: usize = 8;
/// The names of placeholders such as `{{port}}`. They are filled in later, for each instance.
pub const TEMPLATES: [&str; 5] = ["port", "index", "tmpdir", "session", "worktree"];

pub struct Expander<'a> {
    pub inputs: &'a Inputs<'a>,
    /// The value of `${workspaceFolder}`.
    workspace: &'a Path,
    /// The secrets that were found in the substituted values.
    pub secrets: Secrets,
}

impl<'a> Expander<'a> {
    pub fn new(inputs: &'a Inputs<'a>, workspace: &'a Path) -> Self {
        Self { inputs, workspace, secrets: Secrets::default() }
    }

    pub fn expand(&mut self, text: &str) -> Result<String> {
        self.expand_at(text, 0)
    }

    fn expand_at(&mut self, text: &str, depth: usize) -> Result<String> {
        if depth > MAX_DEFAULT_DEPTH {
            return Err(Error::config(format!("defaults are nested more than {MAX_DEFAULT_DEPTH} deep")));
        }
        let (mut out, mut rest) = match text {
            _ if starts_at_home(text) => (self.home(), &text[1..]),
            _ if starts_at_home(text.trim_start_matches('\\')) => (String::new(), &text[1..]),
            _ => (String::new(), text),
        };
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                out.extend([before, "${"]);
                rest = after;
                continue;
            }
            let Some(end) = closing_brace(after) else { break };
            out.push_str(before);
            out.push_str(&self.expand_reference(&after[..end], depth)?);
            rest = &after[end + 1..];
        }
        Ok(out + rest)
    }

    fn expand_reference(&mut self, body: &str, depth: usize) -> Result<String> {
        if let Some(path) = file_path(body) {
            let path = self.expand_at(path, depth + 1)?;
            return self.read_file(Path::new(&path));
        }
        let (name, default) =
            body.split_once(":-").map_or((body, None), |(name, default)| (name, Some(default)));
        match name {
            "workspaceFolder" | "workspaceRoot" => return Ok(self.workspace.display().to_string()),
            "workspaceFolderBasename" => {
                return Ok(self.workspace.file_name().unwrap_or_default().display().to_string());
            }
            "userHome" => return Ok(self.home()),
            "pathSeparator" | "/" => return Ok("/".into()),
            _ => {}
        }
        let name = name.strip_prefix("env:").unwrap_or(name);
        if ["input:", "command:", "config:"].iter().any(|kind| name.starts_with(kind)) {
            return Err(Error::new(
                Kind::MissingVariable,
                format!("${{{name}}} is a value that only an editor can supply"),
            )
            .hint("write ${NAME} in its place, and set that variable"));
        }
        if !is_variable_name(name) {
            // Text such as `${1}` or `${file%.*}` is meant for a shell that the entry starts, so it is kept.
            return Ok(format!("${{{body}}}"));
        }
        match default {
            Some(default) if self.inputs.non_empty(name).is_none() => self.expand_at(default, depth + 1),
            _ => self.variable(name).map_err(|error| {
                error.hint(format!("export {name}, or give it a default: ${{{name}:-VALUE}}"))
            }),
        }
    }

    /// Returns the value of a variable, or an error if it is not set.
    pub fn variable(&mut self, name: &str) -> Result<String> {
        let value = self.inputs.var(name).ok_or_else(|| {
            Error::new(Kind::MissingVariable, format!("the variable {name} is not set"))
                .hint(format!("export {name}"))
        })?;
        self.secrets.add_variable(name, value);
        Ok(value.to_owned())
    }

    /// Returns the trimmed text of a file. The text always counts as a secret.
    fn read_file(&mut self, path: &Path) -> Result<String> {
        if path.is_relative() {
            return Err(Error::config("the path in ${file:PATH} is relative").hint("write an absolute path"));
        }
        let text = self.inputs.read(path)?.unwrap_or_default();
        let value = text.trim();
        if value.is_empty() {
            let message = format!("the file {} is missing or empty", path.display());
            return Err(Error::new(Kind::MissingVariable, message)
                .hint("create it, or correct the path in ${file:PATH}"));
        }
        self.secrets.add_variable("secret", value);
        Ok(value.to_owned())
    }

    fn home(&self) -> String {
        paths::home(self.inputs).display().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Env;

    fn expand(text: &str) -> Result<String, Kind> {
        let env = Env::from_iter([("HOME", "/h"), ("A", "a"), ("EMPTY", ""), ("SLY", "${A} ~")]);
        Expander::new(&Inputs::new(&env), Path::new("/w/app")).expand(text).map_err(|error| error.kind)
    }

    #[test]
    fn references_expand_once() {
        for (written, expected) in [
            ("${A}-${env:A}", "a-a"),
            ("${B:-d}${EMPTY:-e}${A:-f}${EMPTY}", "dea"),
            ("${B:-${A}/x}", "a/x"),
            ("${B:-~/x}", "/h/x"),
            ("~/x ~/y", "/h/x ~/y"),
            ("~bob", "~bob"),
            ("\\~/x", "~/x"),
            ("${workspaceFolder}${/}${workspaceFolderBasename}", "/w/app/app"),
            ("${file:0:3} ${file:-x} $${file:/key}", "${file:0:3} x ${file:/key}"),
            ("${SLY}", "${A} ~"),
            ("$A $${A} ${1} ${f%.*} ${} ${A", "$A ${A} ${1} ${f%.*} ${} ${A"),
        ] {
            assert_eq!(expand(written).as_deref(), Ok(expected), "{written}");
        }
    }

    #[test]
    fn a_file_gives_its_text_as_a_secret_that_is_not_expanded() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("key"), " hunter${A}\n").unwrap();
        let env = Env::from_iter([("HOME", home.path().to_str().unwrap())]);
        let inputs = Inputs::new(&env);
        for written in ["--key=${file:~/key}", "--key=${file:${HOME}/key}"] {
            let mut expander = Expander::new(&inputs, Path::new("/"));
            assert_eq!(expander.expand(written).unwrap(), "--key=hunter${A}");
            assert_eq!(expander.secrets.redact("bad key hunter${A}"), "bad key ****");
        }
    }

    #[test]
    fn what_cannot_be_expanded_is_an_error() {
        assert_eq!(expand("${B}"), Err(Kind::MissingVariable));
        assert_eq!(expand("${file:/nonexistent/key}"), Err(Kind::MissingVariable));
        assert_eq!(expand("${file:${B:-key}}"), Err(Kind::Config));
        assert_eq!(expand("${input:token}"), Err(Kind::MissingVariable));
        assert_eq!(expand(&format!("{}{}", "${B:-".repeat(99), "}".repeat(99))), Err(Kind::Config));
    }
}

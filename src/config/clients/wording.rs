//! Rewrites one value from a client's syntax for references into ours.

use std::path::Path;

use super::formats::Sheet;
use super::{Client, Reach};
use crate::config::expand::{TEMPLATES, closing_brace, is_variable_name, starts_at_home};
use crate::config::reference::{literal, split_scheme};

pub(super) const WORKSPACE: &str = "${workspaceFolder}";
const EDITOR_VARIABLES: [&str; 6] =
    ["workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "userHome", "pathSeparator", "/"];

/// What a value is for, which decides what mcpx would read into it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    /// A command, a directory or a file.
    Path,
    /// An argument or a URL.
    Word,
    Variable,
    Header,
    Credential,
}

enum Reference {
    Ours(String),
    File(String),
}

pub(super) struct Wording<'a> {
    pub sheet: &'a Sheet,
    /// The names in the entry's own `env`.
    pub declared: Vec<String>,
    pub notes: Vec<String>,
}

impl Wording<'_> {
    pub fn value(&mut self, text: &str, slot: Slot) -> Result<String, String> {
        let mut out = String::new();
        let mut plain = String::new();
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let Some((reference, after)) = self.reference(rest, &plain, slot)? else {
                plain.push(next);
                rest = &rest[next.len_utf8()..];
                continue;
            };
            let is_scheme = slot == Slot::Header && split_scheme(&format!("{plain}$file:")).0 == plain;
            let is_whole = out.is_empty()
                && after.is_empty()
                && (is_scheme || slot == Slot::Variable && plain.is_empty());
            match reference {
                Reference::File(path) if is_whole => return Ok(format!("{plain}$file:{}", self.file(&path))),
                Reference::File(_) => {
                    return Err(
                        "it reads a file into a value, which is imported only for a whole variable or header"
                            .into(),
                    );
                }
                Reference::Ours(_) if plain.ends_with('$') => {
                    return Err(
                        "it has a $ just before a reference, which mcpx would read as an escape".into()
                    );
                }
                Reference::Ours(ours) => out.extend([escaped(&std::mem::take(&mut plain), slot), ours]),
            }
            rest = after;
        }
        out += &escaped(&plain, slot);
        // Only VS Code expands it. In a path that the client itself opens, it can mean nothing else.
        if slot != Slot::Path
            && self.sheet.place.client != Client::Vscode
            && starts_at_home(out.trim_start_matches('\\'))
        {
            out.insert(0, '\\');
        }
        Ok(match (slot, split_scheme(&out)) {
            (Slot::Variable, _) => literal(&out),
            (Slot::Header, (scheme, rest)) => scheme.to_owned() + &literal(rest),
            _ => out,
        })
    }

    /// The reference that `text` starts with in this client, and what follows it.
    fn reference<'t>(
        &mut self,
        text: &'t str,
        before: &str,
        slot: Slot,
    ) -> Result<Option<(Reference, &'t str)>, String> {
        let client = self.sheet.place.client;
        let braced = text.strip_prefix(if client == Client::Opencode { "{" } else { "${" });
        let Some((body, after)) =
            braced.and_then(|rest| closing_brace(rest).map(|end| (&rest[..end], &rest[end + 1..])))
        else {
            return Ok(text
                .strip_prefix('$')
                .filter(|_| client == Client::Gemini)
                .and_then(|rest| unbraced(rest, before)));
        };
        let name = body.split_once(":-").map_or(body, |(name, _)| name);
        let ours = match (client, body.split_once(':')) {
            (Client::ClaudeDesktop | Client::Codex, _) => None,
            (Client::Opencode | Client::Windsurf, Some(("file", path))) => {
                return Ok(Some((Reference::File(path.trim().to_owned()), after)));
            }
            (Client::Claude | Client::Gemini | Client::Kiro, _) if is_variable_name(name) => {
                // Left as it is when unset, for a program such as mcp-remote to fill in from its own variables.
                let is_own = slot == Slot::Word && self.declared.iter().any(|declared| declared == body);
                Some(if is_own { format!("${{{name}:-$${{{name}}}}}") } else { variable(name, body) })
            }
            (Client::Claude | Client::Gemini, _) => None,
            (_, Some(("env", name))) if is_variable_name(name) => Some(variable(name, name)),
            (Client::Cursor | Client::Vscode, None) if EDITOR_VARIABLES.contains(&body) => {
                Some(format!("${{{body}}}"))
            }
            (Client::Vscode, Some(("input", id))) => Some(self.input(id)),
            (Client::Vscode, Some((kind @ ("command" | "config" | "workspaceFolder"), _))) => {
                return Err(format!("it uses ${{{kind}:…}}, which only VS Code can supply"));
            }
            _ => None,
        };
        Ok(ours.map(|ours| (Reference::Ours(ours), after)))
    }

    /// VS Code asks for it and keeps the answer to itself, so here it is a variable.
    fn input(&mut self, id: &str) -> String {
        let name = format!("INPUT_{}", id.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase());
        let prompt = self.sheet.prompts.as_array().into_iter().flatten().find(|prompt| prompt["id"] == id);
        let default =
            prompt.filter(|prompt| prompt["password"] != true).and_then(|prompt| prompt["default"].as_str());
        let default = default.filter(|default| !default.contains(['{', '}', '$']));
        self.notes.push(format!("VS Code asks for a value; set {name} in its place"));
        default.map_or_else(|| format!("${{{name}}}"), |default| format!("${{{name}:-{default}}}"))
    }

    /// A relative path starts at the file that names it.
    fn file(&self, path: &str) -> String {
        let place = &self.sheet.place;
        let path = escaped(path, Slot::Path);
        let folder = place.path.parent().unwrap_or(&place.path);
        let folder = match &place.reach {
            _ if starts_at_home(&path) => return path,
            Reach::Project(dir) => Path::new(WORKSPACE).join(folder.strip_prefix(dir).unwrap_or(folder)),
            _ => folder.to_owned(),
        };
        folder.join(path.trim_start_matches("./")).display().to_string()
    }
}

fn variable(name: &str, body: &str) -> String {
    if ["PWD", "CLAUDE_PROJECT_DIR"].contains(&name) {
        return WORKSPACE.to_owned();
    }
    // mcpx expands references in a default, and the other clients read no file there.
    format!("${{{}}}", body.replace("${file:", "$${file:"))
}

/// Gemini CLI's `$NAME`. It stays text there when it is unset, which matters where it may be a part of a password.
fn unbraced<'t>(text: &'t str, before: &str) -> Option<(Reference, &'t str)> {
    let (name, after) =
        text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
    let is_meant = name == name.to_uppercase() && !before.ends_with(char::is_alphanumeric);
    let ours = if is_meant { variable(name, name) } else { format!("${{{name}:-${name}}}") };
    is_variable_name(name).then_some((Reference::Ours(ours), after))
}

pub(super) fn escaped(text: &str, slot: Slot) -> String {
    let templates = TEMPLATES.iter().filter(|_| matches!(slot, Slot::Word | Slot::Variable));
    let text = templates.fold(text.to_owned(), |text, name| {
        text.replace(&format!("{{{{{name}}}}}"), &format!("\\{{{{{name}}}}}"))
    });
    text.replace("${", "$${")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Place;
    use super::Client::*;
    use super::Slot::*;
    use super::*;

    #[test]
    fn a_value_means_what_it_did() {
        for (client, slot, written, ours) in [
            (Claude, Word, "${A}/${B:-x} $C ${env:D}", Some("${A}/${B:-x} $C $${env:D}")),
            (Claude, Word, "Auth:${OWN}", Some("Auth:${OWN:-$${OWN}}")),
            (Claude, Word, "${CLAUDE_PROJECT_DIR:-.}/a", Some("${workspaceFolder}/a")),
            (Claude, Word, "$${A}", None),
            (Claude, Word, "${A:-${file:~/key}}", Some("${A:-$${file:~/key}}")),
            (ClaudeDesktop, Word, "${A} {{port}} {{.Id}}", Some("$${A} \\{{port}} {{.Id}}")),
            (Codex, Variable, "$cmd:id", Some("$$cmd:id")),
            (Codex, Header, "Bearer $file:x", Some("Bearer $$file:x")),
            (Codex, Word, "~/x", Some("\\~/x")),
            (Codex, Slot::Path, "~/x", Some("~/x")),
            (Cursor, Word, "${env:A}${B}${userHome}", Some("${A}$${B}${userHome}")),
            (Vscode, Word, "${input:api-key}:${input:port}", Some("${INPUT_API_KEY}:${INPUT_PORT:-80}")),
            (Vscode, Word, "${command:pick}", None),
            (Gemini, Variable, "$A/${B} pa$word $1 é$", Some("${A}/${B} pa${word:-$word} $1 é$")),
            (Kiro, Header, "Bearer ${A}", Some("Bearer ${A}")),
            (Windsurf, Variable, "${file:~/key}", Some("$file:~/key")),
            (Opencode, Word, "{env:A} ${B} {\"a\":\"{env:C}\"}", Some("${A} $${B} {\"a\":\"${C}\"}")),
            (Opencode, Header, "Bearer {file:./key}", Some("Bearer $file:${workspaceFolder}/.c/key")),
            (Opencode, Word, "{file:key}", None),
        ] {
            let sheet = Sheet {
                place: Place { client, path: "/p/.c/f".into(), reach: Reach::Project("/p".into()) },
                text: String::new(),
                servers: Default::default(),
                off: Vec::new(),
                prompts: json!([{"id": "port", "default": "80"}]),
            };
            let mut wording = Wording { sheet: &sheet, declared: vec!["OWN".into()], notes: Vec::new() };
            assert_eq!(wording.value(written, slot).ok().as_deref(), ours, "{written}");
        }
    }
}

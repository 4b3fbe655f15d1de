//! Compares what a server offers with its lock.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use serde_json::Value;

use super::Offered;
use crate::catalog::{Catalog, Tool};
use crate::config::secret::Secrets;
use crate::lock::lock;

/// These members are for hosts, and never reach a model. They may change at every listing.
const IGNORED_MEMBERS: [&str; 3] = ["name", "_meta", "icons"];

/// Rewrites a server's text so that it is the same on every machine, and has no secret.
pub struct Portable {
    secrets: Secrets,
    /// Each directory, with the word that takes its place. The longest is first.
    dirs: Vec<(String, &'static str)>,
}

impl Portable {
    pub fn new(secrets: &Secrets, dirs: &[(&Path, &'static str)]) -> Self {
        let dirs = dirs.iter().filter(|(dir, _)| dir.parent().is_some());
        let mut dirs: Vec<_> = dirs.map(|(dir, word)| (dir.to_string_lossy().into_owned(), *word)).collect();
        dirs.sort_by_key(|(dir, _)| std::cmp::Reverse(dir.len()));
        // If a plain setting were masked, the text would differ for a colleague who has another.
        Self { secrets: secrets.clone().without_doubtful(), dirs }
    }

    pub fn text(&self, text: &str) -> String {
        self.dirs.iter().fold(self.secrets.redact(text), |text, (dir, word)| replace_dir(&text, dir, word))
    }

    fn rewrite(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.rewrite(member)),
            _ => {}
        }
    }

    pub fn offered(&self, catalog: &Catalog) -> Offered {
        let tool = |tool: &Tool| {
            let mut listed = as_listed(tool);
            self.rewrite(&mut listed);
            (tool.name.clone(), listed)
        };
        Offered {
            title: catalog.title.as_deref().map(|title| self.text(title)),
            instructions: catalog.instructions.as_deref().map(|instructions| self.text(instructions)),
            tools: catalog.tools.iter().map(tool).collect(),
        }
    }
}

/// Replaces `dir` only where it is a whole path or the start of one, so that `/root` leaves `/roots` alone.
fn replace_dir(text: &str, dir: &str, word: &str) -> String {
    let is_in_a_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut replaced = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(dir) {
        let end = start + dir.len();
        if !text[..start].ends_with(is_in_a_name) && !text[end..].starts_with(is_in_a_name) {
            replaced.extend([&text[done..start], word]);
            done = end;
        }
    }
    replaced + &text[done..]
}

fn as_listed(tool: &Tool) -> Value {
    let mut listed = tool.as_listed();
    listed.retain(|member, _| !IGNORED_MEMBERS.contains(&member.as_str()));
    listed.into()
}

/// What one server is locked to.
pub struct ToolLock {
    offered: Offered,
    portable: Portable,
    /// The digest of each tool that was found to match, by its name.
    matched: Mutex<HashMap<String, String>>,
}

impl ToolLock {
    pub fn new(offered: Offered, portable: Portable) -> Self {
        Self { offered, portable, matched: Mutex::default() }
    }

    /// Whether the tool is new, or differs from its lock.
    pub fn holds_back(&self, tool: &Tool) -> bool {
        let tool = tool.real();
        let Some(locked) = self.offered.tools.get(&tool.name) else { return true };
        let digest = tool.digest();
        if lock(&self.matched).get(&tool.name).is_some_and(|known| known == digest) {
            return false;
        }
        let mut listed = as_listed(tool);
        if listed != *locked {
            self.portable.rewrite(&mut listed);
            if listed != *locked {
                return true;
            }
        }
        lock(&self.matched).insert(tool.name.clone(), digest.to_owned());
        false
    }

    pub fn allows_title(&self, title: &str) -> bool {
        self.allows(&self.offered.title, title)
    }

    pub fn allows_instructions(&self, instructions: &str) -> bool {
        self.allows(&self.offered.instructions, instructions)
    }

    fn allows(&self, locked: &Option<String>, text: &str) -> bool {
        locked.as_ref().is_some_and(|locked| locked == text || *locked == self.portable.text(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_directory_is_replaced() {
        let dirs = [(Path::new("/root"), "~"), (Path::new("/root/a"), "DIR"), (Path::new("/"), "TOP")];
        let text = "/root, /root/a/b, /root/ab, /roots, x/root, file:///root.";
        let portable = Portable::new(&Secrets::default(), &dirs);
        assert_eq!(portable.text(text), "~, DIR/b, ~/ab, /roots, x/root, file://~.");
    }
}

//! Reads a `module.json`, and finds all of its faults at once. Members that it does not know are ignored.

use std::path::{Component, Path};

use crate::config::choices::choice;
use crate::config::document::{Document, Node};
use crate::config::entry::Entry;
use crate::error::{Error, Result, nearest};

pub(super) const MAX_ID: usize = 128;
pub(super) const MAX_NAME: usize = 256;
pub(super) const MAX_DESCRIPTION: usize = 1024;
/// Of `env`, and of `args`.
pub(super) const MAX_ITEMS: usize = 64;
pub(super) const REQUIRED: [&str; 4] = ["id", "name", "runtime", "entry"];
const MAX_FAULTS: usize = 200;

choice! {
    Runtime {
        Nodejs = "nodejs",
        Python = "python",
        Go = "go",
        Rust = "rust",
        Shell = "shell",
        Docker = "docker",
    }
}

#[derive(Clone)]
pub struct Manifest {
    pub id: String,
    pub name: String,
    pub runtime: Runtime,
    pub entry: String,
    pub version: Option<String>,
    pub description: Option<String>,
    /// Defaults, as written. An empty one means that the variable is required.
    pub env: Vec<(String, String)>,
    /// Variables that it takes, with no default, and can do without.
    pub optional_env: Vec<String>,
    /// Programs that it needs besides its runtime.
    pub requires: Vec<String>,
    pub args: Vec<String>,
    /// Its `mcpx` block, as the entry of a server that has no way to start.
    pub options: Entry,
}

/// What could be read of a manifest.
#[derive(Default)]
pub(super) struct Draft {
    pub id: Option<String>,
    pub name: Option<String>,
    pub runtime: Option<Runtime>,
    entry: Option<String>,
    version: Option<String>,
    description: Option<String>,
    env: Vec<(String, String)>,
    args: Vec<String>,
    optional_env: Vec<String>,
    requires: Vec<String>,
    options: Option<Entry>,
    pub faults: Vec<Error>,
}

impl Manifest {
    /// The program that building it makes, and that is then run in place of its source.
    pub fn binary(&self) -> Option<String> {
        match self.runtime {
            Runtime::Go => Some(self.entry.strip_suffix(".go").unwrap_or(&self.entry).to_owned()),
            Runtime::Rust => Some(format!("target/release/{}", self.id)),
            _ => None,
        }
    }
}

impl Draft {
    pub fn unreadable(error: Error) -> Self {
        Self { faults: vec![error], ..Self::default() }
    }

    pub fn read(path: &Path, text: &str) -> Self {
        let read = || -> Result<Self> {
            let document = Document::parse(path, text)?;
            let mut draft = Self::default();
            let members = document.members()?;
            members.iter().for_each(|member| draft.take(member));
            for key in REQUIRED.iter().filter(|key| members.iter().all(|member| member.key != **key)) {
                let others = members.iter().map(|member| member.key).filter(|key| !REQUIRED.contains(key));
                let slip = nearest(key, others).first().map(|slip| format!("; is {slip:?} a slip for it?"));
                let message = format!("{}: {key}: is missing{}", path.display(), slip.unwrap_or_default());
                draft.faults.push(Error::config(message));
            }
            if let (Some(entry), Some(node)) =
                (&draft.entry, members.iter().find(|member| member.key == "entry"))
            {
                draft.faults.extend(entry_fault(entry, draft.runtime).map(|cause| node.error(cause)));
            }
            Ok(draft)
        };
        read().unwrap_or_else(Self::unreadable)
    }

    fn take(&mut self, node: &Node) {
        let sized = |least: usize, most: usize| {
            node.string().and_then(|text| match text.chars().count() {
                length if (least..=most).contains(&length) => Ok(text),
                length => Err(node.error(format!("has {length} characters; it may have {least} to {most}"))),
            })
        };
        match node.key {
            "id" => {
                self.id = self.note(sized(1, MAX_ID).and_then(|id| {
                    if is_id(&id) {
                        Ok(id)
                    } else {
                        Err(node.error(
                            "may hold only lowercase letters, digits and hyphens, and no hyphen first",
                        ))
                    }
                }))
            }
            "name" => self.name = self.note(sized(1, MAX_NAME)),
            "description" => self.description = self.note(sized(0, MAX_DESCRIPTION)),
            "entry" => self.entry = self.note(node.string()),
            "runtime" => {
                let runtime =
                    node.string().and_then(|word| word.parse().map_err(|cause: String| node.error(cause)));
                self.runtime = self.note(runtime)
            }
            "version" => {
                self.version =
                    self.note(node.string().and_then(|version| match semver::Version::parse(&version) {
                        Ok(_) => Ok(version),
                        Err(_) => Err(node.error("is not a semantic version, such as \"1.0.0\"")),
                    }))
            }
            "args" => {
                let items = self.items(node, node.elements());
                self.args = items.iter().filter_map(|item| self.note(item.string())).collect();
            }
            "env" => {
                for item in self.items(node, node.members()) {
                    if item.key.is_empty() || item.key.starts_with('-') || item.key.contains(['=', '\0']) {
                        self.faults.push(item.error("is not a name that a variable can have"));
                    }
                    let value = self.note(item.string());
                    self.env.extend(value.map(|value| (item.key.to_owned(), value)));
                }
            }
            "mcpx" => {
                let mut options = Entry::named("");
                for member in self.note(node.members()).unwrap_or_default().iter().take(MAX_FAULTS) {
                    let outcome = match member.key {
                        "optionalEnv" => member.texts().map(|names| self.optional_env = names),
                        "requires" => member.texts().map(|programs| self.requires = programs),
                        "aliasOf" => Err(member.error("a module cannot be an alias")),
                        _ => options.read_option(member),
                    };
                    self.note(outcome);
                }
                self.options = Some(options);
            }
            _ => {}
        }
    }

    fn items<'a>(&mut self, node: &Node, items: Result<Vec<Node<'a>>>) -> Vec<Node<'a>> {
        let mut items = self.note(items).unwrap_or_default();
        if items.len() > MAX_ITEMS {
            self.faults.push(node.error(format!("has {} items; it may have {MAX_ITEMS}", items.len())));
            items.truncate(MAX_ITEMS);
        }
        items
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|fault| self.faults.push(fault)).ok()
    }

    pub fn finish(self) -> Result<Manifest> {
        let Self { id: Some(id), name: Some(name), runtime: Some(runtime), entry: Some(entry), .. } = self
        else {
            return Err(together(self.faults));
        };
        if !self.faults.is_empty() {
            return Err(together(self.faults));
        }
        let Self { version, description, env, optional_env, requires, args, options, .. } =
            Self { id: None, name: None, entry: None, ..self };
        let mut options = Entry { name: id.clone(), ..options.unwrap_or_else(|| Entry::named("")) };
        options.description = options.description.or(description.clone()).or(Some(name.clone()));
        Ok(Manifest {
            id,
            name,
            runtime,
            entry,
            version,
            description,
            env,
            optional_env,
            requires,
            args,
            options,
        })
    }
}

/// One error with a line for each.
fn together(faults: Vec<Error>) -> Error {
    Error::config(faults.iter().map(Error::in_one_line).collect::<Vec<_>>().join("\n       "))
        .hint("correct the manifest; `mcpx list --schema` describes one")
}

pub(super) fn is_id(text: &str) -> bool {
    (1..=MAX_ID).contains(&text.len())
        && !text.starts_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn entry_fault(entry: &str, runtime: Option<Runtime>) -> Option<&'static str> {
    let stays_within = || {
        let step = |depth: usize, part| match part {
            Component::Normal(_) => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::ParentDir => depth.checked_sub(1),
            Component::RootDir | Component::Prefix(_) => None,
        };
        Path::new(entry).components().try_fold(0, step).is_some()
    };
    match runtime {
        _ if entry.trim().is_empty() => Some("is empty"),
        Some(Runtime::Docker) => (entry.starts_with('-') || entry.contains(char::is_whitespace))
            .then_some("is not the name of an image"),
        _ if !stays_within() => Some("must be a relative path within the module's folder"),
        Some(Runtime::Nodejs) if super::command::node_words(entry).is_none() => {
            Some("must end in .ts, .js or .mjs for nodejs")
        }
        _ => None,
    }
}

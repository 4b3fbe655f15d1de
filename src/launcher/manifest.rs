//! Reads a `module.json`, and reports all of its errors at once. Unknown members are ignored.

use std::path::{Component, Path};

use crate::config::choices::choice;
use crate::config::document::{Document, Node};
use crate::config::entry::Entry;
use crate::error::{Error, Result, nearest};

pub(super) const MAX_ID: usize = 128;
pub(super) const MAX_NAME: usize = 256;
pub(super) const MAX_DESCRIPTION: usize = 1024;
/// The maximum number of items in `env`, and in `args`.
pub(super) const MAX_ITEMS: usize = 64;
pub(super) const REQUIRED: [&str; 4] = ["id", "name", "runtime", "entry"];
const MAX_ERRORS: usize = 200;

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
    /// The variables and their defaults, as written. An empty default means that the variable is required.
    pub env: Vec<(String, String)>,
    /// Variables that have no default and may be left unset.
    pub optional_env: Vec<String>,
    /// The programs that the module needs besides its runtime.
    pub requires: Vec<String>,
    pub args: Vec<String>,
    /// The `mcpx` block, as a server entry that has only options.
    pub options: Entry,
}

/// The valid members of a manifest, and the errors in the others.
#[derive(Default)]
pub(super) struct PartialManifest {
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
    pub errors: Vec<Error>,
}

impl Manifest {
    /// The path of the compiled program. If that file exists, it is run instead of the source.
    pub fn binary(&self) -> Option<String> {
        match self.runtime {
            Runtime::Go => Some(self.entry.strip_suffix(".go").unwrap_or(&self.entry).to_owned()),
            Runtime::Rust => Some(format!("target/release/{}", self.id)),
            _ => None,
        }
    }
}

impl PartialManifest {
    pub fn unreadable(error: Error) -> Self {
        Self { errors: vec![error], ..Self::default() }
    }

    pub fn read(path: &Path, text: &str) -> Self {
        let read = || -> Result<Self> {
            let document = Document::parse(path, text)?;
            let mut partial = Self::default();
            let members = document.members()?;
            for member in &members {
                partial.read_member(member);
            }
            for key in REQUIRED.iter().filter(|key| members.iter().all(|member| member.key != **key)) {
                let others = members.iter().map(|member| member.key).filter(|key| !REQUIRED.contains(key));
                let typo = nearest(key, others).first().map(|typo| format!("; is {typo:?} a slip for it?"));
                let message = format!("{}: {key}: is missing{}", path.display(), typo.unwrap_or_default());
                partial.errors.push(Error::config(message));
            }
            if let Some(entry) = &partial.entry
                && let Some(node) = members.iter().find(|member| member.key == "entry")
                && let Some(cause) = check_entry(entry, partial.runtime)
            {
                partial.errors.push(node.error(cause));
            }
            Ok(partial)
        };
        read().unwrap_or_else(Self::unreadable)
    }

    fn read_member(&mut self, node: &Node) {
        let text_of_length = |min: usize, max: usize| {
            node.string().and_then(|text| match text.chars().count() {
                length if (min..=max).contains(&length) => Ok(text),
                length => Err(node.error(format!("has {length} characters; it may have {min} to {max}"))),
            })
        };
        match node.key {
            "id" => {
                self.id = self.record_error(text_of_length(1, MAX_ID).and_then(|id| {
                    if is_id(&id) {
                        Ok(id)
                    } else {
                        Err(node.error(
                            "may hold only lowercase letters, digits and hyphens, and no hyphen first",
                        ))
                    }
                }))
            }
            "name" => self.name = self.record_error(text_of_length(1, MAX_NAME)),
            "description" => self.description = self.record_error(text_of_length(0, MAX_DESCRIPTION)),
            "entry" => self.entry = self.record_error(node.string()),
            "runtime" => {
                let runtime =
                    node.string().and_then(|word| word.parse().map_err(|cause: String| node.error(cause)));
                self.runtime = self.record_error(runtime)
            }
            "version" => {
                self.version =
                    self.record_error(node.string().and_then(|version| {
                        match semver::Version::parse(&version) {
                            Ok(_) => Ok(version),
                            Err(_) => Err(node.error("is not a semantic version, such as \"1.0.0\"")),
                        }
                    }))
            }
            "args" => {
                let items = self.items(node, node.elements());
                self.args = items.iter().filter_map(|item| self.record_error(item.string())).collect();
            }
            "env" => {
                for item in self.items(node, node.members()) {
                    if item.key.is_empty() || item.key.starts_with('-') || item.key.contains(['=', '\0']) {
                        self.errors.push(item.error("is not a name that a variable can have"));
                    }
                    if let Some(value) = self.record_error(item.string()) {
                        self.env.push((item.key.to_owned(), value));
                    }
                }
            }
            "mcpx" => {
                let mut options = Entry::named("");
                for member in self.record_error(node.members()).unwrap_or_default().iter().take(MAX_ERRORS) {
                    let outcome = match member.key {
                        "optionalEnv" => member.texts().map(|names| self.optional_env = names),
                        "requires" => member.texts().map(|programs| self.requires = programs),
                        "aliasOf" => Err(member.error("a module cannot be an alias")),
                        _ => options.read_option(member),
                    };
                    self.record_error(outcome);
                }
                self.options = Some(options);
            }
            _ => {}
        }
    }

    fn items<'a>(&mut self, node: &Node, items: Result<Vec<Node<'a>>>) -> Vec<Node<'a>> {
        let mut items = self.record_error(items).unwrap_or_default();
        if items.len() > MAX_ITEMS {
            self.errors.push(node.error(format!("has {} items; it may have {MAX_ITEMS}", items.len())));
            items.truncate(MAX_ITEMS);
        }
        items
    }

    fn record_error<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn finish(self) -> Result<Manifest> {
        let Self { id: Some(id), name: Some(name), runtime: Some(runtime), entry: Some(entry), .. } = self
        else {
            return Err(join_errors(self.errors));
        };
        if !self.errors.is_empty() {
            return Err(join_errors(self.errors));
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

/// Joins the errors into one, with a line for each.
fn join_errors(errors: Vec<Error>) -> Error {
    Error::config(errors.iter().map(Error::in_one_line).collect::<Vec<_>>().join("\n       "))
        .hint("correct the manifest; `mcpx list --schema` describes one")
}

pub(super) fn is_id(text: &str) -> bool {
    (1..=MAX_ID).contains(&text.len())
        && !text.starts_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The command that runs a nodejs entry, chosen by its extension.
pub(super) fn node_command(entry: &str) -> Option<&'static [&'static str]> {
    match Path::new(entry).extension()?.to_str()?.to_lowercase().as_str() {
        "ts" | "mts" | "cts" => Some(&["npx", "tsx"]),
        "js" | "mjs" | "cjs" => Some(&["node"]),
        _ => None,
    }
}

/// Returns what is wrong with the manifest's `entry`, if anything.
fn check_entry(entry: &str, runtime: Option<Runtime>) -> Option<&'static str> {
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
        Some(Runtime::Nodejs) if node_command(entry).is_none() => {
            Some("must end in .ts, .js or .mjs for nodejs")
        }
        _ => None,
    }
}

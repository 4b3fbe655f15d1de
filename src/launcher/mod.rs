//! Modules: servers that a `module.json` describes, each in a folder under one root.
//!
//! A broken module never hides another. Nothing here runs a module's code or its `$cmd:` values.

mod command;
pub mod install;
mod manifest;
pub mod registry;
pub mod schema;
mod variables;

use std::path::{Path, PathBuf};

pub use self::manifest::{Manifest, Runtime};
pub use self::variables::{Precedence, Value, Variable, complete};
use crate::config::{Inputs, paths};
use crate::error::{Error, Kind, Result, nearest};

pub const MANIFEST: &str = "module.json";
/// Where `install` records what it put in a module's folder.
pub const RECEIPT: &str = ".mcpx-install.json";

pub struct Module {
    /// Its manifest's; failing that, its folder's name.
    pub id: String,
    pub dir: PathBuf,
    pub manifest: Result<Manifest>,
    /// Of its `module.json`, as it was read.
    pub text: String,
    /// Each fault that `manifest` names.
    faults: Vec<Error>,
    /// As far as they can be read, even from a manifest with faults.
    pub name: Option<String>,
    pub runtime: Option<Runtime>,
}

pub fn root(inputs: &Inputs, cwd: &Path) -> PathBuf {
    // A client's config is not read by a shell, and people write `~` there all the same.
    match inputs.non_empty("MCPX_ROOT").map(Path::new) {
        Some(root) => {
            root.strip_prefix("~").map_or_else(|_| cwd.join(root), |rest| paths::home(inputs).join(rest))
        }
        None => paths::home(inputs).join(".ai"),
    }
}

/// By id. Of two with one id, the one whose folder is named for it counts, and comes first.
pub fn all(inputs: &Inputs, root: &Path) -> Vec<Module> {
    let dirs =
        inputs.list(&root.join("modules")).into_iter().filter(|dir| inputs.exists(&dir.join(MANIFEST)));
    let mut modules: Vec<_> = dirs.map(|dir| Module::load(inputs, &dir)).collect();
    modules.sort_by_cached_key(|module| (module.id.clone(), !module.is_at_home()));
    for twins in modules.chunk_by_mut(|one, other| one.id == other.id).filter(|twins| twins.len() > 1) {
        let dirs: Vec<_> = twins.iter().map(|module| module.dir.display().to_string()).collect();
        for module in twins.iter_mut().filter(|module| !module.is_at_home()) {
            let error = Error::config(format!("{} have the same id, {}", dirs.join(" and "), module.id));
            let error = error.hint("give each an id of its own");
            module.faults.push(error.clone());
            module.manifest = Err(error);
        }
    }
    modules
}

/// The module with this id, or else the one in the folder of this name.
pub fn find(inputs: &Inputs, root: &Path, id: &str) -> Result<Module> {
    let dir = root.join("modules").join(id);
    let is_there =
        !id.is_empty() && !id.starts_with('.') && !id.contains('/') && inputs.exists(&dir.join(MANIFEST));
    let mut in_folder = is_there.then(|| Module::load(inputs, &dir));
    if let Some(module) = in_folder.take_if(|module| module.id == id) {
        return Ok(module);
    }
    let mut modules = all(inputs, root);
    let by_id = modules.iter().position(|module| module.id == id).map(|at| modules.swap_remove(at));
    by_id.or(in_folder).ok_or_else(|| {
        Error::new(Kind::NotFound, format!("no module named {id} in {}", root.join("modules").display()))
            .suggest(&nearest(id, modules.iter().map(|module| module.id.as_str())), "`mcpx list` lists them")
    })
}

impl Module {
    pub fn load(inputs: &Inputs, dir: &Path) -> Self {
        let path = dir.join(MANIFEST);
        let absent = || {
            Error::config(format!("there is no {MANIFEST} in {}", dir.display()))
                .hint("write one with id, name, runtime and entry")
        };
        let (draft, text) = match inputs.read(&path).and_then(|text| text.ok_or_else(absent)) {
            Ok(text) => (manifest::Draft::read(&path, &text), text),
            Err(error) => (manifest::Draft::unreadable(error), String::new()),
        };
        let folder = || dir.file_name().unwrap_or_default().display().to_string();
        Self {
            id: draft.id.clone().unwrap_or_else(folder),
            dir: dir.to_owned(),
            name: draft.name.clone(),
            runtime: draft.runtime,
            faults: draft.faults.clone(),
            manifest: draft.finish(),
            text,
        }
    }

    pub fn manifest(&self) -> Result<&Manifest> {
        self.manifest.as_ref().map_err(Error::clone)
    }

    fn is_at_home(&self) -> bool {
        self.dir.ends_with(&self.id)
    }

    /// All that would keep it from starting, as far as that shows without running anything.
    pub fn issues(&self, inputs: &Inputs, root: &Path) -> Vec<Issue> {
        let issue = |subject| move |error| Issue { subject, error };
        if self.manifest.is_err() {
            return self.faults.iter().cloned().map(issue(Subject::Manifest)).collect();
        }
        let (variables, unreadable) = match self.variables(inputs, root, Precedence::All) {
            Ok(variables) => (variables, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let start = match self.command(inputs, &variables) {
            Ok(command) => command.program(inputs, &variables, &self.dir).err().map(issue(Subject::Runtime)),
            Err(error) => Some(issue(Subject::Entry)(error)),
        };
        let unset = variables.iter().filter_map(|variable| match &variable.value {
            Ok(Value::Text(_)) => None,
            Ok(Value::Lookup(lookup)) => lookup.fault(&variable.name, inputs.env(), &self.dir),
            Err(error) => Some(error.clone()),
        });
        start.into_iter().chain(unreadable.into_iter().chain(unset).map(issue(Subject::Variable))).collect()
    }
}

pub struct Issue {
    pub subject: Subject,
    pub error: Error,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Manifest,
    Entry,
    Runtime,
    Variable,
}

//! The command line that starts a module.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{MANIFEST, Module, Runtime, Value, Variable};
use crate::config::{Env, Inputs};
use crate::error::{Error, Kind, Result};
use crate::process;

pub struct Command {
    /// The program, and its arguments up to the manifest's last.
    pub words: Vec<String>,
    /// What the runtime needs set, under the module's own variables.
    pub env: Env,
    requires: Vec<String>,
}

/// What runs a nodejs entry, by its extension.
pub(super) fn node_words(entry: &str) -> Option<&'static [&'static str]> {
    match Path::new(entry).extension()?.to_str()?.to_lowercase().as_str() {
        "ts" | "mts" | "cts" => Some(&["npx", "tsx"]),
        "js" | "mjs" | "cjs" => Some(&["node"]),
        _ => None,
    }
}

impl Module {
    /// Fails if there is nothing to run. Whether the runtime is installed is for `Command::program` to say.
    pub fn command(&self, inputs: &Inputs, variables: &[Variable]) -> Result<Command> {
        let manifest = self.manifest()?;
        let has = |path: &str| inputs.exists(&self.dir.join(path));
        let is_built = |path: &str| {
            has(path)
                && self
                    .dir
                    .join(path)
                    .metadata()
                    .is_ok_and(|stat| stat.is_file() && stat.permissions().mode() & 0o111 != 0)
        };
        let here = |path: &str| {
            if path == "." || path.starts_with("./") { path.to_owned() } else { format!("./{path}") }
        };
        let written = manifest.entry.as_str();
        let entry = if written.starts_with(['-', '+']) { here(written) } else { written.to_owned() };
        let binary = here(&manifest.binary().unwrap_or_default());
        let mut env = Env::default();
        let (words, needed): (Vec<&str>, _) = match manifest.runtime {
            Runtime::Nodejs => ([node_words(&entry).unwrap_or_default(), &[&entry]].concat(), Some(written)),
            Runtime::Python if finds(inputs, variables, "uv", &self.dir) => {
                // With no project, its packages are those of the Python on the PATH, which uv would pass over for its own.
                if !has("pyproject.toml") && inputs.var("UV_PYTHON_PREFERENCE").is_none() {
                    env.extend([("UV_PYTHON_PREFERENCE", "system")]);
                }
                (vec!["uv", "run", &entry], Some(written))
            }
            Runtime::Python => (vec!["python3", &entry], Some(written)),
            Runtime::Go | Runtime::Rust if is_built(&binary) => (vec![&binary], None),
            Runtime::Go if written.ends_with(".go") => (vec!["go", "run", &entry], Some(written)),
            // Without the `./`, a folder would be taken for an import path.
            Runtime::Go => (vec!["go", "run", &binary], Some(written)),
            Runtime::Rust => (vec!["cargo", "run", "--"], Some("Cargo.toml")),
            Runtime::Shell => (vec!["/bin/sh", &entry], Some(written)),
            Runtime::Docker => {
                // The image has its own of these two, and a shared `.env` does not mean to replace them.
                let is_meant = |variable: &&Variable| {
                    !["PATH", "HOME"].contains(&variable.name.as_str())
                        || manifest.env.iter().any(|(name, _)| *name == variable.name)
                };
                let names = variables.iter().filter(is_meant).flat_map(|variable| ["-e", &variable.name]);
                (["docker", "run", "--rm", "-i"].into_iter().chain(names).chain([written]).collect(), None)
            }
        };
        if let Some(path) = needed.filter(|path| !has(path)) {
            return Err(Error::new(
                Kind::MissingProgram,
                format!("there is no {}", self.dir.join(path).display()),
            )
            .hint(format!("build the module, or correct entry in {}", self.dir.join(MANIFEST).display())));
        }
        Ok(Command {
            words: words.into_iter().map(str::to_owned).chain(manifest.args.clone()).collect(),
            env,
            requires: manifest.requires.clone(),
        })
    }
}

impl Command {
    /// The file that would be run.
    pub fn program(&self, inputs: &Inputs, variables: &[Variable], dir: &Path) -> Result<PathBuf> {
        let find = |name: &str| {
            process::find_runnable(name, search_path(inputs, variables), dir).map_err(|error| {
                if name.contains('/') {
                    error
                } else {
                    error.hint(format!("install {name}, or add its directory to the PATH that mcpx gets"))
                }
            })
        };
        self.requires.iter().try_for_each(|name| find(name).map(drop)).and_then(|()| find(&self.words[0]))
    }
}

fn finds(inputs: &Inputs, variables: &[Variable], program: &str, dir: &Path) -> bool {
    process::find_runnable(program, search_path(inputs, variables), dir)
        .is_ok_and(|found| inputs.exists(&found))
}

fn search_path<'a>(inputs: &Inputs<'a>, variables: &'a [Variable]) -> Option<&'a str> {
    match variables.iter().find(|variable| variable.name == "PATH").map(|variable| &variable.value) {
        Some(Ok(Value::Text(path))) => Some(path),
        _ => inputs.var("PATH"),
    }
}

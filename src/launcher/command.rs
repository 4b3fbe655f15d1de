//! The command line that starts a module.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::manifest::{Runtime, node_command};
use super::module::{MANIFEST, Module};
use super::variables::{Value, Variable};
use crate::config::{Env, Inputs};
use crate::error::{Error, Kind, Result};
use crate::process;

pub struct Command {
    /// The program and its arguments, including the `args` of the manifest.
    pub words: Vec<String>,
    /// Variables that the runtime needs. The module's own variables override them.
    pub env: Env,
    requires: Vec<String>,
}

impl Module {
    /// Builds the command line. Fails if the entry is missing. `Command::program` checks for the runtime.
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
        let with_dot_slash = |path: &str| {
            if path == "." || path.starts_with("./") { path.to_owned() } else { format!("./{path}") }
        };
        let written = manifest.entry.as_str();
        let entry =
            if written.starts_with(['-', '+']) { with_dot_slash(written) } else { written.to_owned() };
        let binary = with_dot_slash(&manifest.binary().unwrap_or_default());
        let mut env = Env::default();
        let (words, required_file): (Vec<&str>, _) = match manifest.runtime {
            Runtime::Nodejs => {
                ([node_command(&entry).unwrap_or_default(), &[&entry]].concat(), Some(written))
            }
            Runtime::Python if is_on_path(inputs, variables, "uv", &self.dir) => {
                // A module without a project has its packages in the Python on the PATH. By default, uv would
                // prefer a Python that it manages.
                if !has("pyproject.toml") && inputs.var("UV_PYTHON_PREFERENCE").is_none() {
                    env.extend([("UV_PYTHON_PREFERENCE", "system")]);
                }
                (vec!["uv", "run", &entry], Some(written))
            }
            Runtime::Python => (vec!["python3", &entry], Some(written)),
            Runtime::Go | Runtime::Rust if is_built(&binary) => (vec![&binary], None),
            Runtime::Go if written.ends_with(".go") => (vec!["go", "run", &entry], Some(written)),
            // Without the `./`, Go would read a folder's name as an import path.
            Runtime::Go => (vec!["go", "run", &binary], Some(written)),
            Runtime::Rust => (vec!["cargo", "run", "--"], Some("Cargo.toml")),
            Runtime::Shell => (vec!["/bin/sh", &entry], Some(written)),
            Runtime::Docker => {
                // The image has its own PATH and HOME. They are replaced only if the manifest declares them.
                let is_passed = |variable: &&Variable| {
                    !["PATH", "HOME"].contains(&variable.name.as_str())
                        || manifest.env.iter().any(|(name, _)| *name == variable.name)
                };
                let names = variables.iter().filter(is_passed).flat_map(|variable| ["-e", &variable.name]);
                (["docker", "run", "--rm", "-i"].into_iter().chain(names).chain([written]).collect(), None)
            }
        };
        if let Some(path) = required_file.filter(|path| !has(path)) {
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
    /// Returns the path of the program to run. Fails if it, or a program in `requires`, is not installed.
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
        for name in &self.requires {
            find(name)?;
        }
        find(&self.words[0])
    }
}

fn is_on_path(inputs: &Inputs, variables: &[Variable], program: &str, dir: &Path) -> bool {
    process::find_runnable(program, search_path(inputs, variables), dir)
        .is_ok_and(|found| inputs.exists(&found))
}

fn search_path<'a>(inputs: &Inputs<'a>, variables: &'a [Variable]) -> Option<&'a str> {
    match variables.iter().find(|variable| variable.name == "PATH").map(|variable| &variable.value) {
        Some(Ok(Value::Text(path))) => Some(path),
        _ => inputs.var("PATH"),
    }
}

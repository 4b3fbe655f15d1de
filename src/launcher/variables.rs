//! A module's variables: which layer each comes from, and its value there.

use std::fmt;
use std::path::Path;

use indexmap::IndexSet;

use super::{Manifest, Module};
use crate::config::reference::{Lookup, Written};
use crate::config::{Env, Inputs, env_file};
use crate::error::{Error, Kind, Result};

const MAX_CHAIN: usize = 8;

/// The names for which the caller's own variable comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    All,
    /// Those in the manifest.
    Declared,
}

/// Highest first.
#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Process,
    ModuleFile,
    RootFile,
    Manifest,
}

pub struct Variable {
    pub name: String,
    pub layer: Layer,
    pub value: Result<Value>,
}

pub enum Value {
    Text(String),
    Lookup(Lookup),
}

struct Layers<'a> {
    inputs: &'a Inputs<'a>,
    files: [(Layer, Env); 2],
    /// Where a missing variable is best put.
    advice: &'a Path,
}

impl Module {
    /// Those that the manifest or a `.env` names. It fails only if one of these files cannot be read.
    pub fn variables(&self, inputs: &Inputs, root: &Path, precedence: Precedence) -> Result<Vec<Variable>> {
        let Manifest { env: defaults, optional_env: optional, .. } = self.manifest()?;
        // Python's users also give this name to a virtual environment.
        let read = |path: &Path| {
            if inputs.exists(path) && !inputs.is_dir(path) {
                env_file::read(inputs, path)
            } else {
                Ok(Env::default())
            }
        };
        let own = self.dir.join(".env");
        let files = [(Layer::ModuleFile, read(&own)?), (Layer::RootFile, read(&root.join(".env"))?)];
        let layers = Layers { inputs, files, advice: &own };
        let in_files = layers.files.iter().flat_map(|(_, env)| env.iter().map(|(name, _)| name));
        let in_process = optional.iter().map(String::as_str).filter(|name| inputs.var(name).is_some());
        let names: IndexSet<&str> =
            defaults.iter().map(|(name, _)| name.as_str()).chain(in_process).chain(in_files).collect();
        let variable = |name: &str| {
            let default =
                defaults.iter().find(|(declared, _)| declared == name).map(|(_, value)| value.as_str());
            // An example file is copied with its values empty, and that does not meet a requirement.
            let (layer, written) = layers
                .get(
                    name,
                    precedence == Precedence::All
                        || default.is_some()
                        || optional.iter().any(|known| known == name),
                    default != Some(""),
                )
                .unwrap_or((Layer::Manifest, default.unwrap_or_default()));
            let value = match (layer, written) {
                (Layer::Manifest, "") => {
                    Err(layers.missing(format!("{name} is required, and not set"), name))
                }
                _ => layers.follow(name, layer, written),
            };
            Variable { name: name.to_owned(), layer, value }
        };
        Ok(names.into_iter().map(variable).collect())
    }
}

impl Layers<'_> {
    fn get(&self, name: &str, from_process: bool, may_be_empty: bool) -> Option<(Layer, &str)> {
        let own = from_process.then(|| self.inputs.var(name)).flatten().map(|value| (Layer::Process, value));
        let mut written = self.files.iter().filter_map(|(layer, env)| Some((*layer, env.get(name)?)));
        own.or_else(|| written.find(|(_, value)| may_be_empty || !value.is_empty()))
    }

    fn follow<'a>(&'a self, name: &str, mut layer: Layer, mut written: &'a str) -> Result<Value> {
        for _ in 0..MAX_CHAIN {
            match Written::parse(written) {
                _ if layer == Layer::Process => return Ok(Value::Text(written.to_owned())),
                Written::Text(text) => return Ok(Value::Text(text.to_owned())),
                Written::Lookup(lookup) => return Ok(Value::Lookup(lookup)),
                Written::Variable(other) => {
                    let unset =
                        || self.missing(format!("{name} is taken from {other}, which is not set"), other);
                    (layer, written) = self.get(other, true, false).ok_or_else(unset)?;
                }
            }
        }
        Err(self.missing(
            format!("the $env: of {name} goes round in a circle, or is a chain of more than {MAX_CHAIN}"),
            name,
        ))
    }

    fn missing(&self, message: String, name: &str) -> Error {
        Error::new(Kind::MissingVariable, message)
            .hint(format!("set {name} in {}, or in the environment", self.advice.display()))
    }
}

/// The values, or one error for all that have none.
pub fn complete(variables: Vec<Variable>) -> Result<Vec<(String, Value)>> {
    let faults: Vec<_> = variables.iter().filter_map(|variable| variable.value.as_ref().err()).collect();
    if let Some(first) = faults.first() {
        let messages: Vec<_> = faults.iter().map(|fault| fault.message.as_str()).collect();
        return Err(Error { message: messages.join("; "), ..(*first).clone() });
    }
    variables.into_iter().map(|variable| Ok((variable.name, variable.value?))).collect()
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Process => "environment",
            Self::ModuleFile => "module .env",
            Self::RootFile => "root .env",
            Self::Manifest => "manifest",
        })
    }
}

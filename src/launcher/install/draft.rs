//! What an origin offers, made ready in a stage.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::package::Script;
use super::remote::Remote;
use super::stage::Stage;
use super::tree::{self, Hashes};
use super::variables::Variable;
use super::{Installer, Origin, git, hash_entry};
use crate::config::secret;
use crate::error::{Error, Kind, Result};
use crate::launcher::registry::Registry;
use crate::launcher::registry::server::{Server, Status};
use crate::launcher::{MANIFEST, Module, Precedence};
use crate::process::find_runnable;

pub struct Draft {
    pub id: String,
    pub body: Body,
    pub hashes: Hashes,
    pub pinned: Option<String>,
    /// For a registry's entry, the way that was taken.
    pub via: Option<String>,
    /// Its command line, or its URL.
    pub runs: String,
    pub variables: Vec<Variable>,
    /// What needs the user's agreement.
    pub concerns: Vec<String>,
    pub notes: Vec<String>,
}

pub enum Body {
    Module(PathBuf),
    Server(Map<String, Value>),
}

impl Installer<'_> {
    /// `id` is for a registry's entry; a module has its own.
    pub(super) fn draft(&self, stage: &Stage, origin: &Origin, id: &str) -> Result<Draft> {
        match origin {
            Origin::Folder { path } => self.copied(stage, path),
            Origin::Git { url, reference } => {
                let clone = stage.folder("clone")?;
                let commit = git::check_out(self.inputs.env(), url, reference.as_deref(), &clone)?;
                let public = |text: String| text.replace(&*clone.to_string_lossy(), &origin.to_string());
                let draft = self.copied(stage, &clone).map_err(|error| Error {
                    message: public(error.message),
                    hint: Some("the repository needs a valid module at its top".into()),
                    ..error
                });
                Ok(Draft { pinned: Some(commit), ..draft? })
            }
            Origin::Registry { url, name, held, via } => {
                let registry = Registry::new(url, self.timeout, self.inputs.env())?;
                let listing = self.runtime.block_on(registry.get(name, held.as_deref()))?;
                let server = &listing.server;
                let status = listing.status();
                if status == Status::Deleted {
                    let message = format!("{name}@{} has been deleted from the registry", server.version);
                    return Err(Error::new(Kind::NotFound, message)
                        .hint("it may be harmful; `mcpx search --registry WORDS` finds others"));
                }
                let mut draft = self.listed(stage, server, via.as_deref(), id)?;
                draft.notes.extend((status == Status::Deprecated).then(|| format!("{name} is deprecated")));
                let others: Vec<_> = server
                    .ways()
                    .into_iter()
                    .filter(|way| WAYS.contains(way) && Some(*way) != draft.via.as_deref())
                    .collect();
                let choice = format!("it can also be installed with --via {}", others.join(" or "));
                draft.notes.extend((via.is_none() && !others.is_empty()).then_some(choice));
                Ok(Draft { pinned: Some(server.version.clone()), ..draft })
            }
        }
    }

    fn copied(&self, stage: &Stage, from: &Path) -> Result<Draft> {
        // Before anything is copied, so that a folder which is no module costs nothing.
        if !from.join(MANIFEST).canonicalize().ok().is_none_or(|real| real.starts_with(from)) {
            return Err(Error::config(format!("{} leads out of its folder", from.join(MANIFEST).display()))
                .hint("put the file itself there"));
        }
        Module::load(&self.inputs, from).manifest?;
        if stage.modules.starts_with(from) {
            return Err(Error::usage(format!(
                "{} holds the root that it would be installed in",
                from.display()
            ))
            .hint("move the module into a folder of its own"));
        }
        let dir = stage.folder("module")?;
        let mut notes = Vec::new();
        let hashes = tree::copy(from, &dir, &mut notes)?;
        let module = Module::load(&self.inputs, &dir);
        let manifest = module.manifest()?;
        let in_force = module.variables(&self.inputs, &self.root, Precedence::All).unwrap_or_default();
        let command = module.command(&self.inputs, &in_force).map_err(|error| {
            let lines: Vec<_> = [error.message.replace(&*dir.to_string_lossy(), &from.to_string_lossy())]
                .into_iter()
                .chain(notes.clone())
                .collect();
            Error::config(lines.join("; "))
                .hint(format!("build the module first, or correct entry in {MANIFEST}"))
        })?;
        notes.extend(command.program(&self.inputs, &in_force, &dir).err().map(|error| error.message));
        let package = std::fs::read(dir.join("package.json"))
            .ok()
            .and_then(|json| serde_json::from_slice::<Value>(&json).ok());
        if package.is_some_and(|package| package["dependencies"].is_object())
            && !dir.join("node_modules").exists()
        {
            notes.push("its dependencies are not installed; run `npm install` in its folder".into());
        }
        let variable = |(name, default): &(String, String)| Variable {
            name: name.clone(),
            required: default.is_empty(),
            secret: secret::names_a_secret(name),
            default: (!default.is_empty()).then(|| secret::mask_value(name, default)),
            description: String::new(),
        };
        let words = secret::mask_args(&command.words);
        Ok(Draft {
            pinned: manifest.version.clone(),
            runs: shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" ")),
            variables: manifest.env.iter().map(variable).collect(),
            notes,
            ..Draft::new(&manifest.id, Body::Module(dir), hashes)
        })
    }

    /// By its first package whose runner is here, else its first package, else its first remote.
    fn listed(&self, stage: &Stage, server: &Server, via: Option<&str>, id: &str) -> Result<Draft> {
        let is_wanted = |way: &str| via.is_none_or(|via| via == way);
        let lack =
            |script: &Script| find_runnable(script.program, self.inputs.var("PATH"), Path::new("/")).err();
        let mut scripts = Vec::new();
        let mut faults = Vec::new();
        for package in server.packages.iter().filter(|package| is_wanted(&package.registry_type)) {
            match Script::of(id, package) {
                Ok(script) => scripts.push((script, &package.registry_type)),
                Err(fault) => faults.push(fault.about(&package.registry_type).message),
            }
        }
        if let Some((script, way)) = scripts.into_iter().min_by_key(|(script, _)| lack(script).is_some()) {
            let written = stage.folder("written")?;
            script.write(&written, id, server)?;
            return Ok(Draft {
                via: Some(way.clone()),
                notes: Vec::from_iter(
                    lack(&script).map(|_| format!("it needs {}, which is not on the PATH", script.program)),
                ),
                runs: script.lines.join("; "),
                variables: script.variables.all,
                concerns: script.concerns,
                ..self.copied(stage, &written)?
            });
        }
        let present = Value::from(self.config.server(id)?).to_string();
        let is_in_use =
            |name: &str| self.inputs.non_empty(name).is_some() || present.contains(&format!("${{{name}}}"));
        let mut remotes: Vec<_> = server.remotes.iter().filter(|_| is_wanted("remote")).collect();
        remotes.sort_by_key(|remote| remote.kind == "sse");
        for remote in remotes {
            match Remote::of(id, remote, is_in_use) {
                Err(fault) => faults.push(fault.about("remote").message),
                Ok(Remote { entry, variables, concerns }) => {
                    let unused = variables.all.iter().filter(|it| it.is_optional() && !is_in_use(&it.name));
                    let note = |it: &Variable| {
                        format!(
                            "to send the header that needs {}, set that and run `mcpx upgrade {id}`",
                            it.name
                        )
                    };
                    return Ok(Draft {
                        via: Some("remote".into()),
                        runs: entry["url"].as_str().unwrap_or_default().into(),
                        notes: unused.map(note).collect(),
                        variables: variables.all,
                        concerns,
                        ..Draft::new(id, Body::Server(entry.clone()), hash_entry(&entry))
                    });
                }
            }
        }
        faults.extend(
            faults
                .is_empty()
                .then(|| format!("it has no {} to install by", via.unwrap_or("package or remote"))),
        );
        let hint = match &server.repository {
            _ if via.is_some() && !server.ways().is_empty() => {
                format!("its ways are: {}", server.ways().join(", "))
            }
            Some(repository) => {
                format!("see {0}; if that holds a module, `mcpx install {0}`", repository.url)
            }
            None => "add it by hand, with `mcpx servers add`".into(),
        };
        Err(Error::failed(format!("cannot install {}: {}", server.name, faults.join("; "))).hint(hint))
    }
}

pub const WAYS: [&str; 4] = ["npm", "pypi", "oci", "remote"];

impl Draft {
    fn new(id: &str, body: Body, hashes: Hashes) -> Self {
        let (runs, variables, concerns, notes) = Default::default();
        Self { id: id.into(), body, hashes, pinned: None, via: None, runs, variables, concerns, notes }
    }
}

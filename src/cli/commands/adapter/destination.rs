//! The arguments that `adapter add` and `adapter import` share: the program, and the file to write.

use std::path::{Path, PathBuf};

use crate::adapter_import::declaration;
use crate::cli::Invocation;
use crate::cli::target::{TargetFlags, warn_if_hidden};
use crate::config::adapter::Adapter;
use crate::config::edit::Target;
use crate::config::{adapter_files, files};
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Destination {
    /// A name on the PATH, or a path
    pub program: String,
    /// The adapter's name, which is also its namespace [default: the program's]
    #[arg(long)]
    name: Option<String>,
    /// Replace an adapter of the same name
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target_flags: TargetFlags,
}

impl Destination {
    pub fn program_name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    pub fn name(&self) -> Result<&str> {
        let name = self.name.as_deref().unwrap_or(self.program_name());
        let has_valid_characters = name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c));
        match self.program_name() {
            "" | "." | ".." => Err(Error::usage(format!("{:?} names no program", self.program))
                .hint("give its name, or its path")),
            _ if has_valid_characters && (1..=64).contains(&name.len()) && !name.starts_with(['.', '-']) => {
                Ok(name)
            }
            _ => Err(Error::usage(format!("{name:?} cannot name an adapter"))
                .hint("give --name, with up to 64 letters, digits and -_.+, and no . or - first")),
        }
    }

    /// An adapter runs in another directory than this command. So a path to the program is made
    /// absolute, or relative to the project if it is inside the project.
    pub fn command(&self, invocation: &Invocation) -> String {
        if !self.program.contains('/') {
            return self.program.clone();
        }
        let path: PathBuf = invocation.caller.cwd.join(&self.program).components().collect();
        if let Some(project) = self.target_flags.target(invocation).project
            && let Ok(relative) = path.strip_prefix(project)
        {
            return Path::new(".").join(relative).display().to_string();
        }
        path.display().to_string()
    }

    /// Returns the file to write. Fails if the name is already in use.
    pub fn target(&self, invocation: &Invocation) -> Result<Target> {
        let config = self.target_flags.target(invocation);
        let name = self.name()?;
        let directory = adapter_files::directory(&config.path);
        let json = directory.join(format!("{name}.json"));
        let jsonc = directory.join(format!("{name}.jsonc"));
        let path = if jsonc.exists() && !json.exists() { jsonc } else { json };
        let loaded = invocation.config()?;
        let mut entries =
            loaded.files.iter().filter(|file| file.path == config.path).flat_map(|file| &file.entries);
        if entries.any(|entry| entry.name == name) {
            return Err(Error::usage(format!("{} already has a server named {name}", config.path.display()))
                .hint(format!("pick another with --name, or run `mcpx servers remove {name}`")));
        }
        self.check_overwrite(&path, path.exists())?;
        Ok(Target { path, ..config })
    }

    fn check_overwrite(&self, path: &Path, exists: bool) -> Result<()> {
        if exists && !self.force {
            Err(Error::usage(format!("{} already exists", path.display()))
                .hint("pick another name with --name, or replace it with --force"))
        } else {
            Ok(())
        }
    }

    /// Returns the text of the adapter's file, after checking that mcpx can load it.
    pub fn text(&self, adapter: &Adapter) -> Result<String> {
        let text = declaration::text(adapter);
        if text.len() > files::CONFIG_LIMIT {
            return Err(Error::failed("the adapter would be larger than the limit of 4 MiB")
                .hint("give a part of its completion file with --from"));
        }
        adapter_files::read(Path::new("the new adapter"), self.name()?, &text)?;
        Ok(text)
    }

    pub fn write(&self, invocation: &Invocation, target: &Target, text: String) -> Result<()> {
        let replace =
            |before: Option<&str>| self.check_overwrite(&target.path, before.is_some()).map(|()| text);
        target.rewrite(&invocation.inputs(), &invocation.places.state, replace)?;
        warn_if_hidden(invocation, target, self.name()?);
        Ok(())
    }
}

//! The program that an adapter is for, and the file that it is written to.

use std::path::Path;

use crate::adapter_import::declaration;
use crate::cli::Invocation;
use crate::cli::target::{Which, warn_if_hidden};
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
    which: Which,
}

impl Destination {
    pub fn program_name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    pub fn name(&self) -> Result<&str> {
        let name = self.name.as_deref().unwrap_or(self.program_name());
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c));
        match self.program_name() {
            "" | "." | ".." => Err(Error::usage(format!("{:?} names no program", self.program))
                .hint("give its name, or its path")),
            _ if is_plain && (1..=64).contains(&name.len()) && !name.starts_with(['.', '-']) => Ok(name),
            _ => Err(Error::usage(format!("{name:?} cannot name an adapter"))
                .hint("give --name, with up to 64 letters, digits and -_.+, and no . or - first")),
        }
    }

    /// An adapter does not run where this command does, so a path is made absolute, or relative to its project.
    pub fn command(&self, invocation: &Invocation) -> String {
        if !self.program.contains('/') {
            return self.program.clone();
        }
        let path: std::path::PathBuf = invocation.caller.cwd.join(&self.program).components().collect();
        let within = self
            .which
            .target(invocation)
            .project
            .and_then(|project| Some(Path::new(".").join(path.strip_prefix(project).ok()?)));
        within.unwrap_or(path).display().to_string()
    }

    /// The adapter's file, if it may be written.
    pub fn target(&self, invocation: &Invocation) -> Result<Target> {
        let config = self.which.target(invocation);
        let name = self.name()?;
        let [usual, commented] = ["json", "jsonc"]
            .map(|extension| adapter_files::directory(&config.path).join(format!("{name}.{extension}")));
        let path = if commented.exists() && !usual.exists() { commented } else { usual };
        if invocation
            .config()?
            .files
            .iter()
            .any(|file| file.path == config.path && file.entries.iter().any(|entry| entry.name == name))
        {
            return Err(Error::usage(format!("{} already has a server named {name}", config.path.display()))
                .hint(format!("pick another with --name, or run `mcpx servers remove {name}`")));
        }
        self.may_replace(&path, path.exists()).map(|()| Target { path, ..config })
    }

    fn may_replace(&self, path: &Path, exists: bool) -> Result<()> {
        if exists && !self.force {
            Err(Error::usage(format!("{} already exists", path.display()))
                .hint("pick another name with --name, or replace it with --force"))
        } else {
            Ok(())
        }
    }

    /// The text of its file, which is known to read back.
    pub fn text(&self, adapter: &Adapter) -> Result<String> {
        let text = declaration::text(adapter);
        if text.len() > files::CONFIG_LIMIT {
            return Err(Error::failed("the adapter would be larger than the limit of 4 MiB")
                .hint("give a part of its completion file with --from"));
        }
        adapter_files::read(Path::new("the new adapter"), self.name()?, &text).map(|_| text)
    }

    pub fn write(&self, invocation: &Invocation, target: &Target, text: String) -> Result<()> {
        let replace = |before: Option<&str>| self.may_replace(&target.path, before.is_some()).map(|()| text);
        target.rewrite(&invocation.inputs(), &invocation.places.state, replace)?;
        warn_if_hidden(invocation, target, self.name()?);
        Ok(())
    }
}

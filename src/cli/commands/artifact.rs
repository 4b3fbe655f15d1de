use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::cli::{Exit, Invocation, output};
use crate::error::{Error, Result};
use crate::store::artifacts::{Artifact, Artifacts};

/// List, get and remove the images and files that calls and scripts gave
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the artifacts, newest first (the default)
    List,
    /// Print an artifact's content; with --json, what is known of it
    Get {
        /// Its id, or a name for the newest of that name
        #[arg(value_name = "ID|NAME")]
        which: String,
        /// Write it to this file
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Remove artifacts
    Rm {
        /// Their ids or names
        #[arg(value_name = "ID|NAME", required_unless_present = "all")]
        which: Vec<String>,
        /// Remove every one
        #[arg(long, conflicts_with = "which")]
        all: bool,
    },
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let artifacts = Artifacts::new(&invocation.places.state);
        match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let cells = |artifact: &Artifact| {
                    let saved = format!("{}Z", &artifact.saved[..19]);
                    [
                        artifact.id.clone(),
                        saved,
                        format!("{} B", artifact.bytes),
                        artifact.mime_type.clone(),
                        artifact.name.clone(),
                    ]
                };
                let all = artifacts.list();
                if all.is_empty() && !invocation.json {
                    output::stderr("There are no artifacts.");
                }
                invocation.show(&all, |all| output::table(all.iter().map(cells)))
            }
            Verb::Get { which, output } => {
                let artifact = artifacts.find(&which)?;
                let bytes = artifact.read()?;
                match output {
                    Some(path) => {
                        std::fs::write(&path, bytes).map_err(|cause| Error::file("write", &path, cause))?
                    }
                    None if invocation.json => {}
                    None if io::stdout().is_terminal() && str::from_utf8(&bytes).is_err() => {
                        return Err(Error::usage(format!("{} is not text", artifact.path.display()))
                            .hint("save it with --output FILE"));
                    }
                    None => output::write(&bytes)?,
                }
                invocation.show(&artifact, |_| String::new())
            }
            Verb::Rm { which, all } => {
                let named = which.iter().map(|word| artifacts.find(word)).collect::<Result<Vec<_>>>()?;
                let is_selected = |artifact: &Artifact| {
                    all || which.contains(&artifact.id)
                        || named.iter().any(|named| named.path == artifact.path)
                };
                let selected: Vec<_> = artifacts.list().into_iter().filter(is_selected).collect();
                for Artifact { path, .. } in &selected {
                    std::fs::remove_file(path).map_err(|cause| Error::file("remove", path, cause))?;
                }
                invocation.show(&selected, |selected| {
                    selected.iter().map(|artifact| format!("removed {}\n", artifact.name)).collect()
                })
            }
        }
    }
}

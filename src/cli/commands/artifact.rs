use std::io::{self, IsTerminal};

use serde_json::Value;
use serde_json::value::RawValue;

use crate::brief;
use crate::cli::printer::{PrintFlags, Printer, Reader};
use crate::cli::{Exit, Invocation, output};
use crate::display;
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
        #[command(flatten)]
        print_flags: PrintFlags,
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
                invocation.show(&all, |all| display::table(all.iter().map(cells)))
            }
            Verb::Get { which, print_flags } => {
                get(invocation, &print_flags.printer(invocation)?, &artifacts.find(&which)?)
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

fn get(invocation: &Invocation, printer: &Printer, artifact: &Artifact) -> Result<Exit> {
    let bytes = artifact.read()?;
    let as_text = || {
        str::from_utf8(&bytes).map_err(|_| {
            Error::usage(format!("{} is not text", artifact.path.display()))
                .hint("save it with --output FILE")
        })
    };
    if printer.reader == Reader::Model || printer.has_filter() {
        let text = as_text()?;
        let is_json = serde_json::from_str::<&RawValue>(text).is_ok();
        let json = if is_json { text.to_owned() } else { Value::from(text).to_string() };
        match printer.reader {
            Reader::Model => printer.for_reader(brief::parse(&json))?,
            _ => printer.for_program(&[text], || json)?,
        }
        return Ok(0);
    }
    if printer.has_file() {
        printer.bytes(&bytes)?;
    } else if !invocation.json {
        if io::stdout().is_terminal() {
            as_text()?;
        }
        output::write(&bytes)?;
    }
    invocation.show(artifact, |_| String::new())
}

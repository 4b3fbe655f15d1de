use serde_json::json;

use super::destination::Destination;
use crate::catalog::names;
use crate::cli::{Exit, Invocation, output};
use crate::config::adapter::Adapter;
use crate::error::{Error, Result};
use crate::process;

/// Add a program as one tool that takes any arguments
#[derive(clap::Args)]
pub struct Args {
    /// Accept that a caller may pass the program any options
    #[arg(long, required = true)]
    bare: bool,
    /// What it is for and how to use it, which is all that a caller will know
    #[arg(long, value_name = "TEXT")]
    description: String,
    #[command(flatten)]
    destination: Destination,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let Self { bare, description, destination } = self;
        if description.trim().is_empty() {
            return Err(Error::usage("a bare adapter needs a description")
                .hint("say with --description what it is for, and how to use it"));
        }
        invocation.config()?.allow_bare_adapters(&invocation.inputs())?;
        let name = destination.name()?;
        let target = destination.target(invocation)?;
        let caller = &invocation.caller;
        let adapter =
            Adapter { command: destination.command(invocation), description, bare, ..Adapter::default() };
        destination.write(invocation, &target, destination.text(&adapter)?)?;
        if let Err(error) = process::find_runnable(&destination.program, caller.env.get("PATH"), &caller.cwd)
        {
            output::warn(&error.in_one_line());
        }
        let file = target.path.display().to_string();
        invocation.show(&json!({"adapter": name, "file": file, "bare": bare}), |_| {
            format!("added {name} to {file}, bare; its one tool is {}.run", names::identifier(name))
        })
    }
}

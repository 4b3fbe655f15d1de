//! `mcpx adapter`: one file for each subcommand. `add` and `import` share `destination.rs`.

mod add;
mod check;
mod destination;
mod import;
mod list;

use crate::adapter_import::drift::is_adapter;
use crate::cli::removal::Remove;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// Make a namespace of a command-line program
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Import(import::Args),
    Add(add::Args),
    Check(check::Args),
    /// List the adapters
    #[command(visible_alias = "ls")]
    List,
    /// Remove an adapter
    #[command(visible_alias = "rm")]
    Remove(Remove),
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        match self.action {
            Action::Import(import) => import.run(invocation),
            Action::Add(add) => add.run(invocation),
            Action::Check(check) => check.run(invocation),
            Action::List => list::run(invocation),
            Action::Remove(remove) => remove.remove_of_kind(invocation, "adapter", is_adapter),
        }
    }
}

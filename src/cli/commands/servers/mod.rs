mod add;
pub mod import;
mod list;
mod switch;

use self::add::Add;
use self::import::Import;
use self::switch::Switch;
use crate::cli::removal::Remove;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// List, add, import, remove, enable or disable servers
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the configured servers, disabled ones too, without starting any
    #[command(visible_alias = "ls")]
    List,
    Add(Add),
    Import(Import),
    #[command(visible_alias = "rm")]
    Remove(Remove),
    /// Switch a disabled server on
    Enable(Switch),
    /// Switch a server off, and keep its entry
    Disable(Switch),
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        match self.action {
            Action::List => list::run(invocation),
            Action::Add(add) => add.run(invocation),
            Action::Remove(remove) => remove.remove_any(invocation),
            Action::Import(import) => import.run(invocation),
            Action::Enable(switch) => switch.run(invocation, true),
            Action::Disable(switch) => switch.run(invocation, false),
        }
    }
}

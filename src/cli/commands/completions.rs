use crate::cli::{Exit, Invocation, help};
use crate::error::Result;

/// Print the completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut help::command(), "mcpx", &mut script);
        invocation.show(&String::from_utf8_lossy(&script), ToString::to_string)
    }
}

use clap_complete::Shell;
use clap_complete::env::Shells;

use crate::cli::{Exit, Invocation, completion};
use crate::error::{Error, Result};

/// zsh loads an installed script at the first Tab. Without this, that Tab would only register the function.
const ZSH_FIRST_TAB: &str = "[[ $funcstack[1] != _mcpx ]] || _clap_dynamic_completer_mcpx\n";

/// Print the completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell.to_string()).expect("clap_complete has each of its shells");
        let mut script = Vec::new();
        shell
            .write_registration(completion::VARIABLE, "mcpx", "mcpx", "mcpx", &mut script)
            .map_err(|cause| Error::failed(format!("cannot write the script: {cause}")))?;
        if self.shell == Shell::Zsh {
            script.extend(ZSH_FIRST_TAB.bytes());
        }
        invocation.show(&String::from_utf8_lossy(&script), ToString::to_string)
    }
}

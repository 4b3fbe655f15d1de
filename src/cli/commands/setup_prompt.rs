use crate::cli::{Exit, Invocation};
use crate::error::Result;

const PROMPT: &str = include_str!("../../../docs/setup-prompt.md");

/// Print instructions for an agent to install and set up mcpx
#[derive(clap::Args)]
#[command(visible_alias = "install-prompt")]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        invocation.show(&PROMPT, ToString::to_string)
    }
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    #[test]
    fn every_command_in_the_prompt_parses() {
        let pieces = PROMPT.lines().flat_map(|line| line.split('`')).map(str::trim);
        let commands = pieces.filter(|piece| piece.starts_with("mcpx "));
        let mut checked = 0;
        for command in commands {
            let parsed = crate::cli::help::command().try_get_matches_from(shlex::split(command).unwrap());
            let fault = parsed.err().filter(|error| error.kind() != ErrorKind::DisplayVersion);
            assert!(fault.is_none(), "{command}: {fault:?}");
            checked += 1;
        }
        assert!(checked > 10);
    }
}

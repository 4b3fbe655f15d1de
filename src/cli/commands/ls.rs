use super::servers::import::suggest_import;
use crate::api::operations::{Ls, Namespace};
use crate::cli::one_off::OneOff;
use crate::cli::{Exit, Invocation, output};
use crate::error::Result;

/// List the namespaces, with counts
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    one_off: OneOff,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        self.one_off.apply(invocation)?;
        let namespaces = invocation.send(&Ls {})?;
        if namespaces.is_empty() {
            output::stderr(
                "No server is configured. Add one with `mcpx servers add NAME -- COMMAND ARGS...`.",
            );
        }
        if namespaces.iter().all(|namespace| namespace.error.is_some()) {
            suggest_import(invocation);
        }
        invocation.show(&namespaces, |namespaces| text(namespaces))
    }
}

pub fn text(namespaces: &[Namespace]) -> String {
    namespaces.iter().map(Namespace::line).collect()
}

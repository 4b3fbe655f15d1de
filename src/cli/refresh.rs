use super::{Exit, Invocation, ls};
use crate::api::operations::Refresh;
use crate::error::Result;

/// Ask servers for their tools again
#[derive(clap::Args)]
pub struct Args {
    /// Only this namespace
    #[arg(value_name = "NS")]
    namespace: Option<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        invocation
            .show(&invocation.ask(&Refresh { namespace: self.namespace })?, |namespaces| ls::text(namespaces))
    }
}

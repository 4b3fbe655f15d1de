use super::ls;
use crate::api::operations::Refresh;
use crate::cli::{Exit, Invocation};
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
        let namespaces = invocation.send(&Refresh { namespace: self.namespace })?;
        invocation.show(&namespaces, |namespaces| ls::text(namespaces))
    }
}

use super::ls;
use crate::api::operations::Restart;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// Restart the running servers, or start one afresh
#[derive(clap::Args)]
pub struct Args {
    /// Only this namespace, whether or not it is running
    #[arg(value_name = "NS")]
    namespace: Option<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let namespaces = invocation.send(&Restart { namespace: self.namespace })?;
        invocation.show(&namespaces, |namespaces| ls::text(namespaces))
    }
}

use super::ls;
use crate::api::operations::Restart;
use crate::cli::one_off::OneOff;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// Restart the running servers, or start one afresh
#[derive(clap::Args)]
pub struct Args {
    /// Only this namespace, whether or not it is running
    #[arg(value_name = "NS", conflicts_with_all = ["url", "stdio"])]
    namespace: Option<String>,
    #[command(flatten)]
    one_off: OneOff,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let namespace = self.one_off.apply(invocation)?.or(self.namespace);
        let namespaces = invocation.send(&Restart { namespace })?;
        invocation.show(&namespaces, |namespaces| ls::text(namespaces))
    }
}

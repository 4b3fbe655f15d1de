use super::{Exit, Invocation};
use crate::api::operations::Types;
use crate::error::Result;

/// Print TypeScript declarations for a namespace or a tool
#[derive(clap::Args)]
pub struct Args {
    /// Namespaces or tools; without any, all of them
    #[arg(value_name = "NS[.TOOL]")]
    names: Vec<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let blocks = invocation.ask(&Types { names: self.names })?;
        invocation.show(&blocks, |blocks| blocks.iter().map(|block| block.types.as_str()).collect())
    }
}

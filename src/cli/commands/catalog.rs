use crate::api::operations::Overview;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// Print as many signatures as fit a token budget
#[derive(clap::Args)]
pub struct Args {
    /// Tokens to spend, counted as characters / 4 [default: 2000]
    #[arg(long, value_name = "TOKENS")]
    budget: Option<usize>,
    /// Put the tools that match these words first
    #[arg(long, value_name = "WORDS", num_args = 1..)]
    bias: Vec<String>,
    /// Only these namespaces
    #[arg(long = "ns", value_name = "NS", value_delimiter = ',')]
    namespaces: Vec<String>,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let overview = invocation.send(&Overview {
            budget: self.budget,
            bias: self.bias.join(" "),
            namespaces: self.namespaces,
        })?;
        invocation.show(&overview, |overview| overview.text())
    }
}

use serde_json::json;

use crate::cli::target::TargetFlags;
use crate::cli::{Exit, Invocation};
use crate::error::Result;

/// Create a config file, unless there is one
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target_flags: TargetFlags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let target = self.target_flags.target(invocation);
        let created = !target.path.exists();
        if created {
            target.create(&invocation.inputs(), &invocation.places.state)?;
        }
        let file = target.path.display().to_string();
        invocation.show(&json!({"file": file, "created": created}), |_| {
            format!("{} {file}", if created { "created" } else { "kept" })
        })
    }
}

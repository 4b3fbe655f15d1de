use serde_json::json;

use crate::cli::{Exit, Invocation, launch, output};
use crate::display::printable;
use crate::error::Result;
use crate::launcher::registry::{publication, token};
use crate::launcher::{self, Module};

/// Describe a module as a server.json, and post it to the registry
#[derive(clap::Args)]
pub struct Args {
    /// A module's id, or a path to its folder
    #[arg(default_value = ".")]
    module: String,
    /// Its name in the registry [default: package.json's mcpName, else io.github.OWNER/ID]
    #[arg(long)]
    name: Option<String>,
    /// Print the server.json, and send nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = invocation.inputs();
        let cwd = &invocation.caller.cwd;
        let root = launcher::root(&inputs, cwd);
        let dir = cwd.join(&self.module);
        let module = match launcher::find(&inputs, &root, &self.module) {
            Err(_) if launch::is_path(&self.module) || dir.is_dir() => {
                Module::load(&inputs, &dir.canonicalize().unwrap_or(dir))
            }
            found => found?,
        };
        let (server, notes) = publication::derive(&inputs, &root, &module, self.name.as_deref())?;
        output::warn_all(&notes);
        let registry = invocation.registry()?;
        if !self.dry_run {
            let token = token::find(&inputs, &registry.url)?;
            invocation.runtime()?.block_on(registry.publish(&server, &token))?;
        }
        let [name, version] = ["name", "version"].map(|key| server[key].as_str().unwrap_or_default());
        let text = if self.dry_run {
            format!("{server:#}")
        } else {
            format!("published {name} {version} to {}", registry.address())
        };
        let document = json!({"published": !self.dry_run, "registry": registry.address(), "server": server});
        invocation.show(&document, |_| printable(&text))
    }
}

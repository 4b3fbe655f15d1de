pub mod import;

use std::path::Path;

use serde_json::json;

use self::import::Import;
use crate::catalog::names;
use crate::cli::removal::Remove;
use crate::cli::target::{TargetFlags, warn_if_hidden};
use crate::cli::{Exit, Invocation, input};
use crate::config::entry::Launch;
use crate::error::{Error, Result};

/// Add, import or remove servers
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(Add),
    Import(Import),
    #[command(visible_alias = "rm")]
    Remove(Remove),
}

/// Add a server: a program after --, or a --url
#[derive(clap::Args)]
struct Add {
    /// Its name, which is also its namespace
    name: String,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
    /// The address of a streamable HTTP server
    #[arg(long, conflicts_with_all = ["command", "env"])]
    url: Option<String>,
    /// A variable for the program; write '${NAME}' to keep a secret out of the file
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for each request
    #[arg(long, short = 'H', value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// Replace a server of the same name
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target_flags: TargetFlags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        match self.action {
            Action::Add(add) => add.run(invocation),
            Action::Remove(remove) => remove.remove_any(invocation),
            Action::Import(import) => import.run(invocation),
        }
    }
}

impl Add {
    fn run(self, invocation: &Invocation) -> Result<Exit> {
        let target = self.target_flags.target(invocation);
        let name = &self.name;
        let launch = self.launch(&invocation.caller.cwd, target.project.as_deref())?;
        target.add_server(&invocation.inputs(), &invocation.places.state, name, &launch, self.force)?;
        warn_if_hidden(invocation, &target, name);
        let file = target.path.display().to_string();
        let text = format!(
            "added {name} to {file}; see its tools with `mcpx catalog --ns {}`",
            names::identifier(name)
        );
        invocation.show(&json!({"server": name, "file": file}), |_| text)
    }

    fn launch(&self, cwd: &Path, project: Option<&Path>) -> Result<Launch> {
        if let Some(url) = &self.url {
            if !["http://", "https://", "${"].iter().any(|start| url.starts_with(start)) {
                return Err(Error::usage("--url must start with http:// or https://"));
            }
            return Ok(Launch::Http {
                is_sse: false,
                oauth: Default::default(),
                url: url.clone(),
                headers: input::headers(&self.header)?,
            });
        }
        let env = self.env.iter().map(|word| input::pair(word)).collect::<Option<_>>();
        let (command, args) =
            self.command.split_first().ok_or_else(|| Error::usage("give the program after --"))?;
        // The server runs in another directory by default. A relative path needs this one as its `cwd`.
        let is_relative_path = |word: &String| {
            let path = word.rsplit('=').next().unwrap_or(word);
            path.starts_with("./")
                || (path.contains(['/', '.']) && Path::new(path).is_relative() && cwd.join(path).exists())
        };
        let dir =
            project.and_then(|project| cwd.strip_prefix(project).ok()).unwrap_or(cwd).display().to_string();
        Ok(Launch::Stdio {
            command: command.clone(),
            args: args.to_vec(),
            env: env.ok_or_else(|| Error::usage("--env takes NAME=VALUE"))?,
            cwd: (!dir.is_empty() && self.command.iter().any(is_relative_path)).then_some(dir),
        })
    }
}

//! `mcpx servers add`.

use std::path::Path;

use serde_json::{Map, json};

use crate::catalog::names;
use crate::cli::target::{TargetFlags, warn_if_hidden};
use crate::cli::{Exit, Invocation, input, output};
use crate::config::choices::Scope;
use crate::config::entry::Launch;
use crate::config::{Repository, browser, paths};
use crate::display::quoted;
use crate::error::{Error, Result};

const SESSION_NOTE: &str = "it is a browser, so each session gets its own; --scope global shares one";
const FILES_NOTE: &str = "it saves snapshots and screenshots under your home directory; \
                          for the caller's worktree, add \"cwd\": \"${workspaceFolder}\" to its entry";

/// Add a server: a program after --, or a --url
#[derive(clap::Args)]
pub struct Add {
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

impl Add {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let caller = &invocation.caller;
        let target = self.target_flags.target(invocation);
        let name = &self.name;
        let launch = self.launch(invocation, target.project.as_deref())?;
        let mut notes = Vec::new();
        let mut scope = caller.scope;
        if let Launch::Stdio { command, args, cwd, .. } = &launch
            && browser::is_browser(command, args)
        {
            if scope.is_none() {
                scope = Some(Scope::Session);
                notes.push(SESSION_NOTE.to_owned());
            }
            if scope == Some(Scope::Session) {
                notes.extend(browser::profile_note(command, args).map(str::to_owned));
                if cwd.is_none() && target.project.is_none() {
                    notes.push(FILES_NOTE.to_owned());
                }
            }
        }
        notes.extend(checkout_note(invocation, &launch));

        let mut options = Map::new();
        if let Some(scope) = scope {
            options.insert("scope".into(), json!(scope));
        }
        if !caller.profiles.is_empty() {
            options.insert("profiles".into(), json!(caller.profiles));
        }
        target.add_server(
            &invocation.inputs(),
            &invocation.places.state,
            name,
            &launch,
            options,
            self.force,
        )?;
        warn_if_hidden(invocation, &target, name);

        let file = target.path.display().to_string();
        let profile = caller.profiles.first().map(|name| format!(" --profile {name}")).unwrap_or_default();
        let namespace = if name.is_ascii() { names::identifier(name) } else { quoted(name) };
        let text = format!("added {name} to {file}; see its tools with `mcpx ls {namespace}{profile}`");
        let exit = invocation.show(&json!({"server": name, "file": file}), |_| text);
        for note in notes {
            output::stderr(&format!("note: {note}"));
        }
        exit
    }

    fn launch(&self, invocation: &Invocation, project: Option<&Path>) -> Result<Launch> {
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
        let cwd = &invocation.caller.cwd;
        let follows_the_caller =
            matches!(invocation.caller.scope, Some(Scope::Worktree | Scope::Repo | Scope::Cwd));
        let is_relative_path = |word: &String| {
            let path = path_in(word);
            if follows_the_caller && matches!(path, "." | "./") {
                return false;
            }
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

/// The word itself, or the value in `--flag=VALUE`.
fn path_in(word: &str) -> &str {
    word.rsplit('=').next().unwrap_or(word)
}

/// Says so if the entry names a directory of one checkout, which agents in other worktrees would then work on.
fn checkout_note(invocation: &Invocation, launch: &Launch) -> Option<String> {
    let Launch::Stdio { args, env, cwd, .. } = launch else { return None };
    let inputs = invocation.inputs();
    let words = args.iter().chain(env.iter().map(|(_, value)| value)).chain(cwd);
    let dirs = words.map(|word| Path::new(path_in(word))).filter(|path| path.is_absolute() && path.is_dir());
    let mut checkouts =
        dirs.filter_map(|dir| Repository::around(&inputs, dir)).map(|repository| repository.worktree);
    let checkout = checkouts.find(|checkout| !paths::real_home(&inputs).starts_with(checkout))?;
    Some(format!(
        "it is tied to the checkout {}, also for callers in other worktrees; to follow each caller's, \
         add it again with --force --scope worktree, and write . for that directory",
        checkout.display()
    ))
}

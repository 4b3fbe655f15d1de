//! `mcpx relay`: the child process in which the daemon runs a script (see `ops/exec.rs`).
//!
//! The daemon writes an `RelayRequest` to stdin, and then the answers to each question. This process
//! writes `Report`s to stdout. Each message is one line of JSON.
//!
//! With a flag, it runs a plugin or is the far end of an ssh connection instead.

mod plugin;
mod tunnel;

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::rc::Rc;

use crate::api::operations::ScriptGlobals;
use crate::api::script::{Exec, RelayRequest, Report};
use crate::api::{Client, Notice};
use crate::cli::{Exit, Invocation, output};
use crate::config::choices::{Language, Permissions};
use crate::error::{Error, Result};
use crate::script::{Context, Flow, Job, Source};

/// Run a script for the daemon, which talks to this on stdin and stdout
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// Run this plugin for the daemon instead
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// What the plugin may reach
    #[arg(long, value_name = "PROFILE", default_value = "strict")]
    permissions: Permissions,
    /// Join stdin and stdout to the daemon's socket instead, for a command on another machine
    #[arg(long, conflicts_with = "plugin")]
    tunnel: bool,
    /// With --tunnel, start no daemon
    #[arg(long, requires = "tunnel")]
    if_running: bool,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        if self.tunnel {
            return tunnel::run(invocation, self.if_running);
        }
        let from_daemon =
            take_stdin().map_err(|cause| Error::failed(format!("cannot take over stdin: {cause}")))?;
        if let Some(path) = &self.plugin {
            return plugin::run(invocation, path, self.permissions, from_daemon);
        }
        let lines = RefCell::new(BufReader::new(from_daemon).lines());
        let next_line = move || lines.borrow_mut().next().and_then(Result::ok).unwrap_or_default();
        let RelayRequest { caller, exec } = serde_json::from_str(&next_line())
            .map_err(|cause| Error::usage(format!("this command is for the daemon: {cause}")))?;
        let Exec { code, name, language, args, export, choices } = exec;
        let client = Client::new(&caller, invocation.transport())?.with_notice_handler(|notice| {
            let report = match notice {
                Notice::Warning { message, .. } => Report::Warning(message),
                Notice::Approval { .. } | Notice::Approved | Notice::Trace { .. } | Notice::Tape { .. } => {
                    Report::Notice(notice)
                }
                _ => return,
            };
            let _ = output::json(&report);
        });
        let ask = Rc::new(move |awaiting| {
            output::json(&Report::Question(awaiting)).ok()?;
            serde_json::from_str(&next_line()).ok()?
        });
        let run = || {
            let source = Source::inline(code, language.unwrap_or(Language::TypeScript), &caller.cwd)?;
            let job =
                Job { args, export, ..Job::new(Source { name: name.unwrap_or(source.name), ..source }) };
            let runtime = invocation.runtime()?;
            let globals = runtime.block_on(client.send(&ScriptGlobals {}))?;
            let context =
                Context::new(runtime, client, &caller, &invocation.places.state, globals, choices, ask);
            job.run(
                &context,
                Box::new(|output| output::json(&Report::Output(output)).map(Flow::Continue)),
                true,
                Box::new(|ending| output::json(&Report::Ending(ending)).is_err().into()),
            )
        };
        output::json(&Report::Ending(run()))?;
        Ok(0)
    }
}

/// Returns the real stdin and replaces it with /dev/null, so that the script cannot read the daemon's messages.
fn take_stdin() -> io::Result<File> {
    let stdin = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(stdin.into())
}

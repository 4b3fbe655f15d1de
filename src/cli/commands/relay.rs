use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::rc::Rc;

use crate::api::operations::ScriptGlobals;
use crate::api::script::{Assignment, Exec, Report};
use crate::api::{Client, Notice};
use crate::cli::{Exit, Invocation, output};
use crate::config::choices::Language;
use crate::error::{Error, Result};
use crate::script::{Context, Flow, Job, Source};

/// Run a script for the daemon, which talks to this on stdin and stdout
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let unable = |cause: std::io::Error| Error::failed(format!("cannot take over stdin: {cause}"));
        // The daemon's answers are not for the script to read.
        let orders = Rc::new(std::cell::RefCell::new(
            BufReader::new(File::from(std::io::stdin().as_fd().try_clone_to_owned().map_err(unable)?))
                .lines(),
        ));
        rustix::stdio::dup2_stdin(File::open("/dev/null").map_err(unable)?)
            .map_err(|cause| unable(cause.into()))?;
        let next = move || orders.borrow_mut().next().and_then(Result::ok).unwrap_or_default();
        let Assignment { caller, exec } = serde_json::from_str(&next())
            .map_err(|cause| Error::usage(format!("this command is for the daemon: {cause}")))?;
        let Exec { code, name, language, args, export, choices } = exec;
        let client = Client::new(&caller, invocation.transport())?.hearing(|notice| {
            if let Notice::Warning { message } = notice {
                let _ = output::json(&Report::Warning(message));
            }
        });
        let ask = Rc::new(move |awaiting| {
            output::json(&Report::Question(awaiting))
                .ok()
                .and_then(|()| serde_json::from_str(&next()).ok()?)
        });
        let run = || {
            let source = Source::inline(code, language.unwrap_or(Language::TypeScript), &caller.cwd)?;
            let job =
                Job { args, export, ..Job::new(Source { name: name.unwrap_or(source.name), ..source }) };
            let runtime = invocation.runtime()?;
            let set = runtime.block_on(client.ask(&ScriptGlobals {}))?;
            let context = Context::new(runtime, client, &caller, &invocation.places.state, set, choices, ask);
            job.run(
                &context,
                Box::new(|output| output::json(&Report::Output(output)).map(Flow::Continue)),
                true,
            )
        };
        output::json(&Report::Ending(run())).map(|()| 0)
    }
}

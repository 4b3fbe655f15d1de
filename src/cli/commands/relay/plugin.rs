//! `mcpx relay --plugin`: the process in which a plugin runs (see `source/plugin.rs`).

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::api::operations::Globals;
use crate::api::script::{Choices, Output};
use crate::api::{Client, Transport};
use crate::cli::{Exit, Invocation, output};
use crate::config::choices::Permissions;
use crate::config::settings::Layer;
use crate::error::{Error, Result};
use crate::script::plugin::{self, Link};
use crate::script::{Context, Flow, Job};

const MEMORY_LIMIT_MIB: usize = 512;

pub fn run(
    invocation: &Invocation,
    path: &Path,
    permissions: Permissions,
    from_daemon: File,
) -> Result<Exit> {
    let runtime = invocation.runtime()?;
    let link = {
        let _entered = runtime.enter();
        take_stdout().and_then(|to_daemon| Link::new(from_daemon, to_daemon))
    };
    let link = link.map_err(|cause| Error::usage(format!("this command is for the daemon: {cause}")))?;
    // A plugin serves many callers, so it has no session or servers of its own.
    let no_daemon = || {
        Err(Error::usage("in a plugin, this global has no caller to act for")
            .hint("call tools with the `tools` or `call` in the function's second argument"))
    };
    let client = Client::new(&invocation.caller, Transport::InProcess(Arc::new(no_daemon)))?;
    let globals = Globals {
        // Zero means no limit.
        timeout: Duration::ZERO.into(),
        permissions,
        memory_limit: MEMORY_LIMIT_MIB,
        preflight: false,
        ..Globals::from_settings(&Layer::default())
    };
    let state = &invocation.places.state;
    let context = Context::new(
        runtime,
        client,
        &invocation.caller,
        state,
        globals,
        Choices::default(),
        Rc::new(|_| None),
    );
    let job = Job { link: Some(Rc::new(link)), ..Job::new(plugin::entry(path)?) };
    let on_stuck = |ending: Result<_>| ending.map_or_else(|error| output::report(&error, false), |_| 0);
    Ok(job.run(&context, Box::new(log), false, Box::new(on_stuck))?.exit_code)
}

/// The daemon logs what its children write to stderr.
fn log(output: Output) -> Result<Flow> {
    match output {
        Output::Bytes(_, bytes) => output::write_stderr(&bytes),
        Output::Emit(value) => output::write_stderr(value.line().as_bytes()),
        Output::Log { line, .. } => output::stderr(&line),
        Output::Runtime(_) | Output::Artifact(_) => {}
    }
    Ok(Flow::Continue(()))
}

/// Returns the real stdout and replaces it with stderr, so that nothing that the plugin prints is taken for a message.
fn take_stdout() -> io::Result<File> {
    let stdout = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(stdout.into())
}

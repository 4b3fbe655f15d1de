//! Runs a script as a child process: on deno, bun, node or Python, or with the interpreter in its `#!` line.
//!
//! The child stays in this process group, so it can use the terminal, and a signal to the group reaches it.
//! Its files are in a temporary directory; nothing is written beside the user's files.

mod channel;
pub mod javascript;
pub mod python;
mod staging_dir;

use std::fs::File;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::process::Signal;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use self::channel::Channel;
pub use self::staging_dir::StagingDir;
use super::host::Host;
use super::source::Source;
use crate::api::script::{Output, Stream};
use crate::error::{Error, Result};
use crate::process::{DEFAULT_PATH, ProcessSpec, end_tree, find_runnable};

/// How long the child may take to exit after the script has ended.
const EXIT_GRACE: Duration = Duration::from_secs(2);

pub struct Launch {
    pub command: ProcessSpec,
    pub staging_dir: StagingDir,
}

/// Prepares to run a file with a `#!` line, or shell code.
pub fn program(source: &Source, host: &Host) -> Result<Launch> {
    let staging_dir = StagingDir::new()?;
    let command = interpreter(source.interpreter().unwrap_or_else(|| vec!["/bin/sh".into()]), host)?;
    // Shells cannot read Windows line endings or a byte-order mark, so such a file is run from a clean copy.
    let is_crlf = source.text.split_inclusive('\n').next().is_some_and(|first| first.ends_with("\r\n"));
    let text = if is_crlf { source.text.replace("\r\n", "\n") } else { source.text.clone() };
    let unchanged_file =
        source.path.clone().filter(|path| std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes()));
    let file = unchanged_file.map_or_else(|| staging_dir.write("script", &text), Ok)?;
    let program = &command.program;
    // A script that checks `BASH_SOURCE` would assume that it is being used as a library.
    let can_source =
        ["sh", "bash", "dash"].iter().any(|shell| program.ends_with(shell)) && !text.contains("BASH_SOURCE");
    let command = match (source.path.as_ref().filter(|path| can_source && **path != file), file.to_str()) {
        // Source the copy, so that `$0` is still the original file.
        (Some(path), Some(copy)) if let Ok(copy) = shlex::try_quote(copy) => {
            command.arg("-c").arg(format!(". {copy}")).arg(path)
        }
        _ => command.arg(file),
    };
    Ok(Launch { command: command.args(&host.setup.args), staging_dir })
}

fn interpreter(words: Vec<String>, host: &Host) -> Result<ProcessSpec> {
    let is_env = |word: &String| word.ends_with("/env") || word == "-S";
    let plain = words
        .iter()
        .position(|word| !is_env(word))
        .filter(|at| !words[*at].starts_with('-') && !words[*at].contains('='));
    let words = &words[plain.unwrap_or(0)..];
    let program = find_runnable(&words[0], host.env.get("PATH"), &host.cwd)?;
    Ok(ProcessSpec::inheriting_env(program).args(&words[1..]))
}

/// Runs the child to its end, and stores the outcome in `host`. With `is_captured`, the child's stdout and
/// stderr go to the host's sink.
pub fn run(Launch { command, staging_dir }: Launch, host: &Host, is_captured: bool) -> Result<()> {
    let name = command.program.display().to_string();
    let spec = command.default_envs(&host.env).envs(path_with_mcpx(host).map(|path| ("PATH", path)));
    let mut command = Command::from(spec.to_command());
    let failed = |cause| Error::failed(format!("cannot run {name}: {cause}"));
    let mut channel = Channel::open(staging_dir.path())?;
    let mut captures = Vec::new();
    if is_captured {
        let stdout = staging_dir.capture("stdout")?;
        let stderr = staging_dir.capture("stderr")?;
        command.stdout(stdout.0).stderr(stderr.0);
        captures = vec![(Stream::Stdout, stdout.1), (Stream::Stderr, stderr.1)];
    }
    host.runtime.block_on(async {
        let listen = |kind| signal(kind).map_err(failed);
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
        let mut hang_up = listen(SignalKind::hangup())?;
        let mut child = command.spawn().map_err(failed)?;
        let mut pending = FuturesUnordered::new();
        let mut output_poll = tokio::time::interval(Duration::from_millis(100));
        let signalled = loop {
            tokio::select! {
                biased;
                _ = interrupt.recv() => break Some(Signal::INT),
                _ = terminate.recv() => break Some(Signal::TERM),
                _ = hang_up.recv() => break Some(Signal::HUP),
                () = host.deadline_passed() => break None,
                Some((id, reply)) = pending.next() => channel.reply(id, reply),
                Some((id, request)) = channel.next() => {
                    forward_output(&mut captures, host);
                    pending.push(async move { (id, host.serve(&request).await) });
                }
                status = child.wait() => {
                    forward_output(&mut captures, host);
                    host.state.set_exit_code(exit_code(status.map_err(failed)?));
                    host.state.end(Ok(None));
                    return Ok(());
                }
                _ = output_poll.tick(), if is_captured => forward_output(&mut captures, host),
            }
            if host.state.has_ended() {
                let grace = if host.state.is_output_closed() { Duration::ZERO } else { EXIT_GRACE };
                host.state.shorten_deadline_to(grace);
            }
        };
        drop(pending);
        end_tree(&mut child, signalled.unwrap_or(Signal::TERM)).await;
        forward_output(&mut captures, host);
        if let Some(signal) = signalled {
            host.state.set_exit_code(128 + signal.as_raw() as u8);
            host.state.end(Ok(None));
        }
        Ok(())
    })
}

fn exit_code(status: ExitStatus) -> u8 {
    match status.signal() {
        // A closed pipe is not an error.
        Some(signal) if signal == Signal::PIPE.as_raw() => 0,
        Some(signal) => 128 + signal as u8,
        None => status.code().unwrap_or(1) as u8,
    }
}

/// Sends the child's new output to the host.
fn forward_output(captures: &mut [(Stream, File)], host: &Host) {
    for (stream, file) in captures {
        let mut bytes = Vec::new();
        let read = file.take(2 * crate::api::MESSAGE_LIMIT as u64).read_to_end(&mut bytes);
        if read.is_ok_and(|length| length > 0) {
            host.write(Output::Bytes(*stream, bytes));
        }
    }
}

/// Returns the PATH with this program's directory added, so that a script can run `mcpx`. Returns `None` if
/// `mcpx` is already on the PATH.
fn path_with_mcpx(host: &Host) -> Option<String> {
    let path = host.env.get("PATH").unwrap_or(DEFAULT_PATH);
    let own =
        std::env::current_exe().ok().filter(|_| find_runnable("mcpx", Some(path), &host.cwd).is_err())?;
    Some(format!("{path}:{}", own.parent()?.display()))
}

//! Runs a script as a child process: on deno, bun or node, on Python, or as its `#!` line says.
//!
//! The child stays in this process's group, so it has the terminal and whoever ends the group ends
//! it too. All that it needs is in a temporary directory, and nothing is put beside the user's files.

mod channel;
pub mod javascript;
pub mod python;
mod stage;

use std::fs::File;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::process::Signal;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use self::channel::Channel;
pub use self::stage::Stage;
use super::host::Host;
use super::source::Source;
use super::{Output, Stream};
use crate::error::{Error, Result};
use crate::process::{DEFAULT_PATH, end_tree, find_runnable};

/// How long a child that has said its last gets to exit by itself.
const LINGER: Duration = Duration::from_secs(2);

pub struct Launch {
    pub command: Command,
    pub stage: Stage,
}

/// A file with a `#!` line, or shell code.
pub fn program(source: &Source, host: &Host) -> Result<Launch> {
    let stage = Stage::new()?;
    let mut command = interpreter(source.interpreter().unwrap_or_else(|| vec!["/bin/sh".into()]), host)?;
    // No shell reads a file with Windows line ends or a byte-order mark.
    let is_crlf = source.text.split_inclusive('\n').next().is_some_and(|first| first.ends_with("\r\n"));
    let text = if is_crlf { source.text.replace("\r\n", "\n") } else { source.text.clone() };
    let as_it_is =
        source.path.clone().filter(|path| std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes()));
    let file = as_it_is.map_or_else(|| stage.write("script", &text), Ok)?;
    let program = Path::new(command.as_std().get_program());
    // A script that looks at `BASH_SOURCE` would take itself for a library.
    let can_source =
        ["sh", "bash", "dash"].iter().any(|shell| program.ends_with(shell)) && !text.contains("BASH_SOURCE");
    match (source.path.as_ref().filter(|path| can_source && **path != file), file.to_str()) {
        // So its `$0` is its own file, and not the copy.
        (Some(path), Some(copy)) if let Ok(copy) = shlex::try_quote(copy) => {
            command.arg("-c").arg(format!(". {copy}")).arg(path)
        }
        _ => command.arg(file),
    };
    command.args(&host.setup.args);
    Ok(Launch { command, stage })
}

fn interpreter(words: Vec<String>, host: &Host) -> Result<Command> {
    let is_env = |word: &String| word.ends_with("/env") || word == "-S";
    let plain = words
        .iter()
        .position(|word| !is_env(word))
        .filter(|at| !words[*at].starts_with('-') && !words[*at].contains('='));
    let words = &words[plain.unwrap_or(0)..];
    let mut command = Command::new(find_runnable(&words[0], host.env.get("PATH"), &host.cwd)?);
    command.args(&words[1..]);
    Ok(command)
}

/// How it ended is left with the host. With `is_captured`, what it writes goes there too.
pub fn run(Launch { mut command, stage }: Launch, host: &Host, is_captured: bool) -> Result<()> {
    let name = command.as_std().get_program().display().to_string();
    let failed = |cause| Error::failed(format!("cannot run {name}: {cause}"));
    let mut channel = Channel::open(stage.path())?;
    let mut captures = Vec::new();
    if is_captured {
        let stdout = stage.capture("stdout")?;
        let stderr = stage.capture("stderr")?;
        command.stdout(stdout.0).stderr(stderr.0);
        captures = vec![(Stream::Stdout, stdout.1), (Stream::Stderr, stderr.1)];
    }
    let own: Vec<_> = command.as_std().get_envs().map(|(name, _)| name.to_owned()).collect();
    command.envs(host.env.iter().filter(|(name, _)| own.iter().all(|own| own != name)));
    command.envs(path_with_mcpx(host).map(|path| ("PATH", path)));
    host.runtime.block_on(async {
        let listen = |kind| signal(kind).map_err(failed);
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
        let mut hang_up = listen(SignalKind::hangup())?;
        let mut child = command.spawn().map_err(failed)?;
        let mut pending = FuturesUnordered::new();
        let mut look = tokio::time::interval(Duration::from_millis(100));
        let signalled = loop {
            tokio::select! {
                biased;
                _ = interrupt.recv() => break Some(Signal::INT),
                _ = terminate.recv() => break Some(Signal::TERM),
                _ = hang_up.recv() => break Some(Signal::HUP),
                () = host.time_is_up() => break None,
                Some((ticket, reply)) = pending.next() => channel.reply(ticket, reply),
                Some((ticket, request)) = channel.next() => {
                    pass_on(&mut captures, host);
                    pending.push(async move { (ticket, host.serve(&request).await) });
                }
                status = child.wait() => {
                    pass_on(&mut captures, host);
                    host.exit_code.set(exit_code(status.map_err(failed)?));
                    host.end(Ok(None));
                    return Ok(());
                }
                _ = look.tick(), if is_captured => pass_on(&mut captures, host),
            }
            if host.ending.get().is_some() {
                let grace = if host.is_unheard.get() { Duration::ZERO } else { LINGER };
                host.deadline.update(|deadline| deadline.min(Instant::now() + grace));
            }
        };
        drop(pending);
        end_tree(&mut child, signalled.unwrap_or(Signal::TERM)).await;
        pass_on(&mut captures, host);
        if let Some(signal) = signalled {
            host.exit_code.set(128 + signal.as_raw() as u8);
            host.end(Ok(None));
        }
        Ok(())
    })
}

fn exit_code(status: ExitStatus) -> u8 {
    match status.signal() {
        // A reader that has gone away is no failure.
        Some(signal) if signal == Signal::PIPE.as_raw() => 0,
        Some(signal) => 128 + signal as u8,
        None => status.code().unwrap_or(1) as u8,
    }
}

/// Hands on what the child has written since the last look.
fn pass_on(captures: &mut [(Stream, File)], host: &Host) {
    for (stream, file) in captures {
        let mut bytes = Vec::new();
        if file
            .take(2 * crate::api::MESSAGE_LIMIT as u64)
            .read_to_end(&mut bytes)
            .is_ok_and(|length| length > 0)
        {
            host.write(Output::Bytes(*stream, bytes));
        }
    }
}

/// The PATH for a script that runs `mcpx`, where that was started by its own path.
fn path_with_mcpx(host: &Host) -> Option<String> {
    let path = host.env.get("PATH").unwrap_or(DEFAULT_PATH);
    let own =
        std::env::current_exe().ok().filter(|_| find_runnable("mcpx", Some(path), &host.cwd).is_err())?;
    Some(format!("{path}:{}", own.parent()?.display()))
}

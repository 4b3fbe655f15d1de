//! Runs a program to its end, and keeps what it printed.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Group, ProcessSpec};

/// How long to keep reading after the program has exited. A background process that it started may hold the
/// pipes for ever.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);
const MAX_STDERR: u64 = 64 << 10;

pub struct Captured {
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether it was ended for printing more than the limit.
    pub is_cut: bool,
}

impl Captured {
    /// Describes how it ended. `None` if it succeeded.
    pub fn failure(&self) -> Option<String> {
        match self.status {
            Some(status) if status.success() => None,
            Some(status) => Some(format!("ended with {status}")),
            None => Some("was ended".into()),
        }
    }
}

/// Dropping the future ends the program and its group.
pub async fn capture(spec: &ProcessSpec, input: &[u8], limit: usize) -> io::Result<Captured> {
    // With no input, stdin is null. A program such as rg would read an empty pipe instead of its files.
    let source = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let (group, stdin, out, mut err) = Group::spawn_with(spec, source)?;
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    // A program may answer without reading all of its input.
    let write_stdin = async move {
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
    };
    let read_stdout = async {
        let _ = out.take(limit as u64 + 1).read_to_end(&mut stdout).await;
        if stdout.len() > limit {
            group.end().await;
        }
    };
    let read_stderr = async {
        let _ = (&mut err).take(MAX_STDERR).read_to_end(&mut stderr).await;
        let _ = tokio::io::copy(&mut err, &mut tokio::io::sink()).await;
    };
    tokio::select! {
        biased;
        _ = async { tokio::join!(write_stdin, read_stdout, read_stderr) } => {}
        () = async { group.exited().await; tokio::time::sleep(OUTPUT_GRACE).await } => {}
    }
    let is_cut = stdout.len() > limit;
    stdout.truncate(limit);
    Ok(Captured { status: group.exited().await, stdout, stderr, is_cut })
}

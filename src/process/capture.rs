//! Runs a program to its end, and keeps what it printed.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Group;

/// How long output gets to end after the program has. An agent that it started may hold the pipes for ever.
const LAST_WORDS: Duration = Duration::from_millis(200);
const STDERR_KEPT: u64 = 64 << 10;

pub struct Captured {
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether it was ended for printing more than the limit.
    pub is_cut: bool,
}

impl Captured {
    /// How it ended, unless that was well.
    pub fn failure(&self) -> Option<String> {
        match self.status {
            Some(status) if status.success() => None,
            Some(status) => Some(format!("ended with {status}")),
            None => Some("was ended".into()),
        }
    }
}

/// Dropping the future ends the program and its group.
pub async fn capture(command: &mut Command, input: &[u8], limit: usize) -> io::Result<Captured> {
    // Given a pipe, even an empty one, a program such as rg reads that in place of its files.
    let source = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let (group, stdin, out, mut err) = Group::spawn_with(command, source)?;
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    // A program may answer without reading it all.
    let feed = async move {
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
    };
    let hear = async {
        let _ = out.take(limit as u64 + 1).read_to_end(&mut stdout).await;
        if stdout.len() > limit {
            group.end().await;
        }
    };
    let overhear = async {
        let _ = (&mut err).take(STDERR_KEPT).read_to_end(&mut stderr).await;
        let _ = tokio::io::copy(&mut err, &mut tokio::io::sink()).await;
    };
    tokio::select! {
        biased;
        _ = async { tokio::join!(feed, hear, overhear) } => {}
        () = async { group.exited().await; tokio::time::sleep(LAST_WORDS).await } => {}
    }
    let is_cut = stdout.len() > limit;
    stdout.truncate(limit);
    Ok(Captured { status: group.exited().await, stdout, stderr, is_cut })
}

//! A server's process: starting it, keeping the end of its stderr, and saying why it died.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::seam::Seam;
use super::stdio::Lines;
use crate::config::Env;
use crate::config::choices::LogLevel;
use crate::display::ending;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::process::{self, Group};
use crate::resolve::Definition;

/// More is kept than is shown, so that a secret is whole when it is looked for.
const KEPT: usize = 16 << 10;
const SHOWN: usize = 2000;
const LINES_SHOWN: usize = 20;
/// How long an exit status and last words get to arrive, once stdout has closed.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// What shells and `env` exit with when they cannot find a program.
const NOT_FOUND: i32 = 127;

pub struct Program<'a> {
    pub definition: &'a Arc<Definition>,
    pub command: &'a str,
    pub args: &'a [String],
    pub env: Env,
    pub dir: &'a Path,
}

pub struct Child {
    group: Group,
    stderr: Arc<Stderr>,
    search_path: String,
}

struct Stderr {
    definition: Arc<Definition>,
    tail: Mutex<VecDeque<u8>>,
    closed: CancellationToken,
}

impl Child {
    pub fn spawn(program: &Program, seam: &Arc<Seam>) -> Result<(Self, Lines)> {
        let Program { definition, command, args, env, dir } = program;
        let search_path = env.get("PATH").unwrap_or(process::DEFAULT_PATH).to_owned();
        let found = process::find_runnable(command, Some(&search_path), dir)?;
        let spawned =
            Group::spawn(Command::new(&found).args(*args).env_clear().envs(env.iter()).current_dir(dir));
        let (group, pipes) = spawned.map_err(|cause| Error::file("run", &found, cause))?;
        let stderr = Arc::new(Stderr {
            definition: Arc::clone(definition),
            tail: Mutex::default(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(stderr.clone().drain(pipes.stderr));
        let log = stderr.clone();
        let lines =
            Lines::new(pipes.stdin, pipes.stdout, seam.clone(), move |noise| log.log("stdout", noise));
        Ok((Self { group, stderr, search_path }, lines))
    }

    pub fn pid(&self) -> u32 {
        self.group.pid()
    }

    pub async fn end(&self) {
        self.group.end().await;
    }

    /// The error for a child whose stdout closed, `when` it should not have.
    pub async fn exit_error(&self, when: &str) -> Error {
        let _ =
            timeout(LAST_WORDS, async { tokio::join!(self.group.exited(), self.stderr.closed.cancelled()) })
                .await;
        let status = self.group.exited().now_or_never().flatten();
        self.with_stderr(
            match (status.and_then(|status| status.code()), status.and_then(|status| status.signal())) {
                (Some(NOT_FOUND), _) => {
                    Error::new(Kind::MissingProgram, format!("it exited with status {NOT_FOUND} {when}"))
                        .hint(format!("install the program that it needs; the PATH was {}", self.search_path))
                }
                (Some(code), _) => Error::failed(format!("it exited with status {code} {when}")),
                (_, Some(signal)) => Error::failed(format!("it was killed by signal {signal} {when}")),
                _ => Error::failed(format!("it closed its output {when}")),
            },
        )
    }

    pub fn with_stderr(&self, mut error: Error) -> Error {
        let mut tail = lock(&self.stderr.tail);
        let text = self.stderr.definition.secrets.redact(&String::from_utf8_lossy(tail.make_contiguous()));
        let lines: Vec<_> = ending(&text, SHOWN).lines().filter(|line| !line.trim().is_empty()).collect();
        if !lines.is_empty() {
            error.message += "; its stderr ends:";
            error.message.extend(
                lines[lines.len().saturating_sub(LINES_SHOWN)..].iter().flat_map(|line| ["\n  ", line]),
            );
        }
        error
    }
}

impl Stderr {
    async fn drain(self: Arc<Self>, mut pipe: ChildStderr) {
        let _closed = self.closed.clone().drop_guard();
        let mut buffer = vec![0; 4096];
        let mut line = Vec::new();
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            self.keep(&buffer[..length]);
            for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n') {
                line.extend(piece.iter().take(KEPT - line.len()));
                if piece.ends_with(b"\n") {
                    self.log("stderr", &String::from_utf8_lossy(&std::mem::take(&mut line)));
                }
            }
            // A pipe that is never empty must not keep the daemon from its other work.
            tokio::task::yield_now().await;
        }
        self.log("stderr", &String::from_utf8_lossy(&line));
    }

    fn keep(&self, bytes: &[u8]) {
        let mut tail = lock(&self.tail);
        tail.extend(bytes);
        let excess = tail.len().saturating_sub(KEPT);
        tail.drain(..excess);
    }

    fn log(&self, stream: &str, line: &str) {
        self.definition.log(LogLevel::Info, stream, line);
    }
}

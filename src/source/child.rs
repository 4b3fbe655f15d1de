//! A stdio server's process. Starts it, keeps the end of its stderr, and explains why it exited.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{CommandLine, Context, Definition, StartOptions};
use crate::api::{Notice, ToolResult};
use crate::blocking::SMALL_INPUT;
use crate::config::choices::LogLevel;
use crate::display::{ending, quoted};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::process::{DEFAULT_PATH, Group, ProcessSpec};
use crate::sandbox::Confinement;

/// More of stderr is kept than is shown. A secret that was cut in half could not be found and redacted.
const STDERR_BYTES_KEPT: usize = 16 << 10;
const STDERR_BYTES_SHOWN: usize = 2000;
const STDERR_LINES_SHOWN: usize = 20;
/// How long to wait for the exit status and the rest of stderr after stdout has closed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
/// How long to keep reading after the server has exited. A helper that it started may hold the pipes for ever.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(100);
/// The exit status of a shell or of `env` that cannot find a program.
const COMMAND_NOT_FOUND: i32 = 127;

pub struct Program<'a> {
    pub definition: &'a Arc<Definition>,
    process: ProcessSpec,
    /// The `PATH` that the program gets, for error messages.
    search_path: String,
}

impl<'a> Program<'a> {
    /// Gets ready to run a command line whose templates and deferred values are filled in.
    pub async fn prepare(
        command_line: CommandLine,
        options: &StartOptions<'a>,
        context: &Context,
    ) -> Result<Self> {
        let search_path = command_line.search_path(options.base_env).unwrap_or(DEFAULT_PATH).to_owned();
        let preparing = command_line.prepare(options.definition, options.base_env.clone());
        // An install has its own time limit.
        let process = if options.definition.runs_from_store() {
            context.with_deadline(context.with_clock_stopped(preparing)).await??
        } else {
            context.with_deadline(preparing).await??
        };
        Ok(Self { definition: options.definition, process: process.umask(options.umask), search_path })
    }
}

pub struct Child {
    group: Group,
    stderr: Arc<Stderr>,
    search_path: String,
    /// It must live as long as the process does.
    sandbox: Option<Arc<Confinement>>,
}

struct Stderr {
    definition: Arc<Definition>,
    /// The last bytes that the server wrote.
    tail: Mutex<VecDeque<u8>>,
    closed: CancellationToken,
    last_traceback: Mutex<Option<Instant>>,
    /// The first text on stdout that was not a message.
    stray_output: OnceLock<String>,
}

pub struct Streams {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    /// Cancelled when the child has exited. Its pipes may stay open, if it has passed them to another process.
    pub exited: CancellationToken,
}

impl Child {
    pub fn spawn(program: &Program) -> Result<(Self, Streams)> {
        let Program { definition, process, search_path } = program;
        let search_path = search_path.clone();
        let (group, pipes) =
            Group::spawn(process).map_err(|cause| Error::file("run", &process.program, cause))?;
        let stderr = Arc::new(Stderr {
            definition: Arc::clone(definition),
            tail: Mutex::default(),
            closed: CancellationToken::new(),
            last_traceback: Mutex::default(),
            stray_output: OnceLock::new(),
        });
        let exited = CancellationToken::new();
        let exit = group.exited();
        let report_exit = exited.clone().drop_guard();
        tokio::spawn(async move {
            exit.await;
            sleep(LAST_OUTPUT_TIMEOUT).await;
            drop(report_exit);
        });
        tokio::spawn(exited.clone().run_until_cancelled_owned(stderr.clone().read_to_end(pipes.stderr)));
        let streams = Streams { stdin: pipes.stdin, stdout: pipes.stdout, exited };
        Ok((Self { group, stderr, search_path, sandbox: process.sandbox.clone() }, streams))
    }

    /// Returns a function that logs text on stdout which is not a message.
    pub fn noise_logger(&self) -> impl Fn(&str) + Send + use<> {
        let logger = self.stderr.clone();
        move |noise: &str| {
            logger.stray_output.get_or_init(|| logger.definition.secrets.redact(noise.trim()));
            logger.log("stdout", noise);
        }
    }

    pub fn pid(&self) -> u32 {
        self.group.pid()
    }

    pub fn stray_output(&self) -> Option<String> {
        self.stderr.stray_output.get().cloned()
    }

    /// The traceback may be from another caller's call, so this says only where to find it.
    pub fn point_to_traceback(&self, sent_at: Instant, outcome: &Result<Box<RawValue>>, context: &Context) {
        let has_failed = || match outcome {
            Ok(result) => ToolResult::is_failure(result),
            Err(error) => error.rpc().is_some(),
        };
        if lock(&self.stderr.last_traceback).is_some_and(|time| time > sent_at) && has_failed() {
            let name = &self.stderr.definition.name;
            let message =
                format!("{name} wrote a traceback during this call; `mcpx log {}` shows it", quoted(name));
            context.notify(Notice::Warning { message, declined: false });
        }
    }

    pub async fn stop(&self) {
        self.group.end().await;
    }

    /// The error for a child whose stdout closed unexpectedly. `when` ends the message, as in "during the call".
    pub async fn exit_error(&self, when: &str) -> Error {
        let finished = async { tokio::join!(self.group.exited(), self.stderr.closed.cancelled()) };
        let _ = timeout(EXIT_TIMEOUT, finished).await;
        let status = self.group.exited().now_or_never().flatten();
        let code = status.and_then(|status| status.code());
        let signal = status.and_then(|status| status.signal());
        let error = match (code, signal) {
            (Some(COMMAND_NOT_FOUND), _) => {
                Error::new(Kind::MissingProgram, format!("it exited with status {COMMAND_NOT_FOUND} {when}"))
                    .hint(format!("install the program that it needs; the PATH was {}", self.search_path))
            }
            (Some(code), _) => Error::failed(format!("it exited with status {code} {when}")),
            (_, Some(signal)) => Error::failed(format!("it was killed by signal {signal} {when}")),
            _ => Error::failed(format!("it closed its output {when}")),
        };
        self.with_stderr(error)
    }

    /// Appends the last lines of the server's stderr to the error's message, with secrets redacted.
    pub fn with_stderr(&self, mut error: Error) -> Error {
        let mut tail = lock(&self.stderr.tail);
        let text = self.stderr.definition.secrets.redact(&String::from_utf8_lossy(tail.make_contiguous()));
        let lines: Vec<_> =
            ending(&text, STDERR_BYTES_SHOWN).lines().filter(|line| !line.trim().is_empty()).collect();
        if !lines.is_empty() {
            let last_lines = &lines[lines.len().saturating_sub(STDERR_LINES_SHOWN)..];
            error.message += &format!("; its stderr ends:\n  {}", last_lines.join("\n  "));
        }
        if let Some(sandbox) = &self.sandbox {
            error.message += &format!("\n{}", sandbox.explain(&text));
        }
        error
    }

    /// If the server is sandboxed, and its tool has failed, adds a text that says so to the tool's result.
    pub fn explain_failure(&self, outcome: Result<Box<RawValue>>) -> Result<Box<RawValue>> {
        let Some(sandbox) = &self.sandbox else { return outcome };
        let raw = outcome.map_err(|mut error| {
            if error.rpc().is_some() {
                error.message +=
                    &format!("\n{}", sandbox.explain(ending(&error.message, STDERR_BYTES_SHOWN)));
            }
            error
        })?;
        if raw.get().len() > SMALL_INPUT || !raw.get().contains("\"isError\"") {
            return Ok(raw);
        }
        let mut result: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        let is_failure = result["isError"] == true;
        let Some(Value::Array(content)) = result.get_mut("content").filter(|_| is_failure) else {
            return Ok(raw);
        };
        let texts = Vec::from_iter(content.iter().filter_map(|block| block["text"].as_str()));
        let note = sandbox.explain(&self.stderr.definition.secrets.redact(&texts.join("\n")));
        content.push(json!({"type": "text", "text": note}));
        Ok(to_raw_value(&result).expect("made of JSON"))
    }
}

impl Stderr {
    /// Logs each line, and keeps the end of the output for error messages.
    async fn read_to_end(self: Arc<Self>, mut pipe: ChildStderr) {
        let _closed = self.closed.clone().drop_guard();
        let mut buffer = vec![0; 4096];
        let mut line = Vec::new();
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            self.append_to_tail(&buffer[..length]);
            for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n') {
                line.extend(piece.iter().take(STDERR_BYTES_KEPT - line.len()));
                if piece.ends_with(b"\n") {
                    self.log("stderr", &String::from_utf8_lossy(&std::mem::take(&mut line)));
                }
            }
            // A server that writes without pause must not block the daemon's other tasks.
            tokio::task::yield_now().await;
        }
        self.log("stderr", &String::from_utf8_lossy(&line));
    }

    fn append_to_tail(&self, bytes: &[u8]) {
        let mut tail = lock(&self.tail);
        tail.extend(bytes);
        let excess = tail.len().saturating_sub(STDERR_BYTES_KEPT);
        tail.drain(..excess);
    }

    fn log(&self, stream: &str, line: &str) {
        if is_part_of_traceback(line) {
            *lock(&self.last_traceback) = Some(Instant::now());
        }
        self.definition.log(LogLevel::Info, stream, line);
    }
}

/// Knows the forms of Python, of JavaScript, Java and .NET, of Rust, and of Go.
fn is_part_of_traceback(line: &str) -> bool {
    let is_frame = line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    is_frame || line.contains("Traceback") || line.contains(" panicked at ") || line.starts_with("goroutine ")
}

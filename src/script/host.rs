//! The state that mcpx keeps for one running script, on any runtime: its settings, its output and its
//! deadline.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use tokio::runtime::Runtime;

use super::program::Program;
use crate::api::Client;
use crate::api::operations::Globals;
use crate::api::questions::{Answers, Awaiting};
use crate::api::script::{Json, Output};
use crate::config::Env;
use crate::config::choices::Severity;
use crate::error::{Error, Kind, Result};
use crate::store::artifacts::Artifacts;

/// Receives a script's output. It returns `Break` to stop the script, for example when the reader has gone.
pub type Sink = Box<dyn Fn(Output) -> Result<Flow>>;
pub type Flow = std::ops::ControlFlow<()>;

/// Asks the caller a server's questions, and returns the answers.
pub type Ask = Rc<dyn Fn(Awaiting) -> Option<Answers>>;

/// The data that a script's runtime receives before the script starts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub session: String,
    pub namespaces: Vec<String>,
    pub globals: Vec<String>,
    pub name: String,
    pub path: String,
    pub args: Vec<String>,
    pub export: Option<String>,
    pub log_level: Severity,
    pub log_source: bool,
    /// The only variables that the script may read, or `None` if it may read all of them.
    pub env: Option<Env>,
}

pub struct Host {
    pub setup: Setup,
    pub globals: Globals,
    /// The caller's environment, with `MCPX_SESSION` added.
    pub env: Env,
    pub cwd: PathBuf,
    /// The compiled script. It is `None` unless the script is TypeScript.
    pub program: Option<Rc<Program>>,
    pub artifacts: Artifacts,
    pub deadline: Cell<Instant>,
    pub ask: Ask,
    /// Whether the script answers servers' questions itself.
    pub has_handler: Cell<bool>,
    pub runtime: Arc<Runtime>,
    pub client: Client,
    pub sink: Sink,
    pub exit_code: Cell<u8>,
    /// Whether the sink has stopped accepting output.
    pub is_sink_closed: Cell<bool>,
    /// The script's result or error, once it has ended.
    pub ending: OnceCell<Result<Option<Json>>>,
}

impl Host {
    /// Sends output to the sink, and returns whether the sink accepted it. A sink that refuses ends the
    /// script.
    pub fn write(&self, output: Output) -> bool {
        if self.is_sink_closed.get() {
            return false;
        }
        let outcome = (self.sink)(output);
        if matches!(outcome, Ok(Flow::Continue(()))) {
            return true;
        }
        self.end(outcome.map(|_| None));
        self.is_sink_closed.set(true);
        false
    }

    /// Records how the script ended. Only the first call has an effect, and only that call returns true.
    pub fn end(&self, ending: Result<Option<Json>>) -> bool {
        self.ending.set(ending).is_ok()
    }

    /// Whether the script has ended. If the deadline has passed, this ends the script with a timeout error.
    pub fn is_over(&self) -> bool {
        if Instant::now() >= self.deadline.get() {
            self.end(Err(self.timeout_error()));
        }
        self.ending.get().is_some()
    }

    /// Blocks until `work` is done. If the deadline passes first, the script ends with a timeout error.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                done = work => Ok(done),
                () = self.deadline_passed() => {
                    self.end(Err(self.timeout_error()));
                    Err(self.timeout_error())
                }
            }
        })
    }

    /// Waits for the deadline, which may be extended during the wait.
    pub async fn deadline_passed(&self) {
        while Instant::now() < self.deadline.get() {
            tokio::time::sleep_until(self.deadline.get().into()).await;
        }
    }

    fn timeout_error(&self) -> Error {
        Error::new(Kind::Timeout, format!("the script did not finish within {}", self.globals.timeout))
            .hint("allow longer with --timeout")
    }
}

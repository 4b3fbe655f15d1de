//! The state that mcpx keeps for one running script, on any runtime: its settings, its output and its
//! deadline.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::runtime::Runtime;

use super::call_log::CallLog;
use super::plugin::Link;
use super::program::Program;
use super::run_state::RunState;
use crate::api::Client;
use crate::api::operations::Globals;
use crate::api::questions::{Answers, Awaiting};
use crate::api::script::{Ending, Output};
use crate::config::Env;
use crate::config::choices::Severity;
use crate::error::Result;
use crate::store::artifacts::Artifacts;

/// Receives a script's output. It returns `Break` to stop the script, for example when the reader has gone.
pub type Sink = Box<dyn Fn(Output) -> Result<Flow>>;
pub type Flow = std::ops::ControlFlow<()>;

/// Reports the outcome of a script whose engine will not stop, and returns the code that the process then exits with.
/// It runs on another thread.
pub type OnStuck = Box<dyn FnOnce(Result<Ending>) -> u8 + Send>;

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
    pub is_plugin: bool,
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
    pub state: Arc<RunState>,
    pub ask: Ask,
    /// Whether the script answers servers' questions itself.
    pub has_handler: Cell<bool>,
    pub calls: RefCell<CallLog>,
    pub runtime: Arc<Runtime>,
    pub client: Client,
    pub sink: Sink,
    /// Set if the script serves a plugin.
    pub link: Option<Rc<Link>>,
}

impl Host {
    /// Sends output to the sink, and returns whether the sink accepted it. A sink that refuses ends the
    /// script.
    pub fn write(&self, output: Output) -> bool {
        if self.state.is_output_closed() {
            return false;
        }
        let outcome = (self.sink)(output);
        if matches!(outcome, Ok(Flow::Continue(()))) {
            return true;
        }
        self.state.end(outcome.map(|_| None));
        self.state.close_output();
        false
    }

    /// Blocks until `work` is done. If the deadline passes first, the script ends with a timeout error.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                done = work => Ok(done),
                () = self.deadline_passed() => {
                    self.state.end(Err(self.state.timeout_error()));
                    Err(self.state.timeout_error())
                }
            }
        })
    }

    /// Waits for the deadline, which may move either way during the wait.
    pub async fn deadline_passed(&self) {
        while Instant::now() < self.state.deadline() {
            let next_check = self.state.deadline().min(Instant::now() + Duration::from_secs(1));
            tokio::time::sleep_until(next_check.into()).await;
        }
    }
}

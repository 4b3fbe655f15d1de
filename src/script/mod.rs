//! Runs TypeScript on the embedded engine, in the caller's own process.
//!
//! A script reaches tools only through `api`, like any other client. So it can hang, crash or be
//! killed without anyone else noticing.

mod compile;
mod engine;
mod host;

use std::sync::Arc;

use tokio::runtime::Runtime;

use crate::api::Client;
use crate::api::operations::ScriptGlobals;
use crate::config::Span;
use crate::error::Result;

/// Something that a script puts out as it runs.
pub enum Output {
    Stdout(String),
    Stderr(String),
    Emit(Returned),
    Log { level: String, message: String },
}

/// A value from a script, as JSON.
pub struct Returned(pub String);

/// Takes a script's output, and says whether there is any point in going on.
pub type Sink = Box<dyn Fn(Output) -> Result<Flow>>;
pub type Flow = std::ops::ControlFlow<()>;

/// Runs `source` to its end, and gives what it returned, if anything.
pub fn run(
    runtime: &Arc<Runtime>,
    client: &Arc<Client>,
    source: &str,
    timeout: Option<Span>,
    sink: Sink,
) -> Result<Option<Returned>> {
    let script = compile::Script::new(source)?;
    let globals = runtime.block_on(client.ask(&ScriptGlobals {}))?;
    let host = host::Host::new(
        runtime.clone(),
        client.clone(),
        globals.session,
        timeout.unwrap_or(globals.timeout),
        sink,
    );
    engine::run(&script, host, globals.namespaces)
}

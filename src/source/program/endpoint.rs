//! An adapter, with the command line of its program.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Program;
use crate::config::Env;
use crate::config::adapter::Adapter;
use crate::error::Result;
use crate::source::{CommandLine, Context, Endpoint, Expansion, StartFuture, StartOptions};

pub struct ProgramEndpoint {
    command_line: CommandLine,
    adapter: Arc<Adapter>,
}

impl ProgramEndpoint {
    pub fn new(adapter: &Arc<Adapter>, expansion: &mut Expansion) -> Result<Self> {
        let dir = expansion.file_dir.to_owned();
        let command_line = CommandLine::new(&adapter.command, &adapter.args, &adapter.env, dir, expansion)?;
        Ok(Self { command_line, adapter: adapter.clone() })
    }
}

impl Endpoint for ProgramEndpoint {
    fn identity(&self, scope_dir: Option<&Path>) -> serde_json::Result<Value> {
        self.command_line.identity(Some(&self.adapter), scope_dir)
    }

    fn start<'a>(&'a self, options: &'a StartOptions<'a>, context: &'a Context) -> StartFuture<'a> {
        Box::pin(async move {
            let program = Program {
                definition: options.definition.clone(),
                adapter: self.adapter.clone(),
                command_line: self.command_line.for_instance(options, context).await?,
                stopped: CancellationToken::new(),
            };
            Ok(Arc::new(program) as _)
        })
    }

    fn describe(&self, caller_env: &Env) -> Result<String> {
        self.command_line.describe(caller_env)
    }

    fn command_line(&self) -> Option<&CommandLine> {
        Some(&self.command_line)
    }
}

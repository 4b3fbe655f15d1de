//! `call`: calls a tool.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::pipeline::{self, ServerRequest};
use super::{RequestContext, Run};
use crate::api::Caller;
use crate::api::operations::Call;
use crate::error::{Error, Result};
use crate::resolve::Server;
use crate::source::ToolCaller;

const MAX_NESTING: usize = 8;

impl Run for Call {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.tool.clone(), async move |ctx| {
            Ok(pipeline::run(&ctx, ServerRequest::Tool(self.into())).await?.result)
        })
        .await
    }
}

impl RequestContext {
    /// Makes a plugin's calls as this caller, so they have its session, its servers and its limits.
    pub(super) fn tool_caller_for(&self, plugin: &Server) -> ToolCaller {
        let outer = self.clone();
        let name = plugin.name.clone();
        Box::new(move |call| {
            let mut ctx = outer.clone();
            // The caller's tape gets only the caller's own calls.
            ctx.caller =
                Arc::new(Caller { script: Some(name.clone()), tape: None, ..Caller::clone(&outer.caller) });
            ctx.nesting.depth += 1;
            Box::pin(async move {
                if ctx.nesting.depth > MAX_NESTING {
                    return Err(Error::failed(format!(
                        "plugins' calls nest past the limit of {MAX_NESTING} levels"
                    )));
                }
                Ok(pipeline::run(&ctx, ServerRequest::Tool(call.into())).await?.result)
            })
        })
    }
}

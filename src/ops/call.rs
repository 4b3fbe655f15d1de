//! `call`: calls a tool.

use serde_json::value::RawValue;

use super::pipeline::{self, ServerRequest};
use super::{RequestContext, Run};
use crate::api::operations::Call;
use crate::error::Result;

impl Run for Call {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.tool.clone(), async move |ctx| {
            Ok(pipeline::run(&ctx, ServerRequest::Tool(self.into())).await?.result)
        })
        .await
    }
}

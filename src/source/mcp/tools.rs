//! Sends `tools/call`.

use serde_json::json;
use serde_json::value::RawValue;

use super::Mcp;
use super::request::{Params, parse, parse_if_type, to_raw};
use crate::error::{Error, Result};
use crate::source::{Arguments, CallMode, Context};

impl Mcp {
    /// Calls a tool. If the server runs the call as a task, this waits for the task's result, unless
    /// `mode` is `Detached`.
    pub(super) async fn call_tool(
        &self,
        name: String,
        args: Arguments,
        mode: CallMode,
        context: &Context,
    ) -> Result<Box<RawValue>> {
        let mut params = Params::with_arguments(name, args);

        // In revision 2025-11-25 the client asks for a task. A stateless server decides for itself.
        let asks_for_task = mode != CallMode::Plain && !self.server.is_stateless();
        if asks_for_task {
            if !self.server.has_capability("tasks") || mode == (CallMode::Detached { is_declared: false }) {
                return Err(Error::usage("it does not run this tool as a task").hint("leave out --task"));
            }
            params.value["task"] = json!({});
        }

        let result = self.request_for_caller("tools/call", params, context).await?;

        let (result, task) = if asks_for_task {
            let task = parse(&result)["task"].clone();
            (result, Some(task))
        } else if self.server.is_stateless() {
            parse_if_type(result, "task").await
        } else {
            (result, None)
        };
        let Some(task) = task else { return Ok(result) };
        let Some(task_id) = task["taskId"].as_str() else { return Ok(result) };
        if matches!(mode, CallMode::Detached { .. }) {
            return Ok(to_raw(&json!({"task": task})));
        }
        self.wait_for_task(task_id, context).await
    }
}

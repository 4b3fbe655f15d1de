//! Sends `tools/call`.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Mcp;
use super::request::{has_result_type, parse, to_raw};
use crate::error::{Error, Result};
use crate::source::{CallMode, Context};

impl Mcp {
    /// Calls a tool. If the server runs the call as a task, this waits for the task's result, unless
    /// `mode` is `Detached`.
    pub(super) async fn call_tool(
        &self,
        name: String,
        args: Value,
        mode: CallMode,
        context: &Context,
    ) -> Result<Box<RawValue>> {
        // `json!` would copy the arguments, which may be large.
        let mut params = Value::from_iter([("name", name.into()), ("arguments", args)]);

        // In revision 2025-11-25 the client asks for a task. A stateless server decides for itself.
        let asks_for_task = mode != CallMode::Plain && !self.server.is_stateless();
        if asks_for_task {
            if !self.server.has_capability("tasks") || mode == (CallMode::Detached { is_declared: false }) {
                return Err(Error::usage("it does not run this tool as a task").hint("leave out --task"));
            }
            params["task"] = json!({});
        }

        let result = self.request_for_caller("tools/call", params, context).await?;

        let task = if asks_for_task {
            parse(&result)["task"].clone()
        } else if self.server.is_stateless() && has_result_type(&result, "task") {
            parse(&result)
        } else {
            return Ok(result);
        };
        let Some(task_id) = task["taskId"].as_str() else { return Ok(result) };
        if matches!(mode, CallMode::Detached { .. }) {
            return Ok(to_raw(&json!({"task": task})));
        }
        self.wait_for_task(task_id, context).await
    }
}

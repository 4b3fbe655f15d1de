//! The stage that removes the server's secrets from a failed tool's result, which often quotes a rejected key.
//!
//! Errors are redacted by `Lease::call`. Successful results are passed on untouched.

use serde_json::value::to_raw_value;

use super::request::Reply;
use crate::api::ToolResult;

pub fn redact(mut reply: Reply) -> Reply {
    let secrets = &reply.lease.definition().secrets;
    if !secrets.is_empty()
        && ToolResult::is_failure(&reply.result)
        && let Ok(mut value) = serde_json::from_str(reply.result.get())
    {
        secrets.redact_json(&mut value);
        reply.result = to_raw_value(&value).expect("it was parsed from JSON");
    }
    reply
}

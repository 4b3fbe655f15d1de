//! The stage that removes the server's secrets from a failed tool's result, which often quotes a rejected key.
//!
//! Errors are redacted by `Lease::call`. Successful results are passed on untouched.

use serde_json::value::to_raw_value;

use super::request::Reply;
use crate::blocking;
use crate::error::Result;
use crate::json_size;

pub async fn redact(reply: Reply) -> Result<Reply> {
    let secrets = &reply.lease.definition().secrets;
    if !reply.is_failure || secrets.is_empty() {
        return Ok(reply);
    }
    let secrets = secrets.clone();
    let result = reply.result;
    let size = result.get().len();
    let redact = move || -> Result<_> {
        json_size::check("the tool's error", result.get().as_bytes())?;
        let Ok(mut value) = serde_json::from_str(result.get()) else { return Ok(result) };
        secrets.redact_json(&mut value);
        Ok(to_raw_value(&value).expect("it was parsed from JSON"))
    };
    Ok(Reply { result: blocking::run_if_large(size, redact).await?, ..reply })
}

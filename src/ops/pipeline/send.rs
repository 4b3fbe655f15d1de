//! The stage that sends a request to the leased instance.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::job::Job;
use super::lease;
use super::request::{Outgoing, Reply};
use crate::error::{Error, Kind, Result};
use crate::pool::Lease;
use crate::source::Request;

pub async fn send(job: &Job<'_>, lease: Arc<Lease>, outgoing: Outgoing) -> Result<Reply> {
    let tool = outgoing.tool_call().map(|(name, _)| name.to_owned());
    let Outgoing::Request(request) = outgoing else {
        job.context
            .with_deadline(Box::pin(lease.refresh_catalog()))
            .await
            .map_err(|error| lease.definition().redact_error(error))??;
        return Ok(Reply { result: RawValue::NULL.to_owned(), lease });
    };
    let may_get_stuck = lease.definition().endpoint.may_get_stuck();
    send_request(job, lease, request).await.map_err(|error| match tool {
        Some(tool) if error.kind == Kind::Timeout => error.or_hint(timeout_hint(job, &tool, may_get_stuck)),
        _ => error,
    })
}

/// A server that has forgotten the session refuses the request without running it. The request is then
/// sent once more, in a new session. If the caller had state in the old one, the new lease fails and says so.
async fn send_request(job: &Job<'_>, lease: Arc<Lease>, request: Request) -> Result<Reply> {
    let belongs_to_the_session = matches!(request, Request::Task { .. } | Request::Watch { .. });
    let may_resend = lease.definition().endpoint.has_expiring_sessions() && !belongs_to_the_session;
    let copy = may_resend.then(|| request.clone());
    let request = match (lease.call(request, &job.context).await, copy) {
        (Err(error), Some(copy)) if error.kind == Kind::Stopping => copy,
        (outcome, _) => return Ok(Reply { result: outcome?, lease }),
    };
    lease.wait_for_end().await;
    let lease = Box::pin(lease::acquire(job)).await?;
    match lease.call(request, &job.context).await {
        // With this kind, the client would send it yet again.
        Err(error) if error.kind == Kind::Stopping => Err(Error { kind: Kind::Failed, ..error }),
        outcome => Ok(Reply { result: outcome?, lease }),
    }
}

fn timeout_hint(job: &Job, tool: &str, may_get_stuck: bool) -> String {
    let mut hint =
        format!("{tool} was told to stop, and may have run; allow longer with --timeout or mcpx.callTimeout");
    if may_get_stuck {
        hint += &format!("; if the server is stuck, run `mcpx restart {}`", job.server.namespace);
    }
    hint
}

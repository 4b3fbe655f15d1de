//! The stage that sends a request to the leased instance.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::job::PipelineJob;
use super::lease;
use super::request::{Outgoing, Reply};
use crate::error::{Error, Kind, Result};
use crate::pool::{Lease, RelistReason};
use crate::source::Request;

/// How long a source gets, after a timeout or a cancellation, to tell its server and return.
const GRACE: Duration = Duration::from_secs(3);

pub async fn send(job: &PipelineJob<'_>, lease: Arc<Lease>, outgoing: Outgoing) -> Result<Reply> {
    let tool = outgoing.tool_call().map(|(name, _)| name.to_owned());
    let Outgoing::Send(request) = outgoing else {
        job.source_context
            .with_deadline(lease.refresh_catalog(RelistReason::Asked))
            .await
            .map_err(|error| lease.definition().redact_error(error))??;
        return Ok(Reply::new(RawValue::NULL.to_owned(), lease).await);
    };
    let restart_may_help = lease.definition().endpoint.restart_may_help();
    let waited = lease.waited_for_turn;
    send_request(job, lease, request).await.map_err(|error| match tool {
        Some(tool) if error.kind == Kind::Timeout => {
            error.or_hint(timeout_hint(job, &tool, waited, restart_may_help))
        }
        _ => error,
    })
}

/// A server that has forgotten the session refuses the request without running it. The request is then
/// sent once more, in a new session. If the caller had state in the old one, the new lease fails and says so.
async fn send_request(job: &PipelineJob<'_>, lease: Arc<Lease>, request: Request) -> Result<Reply> {
    let belongs_to_the_session = matches!(request, Request::Task { .. } | Request::Watch { .. });
    let may_resend = lease.definition().endpoint.has_expiring_sessions() && !belongs_to_the_session;
    let copy = may_resend.then(|| request.clone());
    let request = match (call_source(job, &lease, request).await, copy) {
        (Err(error), Some(copy)) if error.kind == Kind::Stopping => copy,
        (outcome, _) => return Ok(Reply::new(outcome?, lease).await),
    };
    lease.wait_for_end().await;
    let lease = Box::pin(lease::acquire(job)).await?;
    match call_source(job, &lease, request).await {
        // The client retries after `Kind::Stopping`, so a second refusal is reported as `Kind::Failed`.
        Err(error) if error.kind == Kind::Stopping => Err(Error { kind: Kind::Failed, ..error }),
        outcome => Ok(Reply::new(outcome?, lease).await),
    }
}

/// A source should keep the deadline itself, so that it can cancel the request at its server. One that
/// does not is abandoned soon after.
async fn call_source(job: &PipelineJob<'_>, lease: &Lease, request: Request) -> Result<Box<RawValue>> {
    let overdue = async {
        let Err(error) = job.source_context.with_deadline(pending::<Infallible>()).await;
        tokio::time::sleep(GRACE).await;
        lease.definition().redact_error(error)
    };
    tokio::select! {
        biased;
        outcome = lease.call(request, &job.source_context) => outcome,
        error = overdue => Err(error),
    }
}

fn timeout_hint(job: &PipelineJob, tool: &str, waited_for_turn: Duration, restart_may_help: bool) -> String {
    let mut hint =
        format!("{tool} was told to stop, and may have run; allow longer with --timeout or mcpx.callTimeout");
    if !waited_for_turn.is_zero() {
        hint += &format!("; {} ms of the time went on waiting for its turn", waited_for_turn.as_millis());
    } else if restart_may_help {
        hint += &format!("; if the server is stuck, run `mcpx restart {}`", job.server.namespace);
    }
    hint
}

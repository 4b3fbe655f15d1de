//! One request to a server, and the rounds in which a stateless one asks for more.

use rmcp::model::{ClientRequest, CustomRequest, ErrorCode, RequestId, ServerResult};
use rmcp::service::{PeerRequestOptions, RequestHandle, RoleClient, ServiceError};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::flights::Flight;
use super::handler::Watcher;
use super::seam::{Outcome, Seam};
use super::shortcut::Shortcut;
use super::{Mcp, http_client, seam};
use crate::error::{Error, Result};
use crate::source::{Audience, Context};

/// How often a stateless server may ask for more before it answers.
const MAX_ROUNDS: usize = 32;
pub const TASKS: &str = "io.modelcontextprotocol/tasks";

/// Why a request has no result.
pub enum Fault {
    /// The server has no such method.
    Unsupported(Error),
    Other(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (Fault::Unsupported(error) | Fault::Other(error)) = fault;
        error
    }
}

/// A request that has gone out.
enum Sent<'a> {
    Directly(&'a Shortcut, i64, Outcome),
    InSession(Box<RequestHandle<RoleClient>>),
}

impl Sent<'_> {
    fn id(&self) -> RequestId {
        match self {
            Self::Directly(_, id, _) => RequestId::Number(*id),
            Self::InSession(handle) => handle.id.clone(),
        }
    }

    fn progress_token(&self) -> Value {
        match self {
            Self::Directly(_, id, _) => json!(id),
            Self::InSession(handle) => json!(handle.progress_token),
        }
    }

    async fn outcome(&mut self, seam: &Seam) -> Result<ServerResult, ServiceError> {
        let outcome = match self {
            Self::Directly(.., outcome) => seam.closed.run_until_cancelled(outcome).await,
            Self::InSession(handle) => Some((&mut handle.rx).await),
        };
        outcome.and_then(Result::ok).unwrap_or(Err(ServiceError::TransportClosed))
    }

    fn cancel(self, reason: &str) {
        match self {
            Self::Directly(shortcut, id, _) => shortcut.cancel(id, reason),
            Self::InSession(handle) => drop(tokio::spawn(handle.cancel(Some(reason.to_owned())))),
        }
    }
}

/// Takes a request off the books however it ends.
struct Landing<'a> {
    mcp: &'a Mcp,
    id: i64,
    was_answered: bool,
}

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        self.mcp.handler.flights().remove(self.id, self.was_answered);
        self.mcp.handler.watchers().retain(|watcher| watcher.id != self.id);
    }
}

/// The result's `resultType`, if it is one of these. Most results are told by a scan, with no parsing.
pub fn is_of_type(result: &RawValue, kind: &str) -> bool {
    #[derive(Deserialize)]
    struct Head<'a> {
        #[serde(rename = "resultType")]
        result_type: &'a str,
    }
    result.get().contains(&format!("\"{kind}\""))
        && serde_json::from_str::<Head>(result.get()).is_ok_and(|head| head.result_type == kind)
}

impl Mcp {
    /// Makes a request for a caller, and in the stateless era answers what the server asks on the way.
    pub(super) async fn request_for_caller(
        &self,
        method: &str,
        mut params: Value,
        context: &Context,
    ) -> Result<Box<RawValue>> {
        let audience = context.audience.as_deref();
        let mut meta = audience.map(|audience| audience.meta.clone()).unwrap_or_default();
        if !self.greeting.is_stateless() {
            if !meta.is_empty() {
                params["_meta"] = meta.into();
            }
            return Ok(self.request(method, params, context).await?);
        }
        let levels =
            [self.handler.definition.policy.log_level, audience.and_then(|audience| audience.log_level)];
        meta.extend(
            levels
                .into_iter()
                .flatten()
                .min()
                .map(|level| ("io.modelcontextprotocol/logLevel".into(), json!(level))),
        );
        let mut capabilities = self.handler.with_roots(audience.map_or(json!({}), Audience::capabilities));
        capabilities["extensions"][TASKS] = json!({});
        meta.insert("io.modelcontextprotocol/clientCapabilities".into(), capabilities);
        params["_meta"] = meta.into();
        let mut round = params.clone();
        for _ in 0..MAX_ROUNDS {
            let result = self.request(method, round, context).await?;
            if !is_of_type(&result, "input_required") {
                return Ok(result);
            }
            let asked: Value = serde_json::from_str(result.get()).unwrap_or_default();
            round = params.clone();
            if let Some(questions) = asked["inputRequests"].as_object().cloned() {
                round["inputResponses"] = self.handler.ask(questions, context).await?.into();
            }
            if let Some(state) = asked.get("requestState") {
                round["requestState"] = state.clone();
            }
        }
        Err(Error::failed(format!("it asked for more input {MAX_ROUNDS} times, and never answered")))
    }

    pub(super) async fn request(
        &self,
        method: &str,
        params: Value,
        context: &Context,
    ) -> Result<Box<RawValue>, Fault> {
        self.exchange(method, params, context).await.map(|(raw, _)| raw)
    }

    /// The result, and the stand-in that rmcp was given for it.
    pub(super) async fn exchange(
        &self,
        method: &str,
        params: Value,
        context: &Context,
    ) -> Result<(Box<RawValue>, ServerResult), Fault> {
        let task = params["taskId"].as_str().map(str::to_owned);
        let watched = params["notifications"]["resourceSubscriptions"][0].as_str().map(str::to_owned);
        let mut sent = match &self.shortcut {
            Some(shortcut) => {
                context.bound(std::future::ready(())).await.map_err(Fault::Other)?;
                let (id, outcome) = shortcut.request(&self.seam, method, params);
                Sent::Directly(shortcut, id, outcome)
            }
            None => Sent::InSession(Box::pin(self.send_in_session(method, params, context)).await?),
        };
        let slot = self.seam.claim(&sent.id());
        let mut landing = Landing { mcp: self, id: slot.id, was_answered: false };
        match watched {
            Some(uri) => self.handler.watchers().push(Watcher { uri, context: context.clone(), id: slot.id }),
            None if context.audience.is_some() => {
                let flight = Flight {
                    context: context.clone(),
                    progress_token: sent.progress_token(),
                    task,
                    questions: 0,
                    began: std::time::Instant::now(),
                };
                self.handler.flights().add(slot.id, flight);
                self.handler.took_off.notify_waiters();
            }
            None => {}
        }
        let outcome = context.bound(sent.outcome(&self.seam)).await;
        landing.was_answered = outcome.is_ok();
        match outcome {
            Ok(Ok(typed)) => Ok((
                slot.take().ok_or_else(|| Fault::Other(Error::failed("its reply has no result")))?,
                typed,
            )),
            Ok(Err(error)) => Err(Box::pin(self.fault(error)).await),
            Err(error) => {
                sent.cancel(&error.message);
                Err(Fault::Other(error))
            }
        }
    }

    async fn send_in_session(
        &self,
        method: &str,
        mut params: Value,
        context: &Context,
    ) -> Result<Box<RequestHandle<RoleClient>>, Fault> {
        let mut options = PeerRequestOptions::no_options();
        options.meta =
            params.as_object_mut().and_then(|params| serde_json::from_value(params.remove("_meta")?).ok());
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        match context
            .bound(self.peer.send_cancellable_request(request, options))
            .await
            .map_err(Fault::Other)?
        {
            Ok(handle) => Ok(handle.into()),
            Err(error) => Err(self.fault(error).await),
        }
    }

    async fn fault(&self, error: ServiceError) -> Fault {
        Fault::Other(match (error, &self.child) {
            (ServiceError::McpError(error), _) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                return Fault::Unsupported(seam::rejection(error));
            }
            (ServiceError::McpError(error), _) => seam::rejection(error),
            (ServiceError::TransportSend(error), _) => http_client::describe(&*error.error),
            (_, Some(child)) => child
                .exit_error("during the call")
                .await
                .or_hint("the call may have run; the next one starts the server again"),
            (ServiceError::TransportClosed, _) => Error::failed("the connection closed before it answered"),
            (error, _) => Error::failed(error.to_string()),
        })
    }
}

//! One request to a server, and the rounds in which a stateless one asks for more.

use rmcp::model::{ClientRequest, CustomRequest, ErrorCode, ServerResult};
use rmcp::service::{PeerRequestOptions, ServiceError};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::flights::Flight;
use super::handler::Watcher;
use super::{Mcp, http_client, seam};
use crate::error::{Error, Result};
use crate::source::Context;

/// How often a stateless server may ask for more before it answers.
const MOST_ROUNDS: usize = 32;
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
    pub(super) async fn converse(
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
        let mut capabilities =
            self.handler.with_roots(audience.map_or(json!({}), |audience| audience.capabilities.clone()));
        capabilities["extensions"][TASKS] = json!({});
        meta.insert("io.modelcontextprotocol/clientCapabilities".into(), capabilities);
        params["_meta"] = meta.into();
        let mut round = params.clone();
        for _ in 0..MOST_ROUNDS {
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
        Err(Error::failed(format!("it asked for more input {MOST_ROUNDS} times, and never answered")))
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
        mut params: Value,
        context: &Context,
    ) -> Result<(Box<RawValue>, ServerResult), Fault> {
        let task = params["taskId"].as_str().map(str::to_owned);
        let watched = params["notifications"]["resourceSubscriptions"][0].as_str().map(str::to_owned);
        let mut options = PeerRequestOptions::no_options();
        options.meta =
            params.as_object_mut().and_then(|params| serde_json::from_value(params.remove("_meta")?).ok());
        let sending = self.peer.send_cancellable_request(
            ClientRequest::CustomRequest(CustomRequest::new(method, Some(params))),
            options,
        );
        let mut handle = match context.bound(sending).await.map_err(Fault::Other)? {
            Ok(handle) => handle,
            Err(error) => return Err(self.fault(error).await),
        };
        let slot = self.seam.claim(&handle.id);
        let mut landing = Landing { mcp: self, id: slot.id, was_answered: false };
        match watched {
            Some(uri) => self.handler.watchers().push(Watcher { uri, context: context.clone(), id: slot.id }),
            None if context.audience.is_some() => {
                let flight = Flight {
                    context: context.clone(),
                    progress_token: json!(handle.progress_token),
                    task,
                    questions: 0,
                    began: std::time::Instant::now(),
                };
                self.handler.flights().add(slot.id, flight);
                self.handler.took_off.notify_waiters();
            }
            None => {}
        }
        let outcome = context.bound(&mut handle.rx).await;
        landing.was_answered = outcome.is_ok();
        match outcome {
            Ok(Ok(Ok(typed))) => Ok((
                slot.take().ok_or_else(|| Fault::Other(Error::failed("its reply has no result")))?,
                typed,
            )),
            Ok(Ok(Err(error))) => Err(self.fault(error).await),
            Ok(Err(_)) => Err(self.fault(ServiceError::TransportClosed).await),
            Err(error) => {
                tokio::spawn(handle.cancel(Some(error.message.clone())));
                Err(Fault::Other(error))
            }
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
                .obituary("during the call")
                .await
                .or_hint("the call may have run; the next one starts the server again"),
            (ServiceError::TransportClosed, _) => Error::failed("the connection closed before it answered"),
            (error, _) => Error::failed(error.to_string()),
        })
    }
}

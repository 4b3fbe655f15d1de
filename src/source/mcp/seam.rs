//! Where bytes from a server become messages for rmcp, on every transport.
//!
//! A result is set aside here as raw JSON, and rmcp is given a stand-in that only says that the
//! request is done. So unknown fields survive, and a large result is scanned but never built.

use std::collections::HashMap;
use std::sync::Mutex;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, CustomResult, ErrorCode, ErrorData, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::service::ServiceError;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::framing::{self, IdScanner};
use super::handler::{Handler, QUESTION};
use crate::api;
use crate::api::repair_json;
use crate::display::clip;
use crate::error::Error;
use crate::lock::lock;

/// Marks the errors that are made here, in place of a reply that cannot be used.
const UNREADABLE: ErrorCode = ErrorCode(-31_999);
const TOO_LARGE: ErrorCode = ErrorCode(-31_998);
/// With this, a server of 2025-11-25 has the user visit a URL before the request is made again.
const URL_REQUIRED: ErrorCode = ErrorCode(-32_042);

pub struct Seam {
    handler: Handler,
    awaited: Mutex<HashMap<i64, Awaited>>,
    /// Nothing more will come through.
    pub closed: CancellationToken,
}

struct Awaited {
    method: String,
    result: Option<Box<RawValue>>,
    /// Who waits, if it is not rmcp.
    waiter: Option<oneshot::Sender<Result<ServerResult, ServiceError>>>,
}

/// Says that a request is done.
pub type Outcome = oneshot::Receiver<Result<ServerResult, ServiceError>>;

/// The place of one request's result. Once it is dropped, a late result is not kept.
pub struct Slot<'a> {
    seam: &'a Seam,
    pub id: i64,
}

impl Slot<'_> {
    pub fn take(&self) -> Option<Box<RawValue>> {
        self.seam.awaited().get_mut(&self.id)?.result.take()
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.seam.awaited().remove(&self.id);
    }
}

/// What was in a line, an event or a body.
#[derive(Default)]
pub struct Decoded {
    pub messages: Vec<ServerJsonRpcMessage>,
    /// Text around the messages, such as a banner.
    pub noise: Vec<String>,
}

impl Seam {
    pub fn new(handler: &Handler) -> Self {
        Self { handler: handler.clone(), awaited: Mutex::default(), closed: CancellationToken::new() }
    }

    fn awaited(&self) -> std::sync::MutexGuard<'_, HashMap<i64, Awaited>> {
        lock(&self.awaited)
    }

    /// For a request that rmcp does not know of.
    pub fn expect(&self, id: i64, method: &str) -> Outcome {
        let (waiter, outcome) = oneshot::channel();
        self.awaited().insert(id, Awaited { method: method.into(), result: None, waiter: Some(waiter) });
        outcome
    }

    /// Hands over the reply to such a request, and gives any other message back.
    pub fn deliver(&self, message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let waiter = |id: Option<&RequestId>| self.awaited().get_mut(&number(id?))?.waiter.take();
        let _ = match message {
            JsonRpcMessage::Response(reply) if let Some(waiter) = waiter(Some(&reply.id)) => {
                waiter.send(Ok(reply.result))
            }
            JsonRpcMessage::Error(reply) if let Some(waiter) = waiter(reply.id.as_ref()) => {
                waiter.send(Err(ServiceError::McpError(reply.error)))
            }
            message => return Some(message),
        };
        None
    }

    pub fn claim(&self, id: &RequestId) -> Slot<'_> {
        Slot { seam: self, id: number(id) }
    }

    /// To be told of each message before it goes out.
    pub fn sending(&self, message: &ClientJsonRpcMessage) {
        match message {
            JsonRpcMessage::Request(request) => {
                self.awaited().insert(
                    number(&request.id),
                    Awaited { method: request.request.method().into(), result: None, waiter: None },
                );
            }
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    cancelled.params.request_id.iter().for_each(|id| drop(self.claim(id)));
                }
            }
            _ => {}
        }
    }

    /// `origin` is the request on whose own stream the bytes came.
    pub fn decode(&self, bytes: Vec<u8>, origin: Option<i64>) -> Decoded {
        let text = repair_json(bytes);
        let (frames, noise) = framing::split(&text);
        let mut messages: Vec<_> =
            frames.into_iter().filter_map(|frame| self.message(frame, origin)).collect();
        for piece in noise.iter().filter(|piece| piece.contains("\"jsonrpc\"")) {
            // Such as a result with NaN in it. Its caller would otherwise wait for nothing.
            let broken =
                IdScanner::default().feed(piece.as_bytes()).filter(|id| self.awaited().contains_key(id));
            messages.extend(broken.map(|id| failure(id, UNREADABLE, "its reply is not valid JSON")));
        }
        Decoded {
            messages,
            noise: noise.into_iter().map(|piece| piece.chars().take(8192).collect()).collect(),
        }
    }

    fn message(&self, frame: framing::Frame, origin: Option<i64>) -> Option<ServerJsonRpcMessage> {
        if frame.method.is_some() {
            let mut whole: Value = serde_json::from_str(frame.text).ok()?;
            whole["jsonrpc"] = "2.0".into();
            match (whole["method"].as_str()?, frame.id) {
                ("notifications/cancelled", _)
                    if let Some(reply) = self.end_of_listening(&whole["params"]) =>
                {
                    return Some(reply);
                }
                ("ping" | "notifications/cancelled", _) => {}
                (method, None) => {
                    self.handler.notified(method, &whole["params"], origin);
                    return None;
                }
                (method, Some(_)) => {
                    whole["params"] = json!({"method": method, "params": whole["params"], "origin": origin});
                    whole["method"] = QUESTION.into();
                }
            }
            return serde_json::from_str(&whole.to_string()).ok();
        }
        let id = frame.id.and_then(|id| id.get().trim_matches('"').parse().ok());
        if let Some(error) = frame.error {
            return Some(ServerJsonRpcMessage::error(
                lenient_error(&serde_json::from_str(error.get()).unwrap_or_default()),
                id.map(RequestId::Number),
            ));
        }
        let id = id?;
        let mut awaited = self.awaited();
        let awaited = awaited.get_mut(&id)?;
        let result = frame.result.unwrap_or(RawValue::NULL);
        let stand_in = stand_in(&awaited.method, result);
        awaited.result = Some(on_one_line(result));
        Some(ServerJsonRpcMessage::response(stand_in, RequestId::Number(id)))
    }

    /// A server may end a `subscriptions/listen` by cancelling it, which is as good as a reply.
    fn end_of_listening(&self, cancelled: &Value) -> Option<ServerJsonRpcMessage> {
        let id = cancelled["requestId"].as_i64()?;
        let mut awaited = self.awaited();
        let awaited = awaited.get_mut(&id).filter(|awaited| awaited.method == "subscriptions/listen")?;
        awaited.result = Some(RawValue::NULL.to_owned());
        Some(ServerJsonRpcMessage::response(stand_in(&awaited.method, RawValue::NULL), RequestId::Number(id)))
    }
}

fn number(id: &RequestId) -> i64 {
    if let RequestId::Number(number) = id { *number } else { -1 }
}

/// Replies on the daemon's socket are lines. In valid JSON, a line break is only ever white space.
fn on_one_line(raw: &RawValue) -> Box<RawValue> {
    match memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()) {
        None => raw.to_owned(),
        Some(_) => RawValue::from_string(raw.get().split(['\n', '\r']).map(str::trim_start).collect())
            .expect("still the same JSON"),
    }
}

/// The little of a result that rmcp's HTTP transport acts on: the negotiated version, and the
/// tools whose arguments are mirrored in headers.
fn stand_in(method: &str, result: &RawValue) -> ServerResult {
    let parsed = || serde_json::from_str::<Value>(result.get()).unwrap_or_default();
    let typed = match method {
        "initialize" => {
            let version = parsed()["protocolVersion"].clone();
            let nobody = json!({"name": "", "version": ""});
            let essentials = json!({"protocolVersion": version, "capabilities": {}, "serverInfo": nobody});
            serde_json::from_value(essentials).map(ServerResult::InitializeResult).ok()
        }
        "tools/list" if result.get().contains("x-mcp-header") => {
            let listed = parsed();
            let essentials = |tool: &Value| json!({"name": tool["name"], "inputSchema": tool["inputSchema"]});
            let tools = listed["tools"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|tool| serde_json::from_value(essentials(tool)).ok());
            Some(ServerResult::ListToolsResult(rmcp::model::ListToolsResult::with_all_items(tools.collect())))
        }
        _ => None,
    };
    typed.unwrap_or_else(|| ServerResult::CustomResult(CustomResult(json!({}))))
}

pub fn lenient_error(error: &Value) -> ErrorData {
    let code = error["code"]
        .as_i64()
        .and_then(|code| i32::try_from(code).ok())
        .map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
    let message =
        error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
    ErrorData::new(code, message, error.get("data").cloned())
}

fn failure(id: i64, code: ErrorCode, message: &'static str) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(ErrorData::new(code, message, None), Some(RequestId::Number(id)))
}

/// Fails one request, whose reply is over the limit.
pub fn too_large(id: i64) -> ServerJsonRpcMessage {
    failure(id, TOO_LARGE, "")
}

/// Fails one request, whose reply is not a message.
pub fn unreadable(id: i64) -> ServerJsonRpcMessage {
    failure(id, UNREADABLE, "its reply is not JSON-RPC")
}

pub fn rejection(error: ErrorData) -> Error {
    let own = json!(error);
    let detail = error
        .data
        .filter(|data| !data.is_null() && *data != "")
        .map(|data| format!(": {data}"))
        .unwrap_or_default();
    match error.code {
        TOO_LARGE => api::too_large("its reply"),
        UNREADABLE => Error::failed(error.message),
        URL_REQUIRED if let Some(visits) = own["data"]["elicitations"].as_array() => {
            let urls: Vec<_> = visits.iter().filter_map(|visit| visit["url"].as_str()).collect();
            let hint = clip(&format!("open {}, then try again", urls.join(" and ")), 16_384);
            Error::failed(clip(&error.message, 16_384)).hint(hint).with("rpc", own)
        }
        ErrorCode(code) => {
            Error::failed(clip(&format!("{} (error {code}){detail}", error.message), 16_384)).with("rpc", own)
        }
    }
}

//! Turns the bytes that a server sends into messages for rmcp. Every transport uses it.
//!
//! rmcp's types drop the members that they do not know. So the decoder keeps each result as raw
//! JSON, and gives rmcp a small placeholder that only completes the request. The sender of the
//! request then takes the raw result from its `ResultSlot`. This also means that a large result
//! is scanned, but never built as a tree of values.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, CustomResult, JsonRpcMessage, ListToolsResult, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::errors;
use super::framing::{self, Frame, IdScanner};
use super::handler::{Handler, WRAPPED_REQUEST, WrappedRequest};
use super::request::parse;
use crate::api::repair_json;
use crate::blocking;
use crate::json_size;
use crate::lock::lock;

/// Each piece of text that is not a message is cut to this many characters.
const MAX_NOISE_LENGTH: usize = 8192;

pub struct Decoder {
    handler: Handler,
    /// The requests that have been sent, by id.
    pending: Mutex<HashMap<i64, PendingRequest>>,
    /// Cancelled when the connection has closed, and no more messages will arrive.
    pub closed: CancellationToken,
    /// Wakes its waiters at each response, even one that nobody waits for any more.
    pub responded: Notify,
}

struct PendingRequest {
    method: String,
    is_answered: bool,
    result: Option<Box<RawValue>>,
}

/// Gives access to the raw result of one request. A result that arrives after the slot has been
/// dropped is discarded.
pub struct ResultSlot<'a> {
    decoder: &'a Decoder,
    pub id: i64,
}

impl ResultSlot<'_> {
    pub fn take(&self) -> Option<Box<RawValue>> {
        self.decoder.pending().get_mut(&self.id)?.result.take()
    }
}

impl Drop for ResultSlot<'_> {
    fn drop(&mut self) {
        self.decoder.pending().remove(&self.id);
    }
}

/// The content of one line on stdio, one server-sent event or one HTTP body.
pub struct Decoded {
    pub messages: Vec<ServerJsonRpcMessage>,
    /// The text around the messages, such as a start-up banner.
    pub noise: Vec<String>,
}

impl Decoder {
    pub fn new(handler: &Handler) -> Self {
        Self {
            handler: handler.clone(),
            pending: Mutex::default(),
            closed: CancellationToken::new(),
            responded: Notify::new(),
        }
    }

    fn pending(&self) -> MutexGuard<'_, HashMap<i64, PendingRequest>> {
        lock(&self.pending)
    }

    pub fn result_slot(&self, id: &RequestId) -> ResultSlot<'_> {
        ResultSlot { decoder: self, id: numeric_id(id) }
    }

    /// A transport calls this before it sends a message, so the decoder knows which results to keep.
    pub fn before_send(&self, message: &ClientJsonRpcMessage) {
        self.handler.wire.sending(message);
        if let JsonRpcMessage::Request(request) = message {
            let method = request.request.method().into();
            self.pending()
                .insert(numeric_id(&request.id), PendingRequest { method, is_answered: false, result: None });
        } else if let Some(id) = cancelled_request(message) {
            self.pending().remove(&id);
        }
    }

    /// Decodes `bytes`. Over HTTP, `origin` is the id of the request whose response carried them.
    pub async fn decode(self: &Arc<Self>, bytes: Vec<u8>, origin: Option<i64>) -> Decoded {
        let decoder = self.clone();
        blocking::run_if_large(bytes.len(), move || decoder.decode_in_place(bytes, origin)).await
    }

    fn decode_in_place(&self, bytes: Vec<u8>, origin: Option<i64>) -> Decoded {
        let text = repair_json(bytes);
        let (frames, noise) = framing::split(&text);
        let mut messages = Vec::new();
        for frame in frames {
            self.handler.wire.received(&frame, origin, &self.handler.in_flight);
            let message = if frame.method.is_some() {
                self.decode_request_or_notification(&frame, origin)
            } else {
                self.decode_response(&frame)
            };
            messages.extend(message);
        }
        let mut other_text = Vec::new();
        for piece in noise {
            let reply_id = IdScanner::default().feed(piece.as_bytes());
            let is_broken_message = piece.contains("\"jsonrpc\"");
            // A reply may be invalid JSON, for example because it contains NaN. Fail its request now, or
            // the caller would wait until the timeout.
            if is_broken_message && let Some(id) = reply_id.filter(|id| self.take_first_answer(*id).is_some())
            {
                messages.push(errors::reply_not_json(id));
            }
            // The other text is logged, and a message may hold anything that a caller has asked for.
            if is_broken_message || reply_id.is_some() {
                other_text.push(format!("a message of {} bytes that is not valid JSON", piece.len()));
            } else {
                other_text.push(piece.chars().take(MAX_NOISE_LENGTH).collect());
            }
        }
        for text in &other_text {
            self.handler.wire.received_noise(text, origin, &self.handler.in_flight);
        }
        Decoded { messages, noise: other_text }
    }

    fn decode_response(&self, frame: &Frame) -> Option<ServerJsonRpcMessage> {
        self.responded.notify_waiters();
        let id = frame.id.and_then(framing::parse_id);
        if let Some(error) = frame.error {
            if let Some(id) = id {
                self.take_first_answer(id);
            }
            return Some(ServerJsonRpcMessage::error(
                errors::parse_bounded(error),
                id.map(RequestId::Number),
            ));
        }
        self.keep_result(id?, frame.result.unwrap_or(RawValue::NULL))
    }

    /// Marks a request as answered, and returns its method. Returns `None` if it is not pending, or already has
    /// an answer: when a server answers twice, the first answer counts.
    fn take_first_answer(&self, id: i64) -> Option<String> {
        let mut pending = self.pending();
        let request = pending.get_mut(&id).filter(|request| !request.is_answered)?;
        request.is_answered = true;
        Some(request.method.clone())
    }

    /// Keeps the result of a pending request, and returns the placeholder response for rmcp.
    fn keep_result(&self, id: i64, result: &RawValue) -> Option<ServerJsonRpcMessage> {
        let placeholder = placeholder(&self.take_first_answer(id)?, result);
        let result = without_line_breaks(result);
        self.pending().get_mut(&id)?.result = Some(result);
        Some(ServerJsonRpcMessage::response(placeholder, RequestId::Number(id)))
    }

    /// Returns `None` for a message that rmcp does not need to see.
    fn decode_request_or_notification(
        &self,
        frame: &Frame,
        origin: Option<i64>,
    ) -> Option<ServerJsonRpcMessage> {
        let mut message: Value = json_size::parse(frame.text)?;
        message["jsonrpc"] = "2.0".into();
        let params = &message["params"];
        match message["method"].as_str()? {
            // A server may end a `subscriptions/listen` by cancelling it. That counts as its response.
            "notifications/cancelled" if let Some(id) = self.cancelled_subscription(params) => {
                return self.keep_result(id, RawValue::NULL);
            }
            // rmcp handles these itself.
            "ping" | "notifications/cancelled" => {}
            method if frame.id.is_none() => {
                self.handler.on_notification(method, params, origin);
                return None;
            }
            method => {
                let wrapped = WrappedRequest { method: method.to_owned(), params: params.clone(), origin };
                message["params"] = json!(wrapped);
                message["method"] = WRAPPED_REQUEST.into();
            }
        }
        serde_json::from_str(&message.to_string()).ok()
    }

    /// The id of the `subscriptions/listen` request that a cancellation names, if it names one.
    fn cancelled_subscription(&self, params: &Value) -> Option<i64> {
        let id = params["requestId"].as_i64()?;
        let is_subscription = self.pending().get(&id)?.method == "subscriptions/listen";
        is_subscription.then_some(id)
    }
}

/// The id of the request that a message cancels, if it is a cancellation.
pub fn cancelled_request(message: &ClientJsonRpcMessage) -> Option<i64> {
    let JsonRpcMessage::Notification(message) = message else { return None };
    let ClientNotification::CancelledNotification(cancelled) = &message.notification else { return None };
    cancelled.params.request_id.as_ref().map(numeric_id)
}

/// mcpx sends only numeric ids. Any other id becomes -1, which matches no request.
pub fn numeric_id(id: &RequestId) -> i64 {
    if let RequestId::Number(number) = id { *number } else { -1 }
}

/// The daemon sends each reply to its client as one line. In valid JSON a line break is always
/// white space, so it is safe to remove.
fn without_line_breaks(raw: &RawValue) -> Box<RawValue> {
    if memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()).is_none() {
        return raw.to_owned();
    }
    let joined = raw.get().split(['\n', '\r']).map(str::trim_start).collect();
    RawValue::from_string(joined).expect("only white space was removed")
}

/// What rmcp gets instead of a result. It is empty, except for two things that rmcp's HTTP transport
/// needs: the negotiated version, and the tools whose arguments must be copied into headers.
fn placeholder(method: &str, result: &RawValue) -> ServerResult {
    let typed = match method {
        "initialize" => initialize_placeholder(&parse(result)),
        "tools/list" if result.get().contains("x-mcp-header") => Some(tools_placeholder(&parse(result))),
        _ => None,
    };
    typed.unwrap_or_else(|| ServerResult::CustomResult(CustomResult(json!({}))))
}

fn initialize_placeholder(result: &Value) -> Option<ServerResult> {
    let minimal = json!({
        "protocolVersion": result["protocolVersion"],
        "capabilities": {},
        "serverInfo": {"name": "", "version": ""},
    });
    serde_json::from_value(minimal).map(ServerResult::InitializeResult).ok()
}

fn tools_placeholder(result: &Value) -> ServerResult {
    let mut tools = Vec::new();
    for tool in result["tools"].as_array().into_iter().flatten() {
        let minimal = json!({"name": tool["name"], "inputSchema": tool["inputSchema"]});
        if let Ok(tool) = serde_json::from_value(minimal) {
            tools.push(tool);
        }
    }
    ServerResult::ListToolsResult(ListToolsResult::with_all_items(tools))
}

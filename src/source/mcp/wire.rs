//! Works out whose trace each message to or from a server belongs in. No caller sees another's messages.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage};
use serde_json::{Value, json};

use super::decoder::{cancelled_request, numeric_id};
use super::encoder::Encoded;
use super::framing::{self, Frame};
use super::in_flight::InFlightRequests;
use crate::json_size;
use crate::lock::lock;
use crate::source::tracer::traced_start;
use crate::source::{Context, Tracer};

pub struct Wire {
    /// Until a caller has asked for a trace, messages cost only a look at this.
    is_traced: AtomicBool,
    tracers: Mutex<Tracers>,
}

#[derive(Default)]
struct Tracers {
    /// The caller that starts the instance. It sees the handshake and the first listing.
    starter: Option<Tracer>,
    /// By the id of a request that has no response yet.
    requests: HashMap<i64, Tracer>,
    /// The same for the server's own requests. Their ids are JSON text.
    questions: HashMap<String, Tracer>,
}

impl Wire {
    pub fn new(starter: Option<Tracer>) -> Self {
        Self {
            is_traced: starter.is_some().into(),
            tracers: Mutex::new(Tracers { starter, ..Tracers::default() }),
        }
    }

    pub fn end_of_start(&self) {
        lock(&self.tracers).starter = None;
    }

    pub fn sending(&self, message: &ClientJsonRpcMessage) {
        let own = match message {
            JsonRpcMessage::Request(request) => {
                request.request.extensions().get::<Context>().and_then(|context| context.tracer.clone())
            }
            _ => None,
        };
        if own.is_none() && !self.is_traced.load(Ordering::Relaxed) {
            return;
        }
        self.is_traced.store(true, Ordering::Relaxed);
        let mut tracers = lock(&self.tracers);
        let owner = match message {
            JsonRpcMessage::Request(_) => own,
            JsonRpcMessage::Notification(_) => {
                cancelled_request(message).and_then(|id| tracers.requests.remove(&id))
            }
            answer => tracers.questions.remove(&json!(answer)["id"].to_string()),
        };
        let Some(tracer) = owner.or_else(|| tracers.starter.clone()) else { return };
        if let Ok(Encoded { start, arguments, end }) = Encoded::new(message) {
            tracer.sent(&[start, arguments, end].map(|part| traced_start(&part)).concat());
        }
        if let JsonRpcMessage::Request(request) = message {
            tracers.requests.insert(numeric_id(&request.id), tracer);
        }
    }

    /// Over HTTP, `origin` is the id of the request whose response carried the message.
    pub fn received(&self, frame: &Frame, origin: Option<i64>, in_flight: &Mutex<InFlightRequests>) {
        if !self.is_traced.load(Ordering::Relaxed) {
            return;
        }
        let owner = if frame.method.is_some() {
            let message: Value = json_size::parse(frame.text).unwrap_or_default();
            tracer_of(&mut lock(in_flight), origin, &message["params"])
        } else {
            frame.id.and_then(framing::parse_id).and_then(|id| lock(&self.tracers).requests.remove(&id))
        };
        let Some(tracer) = owner.or_else(|| lock(&self.tracers).starter.clone()) else { return };
        tracer.received(frame.text);
        if let (Some(_), Some(id)) = (frame.method, frame.id) {
            lock(&self.tracers).questions.insert(id.get().to_owned(), tracer);
        }
    }

    /// For text that is not a message.
    pub fn received_noise(&self, text: &str, origin: Option<i64>, in_flight: &Mutex<InFlightRequests>) {
        if !self.is_traced.load(Ordering::Relaxed) {
            return;
        }
        let owner = tracer_of(&mut lock(in_flight), origin, &Value::Null);
        if let Some(tracer) = owner.or_else(|| lock(&self.tracers).starter.clone()) {
            tracer.received(text);
        }
    }
}

/// The tracer of the request that a notification or a question with these `params` belongs to.
fn tracer_of(in_flight: &mut InFlightRequests, origin: Option<i64>, params: &Value) -> Option<Tracer> {
    match params.get("progressToken") {
        Some(token) => {
            in_flight.iter().find(|request| request.progress_token == *token)?.context.tracer.clone()
        }
        None => in_flight.find_owner(origin, params)?.context.tracer.clone(),
    }
}

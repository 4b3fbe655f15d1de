//! Requests that go straight down a child's pipe.
//!
//! On stdio there is no session to keep, and the way through rmcp would add three tasks to each call.

use std::sync::atomic::{AtomicI64, Ordering};

use rmcp::model::{ClientConfig, RequestMetaObject};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::WeakUnboundedSender;

use super::handshake::Greeting;
use super::seam::{Outcome, Seam};

pub struct Shortcut {
    /// Weak, since the child's stdin closes with the session.
    lines: WeakUnboundedSender<Vec<u8>>,
    next_id: AtomicI64,
    /// What every request of the stateless era says of its client.
    meta: Map<String, Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<i64>,
    method: &'a str,
    params: Value,
}

impl Shortcut {
    pub fn new(lines: WeakUnboundedSender<Vec<u8>>, greeting: &Greeting, us: ClientConfig) -> Self {
        let meta =
            RequestMetaObject::with_client_context(greeting.version.clone(), us.client_info, us.capabilities);
        let meta = json!(meta).as_object().filter(|_| greeting.is_stateless()).cloned().unwrap_or_default();
        Self { lines, next_id: AtomicI64::new(0), meta }
    }

    /// Gives the request's id, which is also its progress token.
    pub fn request(&self, seam: &Seam, method: &str, mut params: Value) -> (i64, Outcome) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut meta = self.meta.clone();
        let place = &mut params["_meta"];
        if let Value::Object(own) = place {
            meta.append(own);
        }
        meta.insert("progressToken".into(), id.into());
        *place = meta.into();
        let outcome = seam.expect(id, method);
        self.send(Some(id), method, params);
        (id, outcome)
    }

    pub fn cancel(&self, id: i64, reason: &str) {
        self.send(None, "notifications/cancelled", json!({"requestId": id, "reason": reason}));
    }

    fn send(&self, id: Option<i64>, method: &str, params: Value) {
        let mut line = Vec::with_capacity(256);
        serde_json::to_writer(&mut line, &Message { jsonrpc: "2.0", id, method, params })
            .expect("made of JSON");
        line.push(b'\n');
        // If the child has gone, its end of stdout says so, with its exit status and stderr.
        let _ = self.lines.upgrade().map(|lines| lines.send(line));
    }
}

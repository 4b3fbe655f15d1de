//! Shows a caller its own messages to and from a server, for `--trace`.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;

use super::Definition;
use crate::api::Notice;
use crate::config::Env;
use crate::config::credentials::Striker;

/// A longer message is cut.
const MAX_TRACED_SIZE: usize = 64 << 10;

#[derive(Clone)]
pub struct Tracer {
    server: Arc<str>,
    striker: Arc<Striker>,
    notices: mpsc::Sender<Notice>,
}

impl Tracer {
    pub fn new(definition: &Definition, caller_env: &Env, notices: mpsc::Sender<Notice>) -> Self {
        let striker = Striker::new([&definition.secrets], caller_env).into();
        Self { server: definition.name.as_str().into(), striker, notices }
    }

    pub fn sent(&self, message: &str) {
        self.show(true, message);
    }

    pub fn received(&self, message: &str) {
        self.show(false, message);
    }

    /// The message is dropped if the caller reads too slowly, so that it cannot hold up the server's other callers.
    fn show(&self, sent: bool, message: &str) {
        let text = match self.striker.json_or_text(message.trim(), MAX_TRACED_SIZE) {
            Value::String(text) => text,
            json => json.to_string(),
        };
        let _ = self.notices.try_send(Notice::Trace { server: self.server.to_string(), sent, text });
    }
}

/// As much of a message as a trace can use.
pub fn traced_start(message: &[u8]) -> String {
    String::from_utf8_lossy(&message[..message.len().min(2 * MAX_TRACED_SIZE)]).into_owned()
}

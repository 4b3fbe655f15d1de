//! The JSON-RPC messages between the gateway and a host. Their params and results stay JSON.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::api::questions::host_error_answer;
use crate::api::repair_json;
use crate::error::{Error, Kind, RpcError};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
/// Used up to revision 2025-11-25. Later revisions use `INVALID_PARAMS`.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;

pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const META_LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const META_SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const META_SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

const MAX_BATCH_SIZE: usize = 1000;

/// What a host sends on one line or in one HTTP body.
pub enum Incoming {
    Single(Message),
    Batch(Vec<Message>),
}

/// One message from a host.
pub enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Value,
    },
    /// The response to one of the gateway's own requests, which are a server's questions.
    Response {
        id: Value,
        answer: Value,
    },
    Invalid {
        id: Value,
    },
}

// On a struct, serde's `tag` and `rename` together write the constant member `"jsonrpc": "2.0"`.
#[derive(Serialize)]
#[serde(tag = "jsonrpc", rename = "2.0")]
pub struct Request {
    pub id: Value,
    pub method: String,
    pub params: Value,
}

#[derive(Serialize)]
#[serde(tag = "jsonrpc", rename = "2.0")]
pub struct Notification {
    method: String,
    pub params: Value,
}

#[derive(Serialize)]
#[serde(tag = "jsonrpc", rename = "2.0")]
pub struct Response {
    pub id: Value,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Result(Value),
    Error(RpcError),
}

/// What the gateway sends to a host. `Display` writes it as JSON on one line.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Outgoing {
    Request(Request),
    Notification(Notification),
    Response(Response),
    Batch(Vec<Response>),
}

/// Why a request ends without its final result.
pub enum RequestError {
    Rpc(RpcError),
    /// A result that tells a stateless host to answer some questions and send the request again.
    InputRequired(Value),
}

impl Incoming {
    pub fn parse(bytes: &[u8]) -> Result<Self, RequestError> {
        crate::json_size::check("the message", bytes)
            .map_err(|error| RequestError::new(INVALID_REQUEST, error.message))?;
        let json = serde_json::from_str(&repair_json(bytes.to_vec()))
            .map_err(|cause| RequestError::new(PARSE_ERROR, format!("Parse error: {cause}")))?;
        match json {
            Value::Array(batch) if batch.len() > MAX_BATCH_SIZE => {
                let message = format!("the batch has more than the limit of {MAX_BATCH_SIZE} messages");
                Err(RequestError::new(INVALID_REQUEST, message))
            }
            Value::Array(batch) if !batch.is_empty() => {
                Ok(Self::Batch(batch.into_iter().map(Message::from_json).collect()))
            }
            json => Ok(Self::Single(Message::from_json(json))),
        }
    }

    /// Whether this is a single request.
    pub fn is_request(&self) -> bool {
        matches!(self, Self::Single(Message::Request(_)))
    }

    /// The method of a single request or notification.
    pub fn method(&self) -> Option<&str> {
        match self {
            Self::Single(Message::Request(Request { method, .. }) | Message::Notification { method, .. }) => {
                Some(method)
            }
            _ => None,
        }
    }

    /// The params of a single request or notification, or else `null`.
    pub fn params(&self) -> &Value {
        match self {
            Self::Single(Message::Request(Request { params, .. }) | Message::Notification { params, .. }) => {
                params
            }
            _ => &Value::Null,
        }
    }

    /// The id of a single message, or else `null`.
    pub fn id(&self) -> &Value {
        match self {
            Self::Single(
                Message::Request(Request { id, .. }) | Message::Response { id, .. } | Message::Invalid { id },
            ) => id,
            _ => &Value::Null,
        }
    }
}

impl Message {
    fn from_json(json: Value) -> Self {
        let Value::Object(mut members) = json else { return Self::Invalid { id: Value::Null } };
        let id = members.remove("id");
        if let Some(Value::String(method)) = members.remove("method") {
            let params = members.remove("params").unwrap_or_default();
            return match id {
                Some(id) => Self::Request(Request { id, method, params }),
                None => Self::Notification { method, params },
            };
        }
        let id = id.unwrap_or_default();
        if let Some(answer) = members.remove("result") {
            Self::Response { id, answer }
        } else if let Some(error) = members.remove("error") {
            Self::Response { id, answer: host_error_answer(error) }
        } else {
            Self::Invalid { id }
        }
    }
}

impl Request {
    pub fn has_valid_id(&self) -> bool {
        self.id.is_string() || self.id.is_number()
    }
}

impl Notification {
    /// `name` is the method without its `notifications/` prefix.
    pub fn new(name: &str, params: Value) -> Self {
        Self { method: format!("notifications/{name}"), params }
    }
}

impl Response {
    pub fn new(id: Value, outcome: Result<Value, RequestError>) -> Self {
        let outcome = match outcome {
            Ok(result) | Err(RequestError::InputRequired(result)) => Outcome::Result(result),
            Err(RequestError::Rpc(error)) => Outcome::Error(error),
        };
        Self { id, outcome }
    }

    /// The response to input in which no id could be read.
    pub fn without_id(error: RequestError) -> Self {
        Self::new(Value::Null, Err(error))
    }
}

impl fmt::Display for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl RequestError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self::Rpc(RpcError { code, message: message.into(), data: None })
    }

    pub fn with_data(code: i64, message: impl Into<String>, data: Value) -> Self {
        Self::Rpc(RpcError { code, message: message.into(), data: Some(data) })
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }
}

/// A server's own JSON-RPC error reaches the host unchanged.
impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        if let Some(rpc) = error.rpc() {
            return Self::Rpc(rpc);
        }
        match error.kind {
            Kind::NotFound | Kind::Usage | Kind::Arguments => Self::invalid_params(error.to_string()),
            _ => Self::new(INTERNAL_ERROR, error.to_string()),
        }
    }
}

pub fn string_param<'a>(params: &'a Value, key: &str) -> Result<&'a str, RequestError> {
    params[key].as_str().ok_or_else(|| RequestError::invalid_params(format!("{key} must be a string")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn outgoing_messages_are_written_as_json_rpc() {
        let request = Request { id: json!("a"), method: "roots/list".into(), params: json!({}) };
        let error = Response::without_id(RequestError::new(INVALID_REQUEST, "no"));
        for (message, text) in [
            (Outgoing::Request(request), r#"{"jsonrpc":"2.0","id":"a","method":"roots/list","params":{}}"#),
            (
                Outgoing::Notification(Notification::new("progress", json!({}))),
                r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{}}"#,
            ),
            (
                Outgoing::Response(error),
                r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}"#,
            ),
            (
                Outgoing::Batch(vec![Response::new(json!(1), Ok(json!({"n": 2})))]),
                r#"[{"jsonrpc":"2.0","id":1,"result":{"n":2}}]"#,
            ),
        ] {
            assert_eq!(message.to_string(), text);
        }
    }
}

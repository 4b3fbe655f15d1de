//! JSON-RPC's messages and errors.

use serde_json::{Value, json};

use crate::error::{Error, Kind};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
/// Until 2025-11-25.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

const MAX_BATCH: usize = 1000;

/// Why a request does not get its final result now.
pub enum Fault {
    Error {
        code: i64,
        message: String,
        data: Option<Value>,
    },
    /// A stateless host is to answer these, and ask again.
    InputRequired(Value),
}

impl Fault {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self::Error { code, message: message.into(), data: None }
    }

    pub fn with(code: i64, message: impl Into<String>, data: Value) -> Self {
        Self::Error { code, message: message.into(), data: Some(data) }
    }
}

/// A server's own error stays as it was.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.rpc() {
            Some(own) => Self::Error {
                code: own["code"].as_i64().unwrap_or(INTERNAL_ERROR),
                message: own["message"].as_str().unwrap_or_default().to_owned(),
                data: own.get("data").filter(|data| !data.is_null()).cloned(),
            },
            None if matches!(error.kind, Kind::NotFound | Kind::Usage | Kind::Arguments) => {
                Self::new(INVALID_PARAMS, error.to_string())
            }
            None => Self::new(INTERNAL_ERROR, error.to_string()),
        }
    }
}

pub fn response(id: &Value, outcome: Result<Value, Fault>) -> Value {
    let (key, value) = match outcome {
        Ok(result) | Err(Fault::InputRequired(result)) => ("result", result),
        Err(Fault::Error { code, message, data: None }) => {
            ("error", json!({"code": code, "message": message}))
        }
        Err(Fault::Error { code, message, data }) => {
            ("error", json!({"code": code, "message": message, "data": data}))
        }
    };
    // Not `json!`, which would copy a large result.
    Value::from_iter([("jsonrpc", "2.0".into()), ("id", id.clone()), (key, value)])
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params})
}

pub fn parse(bytes: &[u8]) -> Result<Value, Value> {
    let unreadable =
        |cause| response(&Value::Null, Err(Fault::new(PARSE_ERROR, format!("Parse error: {cause}"))));
    match serde_json::from_str(&crate::api::repair_json(bytes.to_vec())).map_err(unreadable)? {
        Value::Array(batch) if batch.len() > MAX_BATCH => {
            let cause = format!("the batch has more than the limit of {MAX_BATCH} messages");
            Err(response(&Value::Null, Err(Fault::new(INVALID_REQUEST, cause))))
        }
        message => Ok(message),
    }
}

pub fn is_request(message: &Value) -> bool {
    message["method"].is_string() && message.get("id").is_some()
}

pub fn text<'a>(params: &'a Value, key: &str) -> Result<&'a str, Fault> {
    params[key].as_str().ok_or_else(|| Fault::new(INVALID_PARAMS, format!("{key} must be a string")))
}

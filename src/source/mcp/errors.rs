//! Converts a server's JSON-RPC errors into mcpx's errors.
//!
//! When a reply cannot be used, mcpx gives rmcp a JSON-RPC error of its own instead, so that the
//! request does not wait for ever. Those errors are also made here.

use rmcp::model::{ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage};
use serde_json::Value;
use serde_json::value::RawValue;

use super::request::parse;
use crate::api;
use crate::display::clip;
use crate::error::{Error, RpcError};

/// mcpx's own code for a reply that it cannot parse.
const UNREADABLE: ErrorCode = ErrorCode(-31_999);
/// mcpx's own code for a reply that is over the size limit.
const TOO_LARGE: ErrorCode = ErrorCode(-31_998);
/// In revision 2025-11-25: the user must visit a URL, and then make the request again.
const URL_REQUIRED: ErrorCode = ErrorCode(-32_042);

const MAX_MESSAGE_LENGTH: usize = 16_384;
/// An error is passed on whole up to this size.
const MAX_ERROR_SIZE: usize = 256 << 10;

pub fn reply_too_large(id: i64) -> ServerJsonRpcMessage {
    error_response(id, TOO_LARGE, "")
}

pub fn reply_not_json(id: i64) -> ServerJsonRpcMessage {
    error_response(id, UNREADABLE, "its reply is not valid JSON")
}

pub fn reply_not_json_rpc(id: i64) -> ServerJsonRpcMessage {
    error_response(id, UNREADABLE, "its reply is not JSON-RPC")
}

fn error_response(id: i64, code: ErrorCode, message: &'static str) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(ErrorData::new(code, message, None), Some(RequestId::Number(id)))
}

/// Like `parse_leniently`, but a very large error loses its data and the end of its message.
pub fn parse_bounded(raw: &RawValue) -> ErrorData {
    let error = parse_leniently(&parse(raw));
    if raw.get().len() <= MAX_ERROR_SIZE {
        return error;
    }
    ErrorData::new(error.code, clip(&error.message, 2 * MAX_MESSAGE_LENGTH), None)
}

/// Reads the `error` of a response, even if it has no code or is only a string.
pub fn parse_leniently(error: &Value) -> ErrorData {
    let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok());
    let message = match error["message"].as_str().or(error.as_str()) {
        Some(message) => message.to_owned(),
        None => error.to_string(),
    };
    ErrorData::new(code.map_or(ErrorCode::INTERNAL_ERROR, ErrorCode), message, error.get("data").cloned())
}

/// Makes the error that the user sees. A server's own error stays attached, for the gateway to pass on.
pub fn from_rpc(ErrorData { code, message, data }: ErrorData) -> Error {
    let error = match code {
        TOO_LARGE => return api::too_large("its reply"),
        UNREADABLE => return Error::failed(message),
        URL_REQUIRED if let Some(urls) = data.as_ref().and_then(urls_to_visit) => {
            let hint = format!("open {}, then try again", urls.join(" and "));
            Error::failed(clip(&message, MAX_MESSAGE_LENGTH)).hint(clip(&hint, MAX_MESSAGE_LENGTH))
        }
        ErrorCode(code) => {
            let detail = match &data {
                Some(data) if !data.is_null() && data != "" => format!(": {data}"),
                _ => String::new(),
            };
            Error::failed(clip(&format!("{message} (error {code}){detail}"), MAX_MESSAGE_LENGTH))
        }
    };
    error.with_rpc(&RpcError { code: code.0.into(), message: message.into_owned(), data })
}

fn urls_to_visit(data: &Value) -> Option<Vec<&str>> {
    let elicitations = data["elicitations"].as_array()?;
    Some(elicitations.iter().filter_map(|elicitation| elicitation["url"].as_str()).collect())
}

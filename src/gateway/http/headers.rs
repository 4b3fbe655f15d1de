//! Checks a request's headers against its body, as the stateless era asks.

use base64::Engine;
use http::HeaderMap;
use serde_json::Value;

use crate::config::choices::Revision;
use crate::gateway::rpc::{self, Fault};
use crate::gateway::terms::{self, missing_meta, unsupported_version};

pub const VERSION: &str = "mcp-protocol-version";
pub const SESSION: &str = "mcp-session-id";

pub fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// The revision that a request is in, as far as it says.
pub fn revision(headers: &HeaderMap, message: &Value) -> Result<Revision, Fault> {
    let header = get(headers, VERSION);
    let in_body = message["params"]["_meta"][rpc::VERSION].as_str();
    let mismatch = |name: &str| {
        Fault::new(rpc::HEADER_MISMATCH, format!("the header {name} is missing, or differs from the body"))
    };
    if in_body.is_some() && in_body != header {
        return Err(mismatch("MCP-Protocol-Version"));
    }
    if terms::of_request(message)?.is_none() {
        return match header.map(str::parse) {
            Some(Ok(Revision::STATELESS)) if rpc::is_request(message) => Err(missing_meta()),
            Some(Err(_)) if message["method"] != "initialize" => Err(unsupported_version(header)),
            known => Ok(known.and_then(Result::ok).unwrap_or(Revision::March2025)),
        };
    }
    let named = match message["method"].as_str() {
        _ if !rpc::is_request(message) => None,
        method if get(headers, "mcp-method") != method => return Err(mismatch("Mcp-Method")),
        Some("tools/call" | "prompts/get") => message["params"]["name"].as_str(),
        Some("resources/read") => message["params"]["uri"].as_str(),
        _ => None,
    };
    if named.is_none_or(|name| {
        get(headers, "mcp-name").and_then(decoded).is_some_and(|said| said == name.as_bytes())
    }) {
        Ok(Revision::STATELESS)
    } else {
        Err(mismatch("Mcp-Name"))
    }
}

fn decoded(value: &str) -> Option<Vec<u8>> {
    let encoded = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
    encoded
        .map_or(Some(value.into()), |encoded| base64::engine::general_purpose::STANDARD.decode(encoded).ok())
}

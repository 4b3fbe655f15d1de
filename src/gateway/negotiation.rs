//! The revision, capabilities and log level that apply to a host's requests. A host with a session
//! sets them in `initialize`. A stateless host sends them with every request.

use serde_json::{Value, json};

use super::rpc::{self, META_CAPABILITIES, META_LOG_LEVEL, META_VERSION, RequestError};
use crate::config::choices::{LogLevel, Revision};

#[derive(Clone)]
pub struct Negotiated {
    pub revision: Revision,
    pub capabilities: Value,
    pub log_level: Option<LogLevel>,
}

impl Negotiated {
    /// Reads the values from a request's `_meta`. Returns `None` if the request is not stateless.
    pub fn from_stateless_request(
        method: Option<&str>,
        params: &Value,
    ) -> Result<Option<Self>, RequestError> {
        let meta = &params["_meta"];
        if meta.get(META_VERSION).is_none() && method != Some("server/discover") {
            return Ok(None);
        }
        let version = meta[META_VERSION].as_str().ok_or_else(missing_meta)?;
        let capabilities = meta[META_CAPABILITIES].as_object().ok_or_else(missing_meta)?;
        if version.parse() != Ok(Revision::STATELESS) {
            return Err(unsupported_version(Some(version)));
        }
        let log_level = meta.get(META_LOG_LEVEL).map(parse_log_level).transpose()?;
        Ok(Some(Self { revision: Revision::STATELESS, capabilities: capabilities.clone().into(), log_level }))
    }
}

pub fn unsupported_version(requested: Option<&str>) -> RequestError {
    let data = json!({"supported": Revision::ALL, "requested": requested});
    RequestError::with_data(rpc::UNSUPPORTED_VERSION, "Unsupported protocol version", data)
}

pub fn missing_meta() -> RequestError {
    RequestError::invalid_params(format!("_meta needs {META_VERSION} and {META_CAPABILITIES}"))
}

pub fn parse_log_level(level: &Value) -> Result<LogLevel, RequestError> {
    let name = level.as_str().unwrap_or_default();
    name.parse().map_err(|cause| RequestError::invalid_params(format!("the log level: {cause}")))
}

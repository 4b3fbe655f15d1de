//! What a host has agreed to: once, in `initialize`, or anew in each stateless request.

use serde_json::{Value, json};

use super::rpc::{self, Fault};
use crate::config::choices::{LogLevel, Revision};

#[derive(Clone)]
pub struct Terms {
    pub revision: Revision,
    pub capabilities: Value,
    pub log_level: Option<LogLevel>,
}

/// The terms that a stateless request brings, or `None` for a request of the older era.
pub fn of_request(message: &Value) -> Result<Option<Terms>, Fault> {
    let meta = &message["params"]["_meta"];
    if meta.get(rpc::VERSION).is_none() && message["method"] != "server/discover" {
        return Ok(None);
    }
    let (Some(version), Some(capabilities)) =
        (meta[rpc::VERSION].as_str(), meta[rpc::CAPABILITIES].as_object())
    else {
        return Err(missing_meta());
    };
    if version.parse() != Ok(Revision::STATELESS) {
        return Err(unsupported_version(Some(version)));
    }
    let log_level = meta.get(rpc::LOG_LEVEL).map(log_level).transpose()?;
    Ok(Some(Terms { revision: Revision::STATELESS, capabilities: capabilities.clone().into(), log_level }))
}

pub fn unsupported_version(requested: Option<&str>) -> Fault {
    let data = json!({"supported": Revision::ALL, "requested": requested});
    Fault::with(rpc::UNSUPPORTED_VERSION, "Unsupported protocol version", data)
}

pub fn missing_meta() -> Fault {
    Fault::new(rpc::INVALID_PARAMS, format!("_meta needs {} and {}", rpc::VERSION, rpc::CAPABILITIES))
}

pub fn log_level(level: &Value) -> Result<LogLevel, Fault> {
    level
        .as_str()
        .unwrap_or_default()
        .parse()
        .map_err(|cause| Fault::new(rpc::INVALID_PARAMS, format!("the log level: {cause}")))
}

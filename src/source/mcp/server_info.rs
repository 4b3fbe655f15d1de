//! What a server says about itself in the handshake.

use rmcp::model::{ProtocolVersion, ServerPeerInfo};
use serde_json::Value;

use crate::error::{Error, Result};

/// The memo for a server that does not support `server/discover`. The pool stores a source's memo, and
/// passes it back the next time that the same server starts.
pub const NEEDS_INITIALIZE: &str = "initialize";

pub struct ServerInfo {
    pub version: ProtocolVersion,
    pub title: Option<String>,
    pub instructions: Option<String>,
    pub supports_discover: bool,
    capabilities: Value,
}

impl ServerInfo {
    /// Reads the result of `server/discover`.
    pub fn from_discover(result: &Value) -> Result<Self> {
        if !lists_latest_version(&result["supportedVersions"]) {
            return Err(Error::failed(format!("it does not offer {}", ProtocolVersion::LATEST)));
        }
        let identity = &result["_meta"]["io.modelcontextprotocol/serverInfo"];
        Ok(Self::new(ProtocolVersion::LATEST, result, identity))
    }

    /// Reads the result of `initialize`.
    pub fn from_initialize(result: &Value) -> Result<Self> {
        let version = serde_json::from_value(result["protocolVersion"].clone())
            .map_err(|_| Error::failed("its reply names no protocol version"))?;
        Ok(Self::new(version, result, &result["serverInfo"]))
    }

    fn new(version: ProtocolVersion, result: &Value, identity: &Value) -> Self {
        Self {
            supports_discover: !version.has_initialize(),
            version,
            title: non_empty_text(&identity["description"]).or_else(|| non_empty_text(&identity["title"])),
            instructions: non_empty_text(&result["instructions"]),
            capabilities: result["capabilities"].clone(),
        }
    }

    pub fn has_capability(&self, capability: &str) -> bool {
        !self.capabilities[capability].is_null()
    }

    /// Whether a capability has an optional feature, such as `subscribe` in `resources`.
    pub fn has_feature(&self, capability: &str, feature: &str) -> bool {
        self.capabilities[capability][feature] == true
    }

    pub fn is_stateless(&self) -> bool {
        !self.version.has_initialize()
    }

    pub fn handshake_hint(&self) -> Option<String> {
        (!self.supports_discover).then(|| NEEDS_INITIALIZE.to_owned())
    }

    /// rmcp needs to know only the version.
    pub fn for_rmcp(&self) -> ServerPeerInfo {
        ServerPeerInfo::new(self.version.clone(), Default::default())
    }
}

pub fn lists_latest_version(versions: &Value) -> bool {
    versions.as_array().is_some_and(|versions| versions.contains(&ProtocolVersion::LATEST.as_str().into()))
}

fn non_empty_text(value: &Value) -> Option<String> {
    let text = value.as_str()?.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

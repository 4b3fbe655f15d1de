//! Finds out which protocol era a server speaks, and opens the conversation in it.
//!
//! `server/discover` goes first, unless the server is remembered as one that needs `initialize`.
//! Whatever an older server does with it (an error, `{}`, silence, an exit) leads to `initialize`.

use std::time::Duration;

use rmcp::model::{
    ClientConfig, ClientJsonRpcMessage, ClientNotification, ClientRequest, ClientResult, DiscoverRequest,
    DiscoverRequestParams, InitializeRequest, JsonRpcMessage, ProtocolVersion, RequestId, RequestMetaObject,
    ServerPeerInfo, ServerRequest,
};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::time::timeout;

use super::http_client::describe;
use super::seam::{self, Seam};
use crate::config::choices::Revision;
use crate::error::{Error, Kind};
use crate::resolve::Definition;

/// How long the probe goes unanswered before `initialize` is tried. A server that was only slow
/// loses nothing by this, since it is still heard.
const TIMEOUT: Duration = Duration::from_secs(2);
const NEEDS_INITIALIZE: &str = "initialize";

/// Far from the session's own ids, which count from zero, so that a late reply is no one's.
const DISCOVER_ID: RequestId = RequestId::Number(2_000_000_001);
const INITIALIZE_ID: RequestId = RequestId::Number(2_000_000_002);
const SECOND_DISCOVER_ID: RequestId = RequestId::Number(2_000_000_003);
const REPEATED_DISCOVER_ID: RequestId = RequestId::Number(2_000_000_004);

pub struct Greeting {
    pub version: ProtocolVersion,
    pub title: Option<String>,
    pub instructions: Option<String>,
    capabilities: Value,
    knows_discover: bool,
}

pub enum Failure {
    /// The server answered, and not with a greeting.
    Refused(Error),
    /// The request could not be delivered.
    Broken(Error),
    Closed,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => error.about("it refused to start a session"),
            Failure::Broken(error) => error,
            Failure::Closed => Error::failed("the connection closed before it answered"),
        }
    }
}

/// Which request comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Probe,
    Initialize,
    /// This revision or none.
    Pinned(Revision),
}

impl Opening {
    pub fn new(definition: &Definition, memo: Option<&str>) -> Self {
        let remembered = if memo == Some(NEEDS_INITIALIZE) { Self::Initialize } else { Self::Probe };
        definition.policy.protocol.map_or(remembered, Self::Pinned)
    }
}

impl Greeting {
    fn new(version: ProtocolVersion, result: &Value, info: &Value) -> Self {
        let text =
            |value: &Value| value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        Self {
            knows_discover: !version.has_initialize(),
            version,
            title: text(&info["description"]).or_else(|| text(&info["title"])),
            instructions: text(&result["instructions"]),
            capabilities: result["capabilities"].clone(),
        }
    }

    fn from_discover(result: &Value) -> Result<Self, Failure> {
        let offered = result["supportedVersions"].as_array().into_iter().flatten();
        if offered.filter_map(Value::as_str).any(|version| version == ProtocolVersion::LATEST.as_str()) {
            Ok(Self::new(
                ProtocolVersion::LATEST,
                result,
                &result["_meta"]["io.modelcontextprotocol/serverInfo"],
            ))
        } else {
            Err(Failure::Refused(Error::failed(format!("it does not offer {}", ProtocolVersion::LATEST))))
        }
    }

    fn from_initialize(result: &Value) -> Result<Self, Failure> {
        let version = serde_json::from_value(result["protocolVersion"].clone());
        let version =
            version.map_err(|_| Failure::Refused(Error::failed("its reply names no protocol version")))?;
        Ok(Self::new(version, result, &result["serverInfo"]))
    }

    pub fn offers(&self, capability: &str) -> bool {
        !self.capabilities[capability].is_null()
    }

    pub fn has(&self, capability: &str, feature: &str) -> bool {
        self.capabilities[capability][feature] == true
    }

    pub fn is_stateless(&self) -> bool {
        !self.version.has_initialize()
    }

    pub fn memo(&self) -> Option<String> {
        (!self.knows_discover).then(|| NEEDS_INITIALIZE.to_owned())
    }

    pub fn peer_info(&self) -> ServerPeerInfo {
        ServerPeerInfo::new(self.version.clone(), Default::default())
    }
}

/// For stdio, where a second connection would be a second process.
pub async fn on_one_wire(
    wire: &mut impl Transport<RoleClient>,
    seam: &Seam,
    us: &ClientConfig,
    opening: Opening,
) -> Result<Greeting, Failure> {
    let mut talk = Talk { wire, seam, us };
    if let Opening::Pinned(revision) = opening {
        return talk.insist_on(revision).await;
    }
    if opening == Opening::Probe
        && let Ok(outcome) = timeout(TIMEOUT, talk.discover(DISCOVER_ID)).await
        && !matches!(outcome, Err(Failure::Refused(_)))
    {
        return outcome;
    }
    match talk.initialize().await {
        Err(refusal @ Failure::Refused(_)) => talk.discover(SECOND_DISCOVER_ID).await.map_err(|_| refusal),
        outcome => outcome,
    }
}

/// For HTTP, where rmcp fixes a transport's era by its first request.
pub async fn on_fresh_wires<W: Transport<RoleClient>>(
    open: impl Fn() -> W,
    seam: &Seam,
    us: &ClientConfig,
    opening: Opening,
) -> Result<(W, Greeting), Failure> {
    let mut wire = open();
    if let Opening::Pinned(revision) = opening {
        return Talk { wire: &mut wire, seam, us }.insist_on(revision).await.map(|greeting| (wire, greeting));
    }
    if opening == Opening::Probe
        && let Ok(Ok(greeting)) =
            timeout(TIMEOUT, Talk { wire: &mut wire, seam, us }.discover(DISCOVER_ID)).await
    {
        return Ok((wire, greeting));
    }
    wire = open();
    let failure = match (Talk { wire: &mut wire, seam, us }).initialize().await {
        Ok(greeting) => return Ok((wire, greeting)),
        Err(Failure::Broken(error)) if error.kind == Kind::LoginNeeded => return Err(Failure::Broken(error)),
        Err(failure) => failure,
    };
    wire = open();
    match (Talk { wire: &mut wire, seam, us }).discover(SECOND_DISCOVER_ID).await {
        Ok(greeting) => Ok((wire, greeting)),
        // A stateless server may refuse `initialize` before it looks for a token.
        Err(Failure::Broken(error)) if error.kind == Kind::LoginNeeded => Err(Failure::Broken(error)),
        Err(_) => Err(failure),
    }
}

struct Talk<'a, W> {
    wire: &'a mut W,
    seam: &'a Seam,
    us: &'a ClientConfig,
}

impl<W: Transport<RoleClient>> Talk<'_, W> {
    async fn insist_on(&mut self, revision: Revision) -> Result<Greeting, Failure> {
        let greeting = if revision == Revision::STATELESS {
            self.discover(DISCOVER_ID).await
        } else {
            self.initialize().await
        };
        let cause = match greeting {
            Ok(greeting) if greeting.version.as_str() != revision.to_string() => {
                Error::failed(format!("it offers {}", greeting.version))
            }
            Err(Failure::Refused(error)) => error,
            outcome => return outcome,
        };
        Err(Failure::Broken(
            cause.about(format!("it is pinned to {revision}")).hint("change or remove its mcpx.protocol"),
        ))
    }

    /// A server that refuses the revision and yet lists it as supported is asked once more, as the specification says.
    async fn discover(&mut self, id: RequestId) -> Result<Greeting, Failure> {
        let lists_ours = |error: &Error| {
            error
                .rpc()
                .and_then(|rpc| rpc["data"]["supported"].as_array())
                .is_some_and(|all| all.contains(&ProtocolVersion::LATEST.as_str().into()))
        };
        match self.discover_once(id).await {
            Err(Failure::Refused(error)) if lists_ours(&error) => {
                self.discover_once(REPEATED_DISCOVER_ID).await
            }
            outcome => outcome,
        }
    }

    async fn discover_once(&mut self, id: RequestId) -> Result<Greeting, Failure> {
        let us = self.us.clone();
        let mut request = DiscoverRequest::new(DiscoverRequestParams::default());
        request.extensions.insert(RequestMetaObject::with_client_context(
            ProtocolVersion::LATEST,
            us.client_info,
            us.capabilities,
        ));
        self.send(JsonRpcMessage::request(ClientRequest::DiscoverRequest(request), id.clone())).await?;
        loop {
            // A server that cannot parse the request answers without an id.
            let (answered, result) = self.reply().await?;
            if answered.is_none_or(|answered| answered == id) {
                return Greeting::from_discover(&result?);
            }
        }
    }

    async fn initialize(&mut self) -> Result<Greeting, Failure> {
        let request = ClientRequest::InitializeRequest(InitializeRequest::new(self.us.clone()));
        self.send(JsonRpcMessage::request(request, INITIALIZE_ID)).await?;
        let mut discovered = None;
        let result = loop {
            // One that answered the probe late may be one that ignores `initialize`.
            let patience = if discovered.is_some() { TIMEOUT } else { Duration::MAX };
            let Ok(reply) = timeout(patience, self.reply()).await else {
                return discovered.ok_or(Failure::Closed);
            };
            let (answered, result) = reply?;
            match answered {
                Some(INITIALIZE_ID) => break result?,
                Some(DISCOVER_ID) => {
                    discovered = result.and_then(|result| Greeting::from_discover(&result)).ok()
                }
                _ => {}
            }
        };
        let mut greeting = Greeting::from_initialize(&result)?;
        greeting.knows_discover |= discovered.is_some();
        self.send(JsonRpcMessage::notification(ClientNotification::InitializedNotification(
            Default::default(),
        )))
        .await?;
        Ok(greeting)
    }

    async fn send(&mut self, message: ClientJsonRpcMessage) -> Result<(), Failure> {
        self.wire.send(message).await.map_err(|error| Failure::Broken(describe(&error)))
    }

    /// The next reply, and the id that it answers.
    async fn reply(&mut self) -> Result<(Option<RequestId>, Result<Value, Failure>), Failure> {
        loop {
            match self.wire.receive().await.ok_or(Failure::Closed)? {
                JsonRpcMessage::Response(response) => {
                    let result = self
                        .seam
                        .claim(&response.id)
                        .take()
                        .and_then(|raw| serde_json::from_str(raw.get()).ok());
                    return Ok((Some(response.id), Ok(result.unwrap_or_default())));
                }
                JsonRpcMessage::Error(error) => {
                    return Ok((error.id, Err(Failure::Refused(seam::rejection(error.error)))));
                }
                JsonRpcMessage::Request(asked) if matches!(asked.request, ServerRequest::PingRequest(_)) => {
                    self.send(JsonRpcMessage::response(ClientResult::empty(()), asked.id)).await?;
                }
                _ => {}
            }
        }
    }
}

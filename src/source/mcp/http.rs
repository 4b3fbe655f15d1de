//! Connects to a server at a URL. Tries streamable HTTP first, and then the older HTTP+SSE.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};
use rmcp::ClientHandler;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::Mcp;
use super::decoder::Decoder;
use super::handler::Handler;
use super::handshake::{Handshake, HandshakeError, Strategy};
use super::http_client::{Headers, HttpClient};
use super::sse::SseTransport;
use crate::error::{Error, Kind, Result};
use crate::source::StartOptions;
use crate::web;

/// How long to wait for the request that tells a server that its session has ended.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CONCURRENT_REQUESTS: usize = 256;

impl Mcp {
    pub async fn over_http(server: &super::HttpEndpoint, launch: &StartOptions<'_>) -> Result<Self> {
        let handler = Handler::new(launch.definition);
        let decoder = Arc::new(Decoder::new(&handler));
        let headers = server
            .headers
            .iter()
            .map(|(name, value)| parse_header(name, value))
            .collect::<Result<Headers>>()?;
        let bearer = (!headers.contains_key(&http::header::AUTHORIZATION))
            .then(|| launch.vault.bearer(&server.url, &server.oauth, launch.base_env));
        let client = HttpClient {
            http: web::client_in_background(&server.url, launch.base_env).await?,
            decoder: decoder.clone(),
            bearer: bearer.map(Arc::new),
        };
        let config = StreamableHttpClientTransportConfig::with_uri(server.url.as_str())
            .custom_headers(headers.clone())
            .max_concurrent_requests(MAX_CONCURRENT_REQUESTS);
        let handshake = Handshake { decoder: &decoder, client_config: handler.get_info() };

        let mut streamable_error = None;
        if !server.is_sse {
            let strategy = Strategy::choose(launch.definition, launch.handshake_hint);
            let connect = || StreamableHttpClientTransport::with_client(client.clone(), config.clone());
            match handshake.on_new_connections(connect, strategy).await {
                Ok((transport, info)) => return Ok(Self::start(transport, decoder, handler, info, None)),
                Err(error) if may_be_sse_server(&error) => streamable_error = Some(Error::from(error)),
                Err(error) => return Err(error.into()),
            }
        }

        let mut transport = match SseTransport::open(client, &server.url, headers).await {
            Ok(transport) => transport,
            Err(error) if error.kind == Kind::LoginNeeded => return Err(error),
            // Few servers use HTTP+SSE, so the first error is more likely to show what is wrong.
            Err(error) => return Err(streamable_error.unwrap_or(error)),
        };
        let info = handshake.on_one_connection(&mut transport, Strategy::InitializeFirst).await?;
        Ok(Self::start(transport, decoder, handler, info, None))
    }
}

/// An HTTP+SSE server answers a streamable HTTP request with one of these statuses.
fn may_be_sse_server(error: &HandshakeError) -> bool {
    let HandshakeError::Transport(failure) = error else { return false };
    matches!(
        failure.status,
        Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
    )
}

fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let invalid = || {
        Error::config(format!(
            "its header {name:?} holds a character that a header cannot, such as a line break"
        ))
    };
    let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((HeaderName::try_from(name).map_err(|_| invalid())?, value))
}

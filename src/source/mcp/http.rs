//! Opens a session with a server at a URL, over streamable HTTP or else the older HTTP+SSE.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use rmcp::ClientHandler;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::Mcp;
use super::handler::Handler;
use super::handshake::{self, Opening};
use super::http_client::{Headers, HttpClient};
use super::seam::Seam;
use super::sse::Sse;
use crate::error::{Error, Kind, Result};
use crate::resolve::Web;
use crate::source::Launch;
use crate::web;

/// How long a server gets to hear that its session is over.
pub const FAREWELL: Duration = Duration::from_secs(2);
const MAX_REQUESTS: usize = 256;

impl Mcp {
    pub async fn over_http(server: &Web, launch: &Launch<'_>) -> Result<Self> {
        let handler = Handler::new(launch.definition);
        let seam = Arc::new(Seam::new(&handler));
        let us = handler.get_info();
        let headers =
            server.headers.iter().map(|(name, value)| header(name, value)).collect::<Result<Headers>>()?;
        let bearer = (!headers.contains_key(&http::header::AUTHORIZATION))
            .then(|| launch.vault.bearer(&server.url, &server.oauth, launch.base));
        let client = HttpClient {
            http: web::client(&server.url, launch.base)?,
            seam: seam.clone(),
            bearer: bearer.map(Arc::new),
        };
        let config = StreamableHttpClientTransportConfig::with_uri(server.url.as_str())
            .custom_headers(headers.clone())
            .max_concurrent_requests(MAX_REQUESTS);
        let opening = Opening::new(launch.definition, launch.memo);
        let mut first_failure = None;
        if !server.is_sse {
            let open = || StreamableHttpClientTransport::with_client(client.clone(), config.clone());
            match handshake::on_fresh_wires(open, &seam, &us, opening).await.map_err(Error::from) {
                Ok((wire, greeting)) => return Ok(Self::serve(wire, seam, handler, greeting)),
                Err(error)
                    if ["HTTP 400", "HTTP 404", "HTTP 405"]
                        .iter()
                        .any(|status| error.message.starts_with(status)) =>
                {
                    first_failure = Some(error)
                }
                Err(error) => return Err(error),
            }
        }
        let likelier =
            |error: Error| first_failure.filter(|_| error.kind != Kind::LoginNeeded).unwrap_or(error);
        let mut wire = Sse::open(client, &server.url, headers).await.map_err(likelier)?;
        let greeting = handshake::on_one_wire(&mut wire, &seam, &us, Opening::Initialize).await?;
        Ok(Self::serve(wire, seam, handler, greeting))
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let invalid = || {
        Error::config(format!(
            "its header {name:?} holds a character that a header cannot, such as a line break"
        ))
    };
    let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((HeaderName::try_from(name).map_err(|_| invalid())?, value))
}

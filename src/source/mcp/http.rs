//! Sets up streamable HTTP for one server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::http_client::HttpClient;
use super::seam::Seam;
use crate::config::Env;
use crate::error::{Error, Result};
use crate::web;

/// How long a server gets to hear that its session is over.
pub const FAREWELL: Duration = Duration::from_secs(2);
const MOST_REQUESTS: usize = 256;

/// A way to open transports to the server, which share their connections.
pub fn opener(
    url: &str,
    headers: &[(String, String)],
    env: &Env,
    seam: &Arc<Seam>,
) -> Result<impl Fn() -> StreamableHttpClientTransport<HttpClient> + use<>> {
    let client = HttpClient { http: web::client(url, env)?, seam: seam.clone() };
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(
            headers.iter().map(|(name, value)| header(name, value)).collect::<Result<HashMap<_, _>>>()?,
        )
        .max_concurrent_requests(MOST_REQUESTS);
    Ok(move || StreamableHttpClientTransport::with_client(client.clone(), config.clone()))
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

//! Connects to a server at a URL. Tries streamable HTTP and the older HTTP+SSE, starting with the one
//! that the config names.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use reqwest::cookie::Jar;
use rmcp::ClientHandler;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::time::timeout;

use super::decoder::Decoder;
use super::handler::Handler;
use super::handshake::{Handshake, HandshakeError, Strategy};
use super::headers::ConfiguredHeaders;
use super::http_client::HttpClient;
use super::sse::SseTransport;
use super::{HttpEndpoint, Mcp};
use crate::blocking;
use crate::error::{Error, Kind, Result};
use crate::source::{Context, StartOptions};
use crate::web;

/// How long to wait for the request that tells a server that its session has ended.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to wait for the `endpoint` event, when a server probably does not speak HTTP+SSE. A streamable
/// HTTP server may also open an event stream, and then stay silent.
const UNLIKELY_SSE_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CONCURRENT_REQUESTS: usize = 256;

impl Mcp {
    pub async fn over_http(
        server: &HttpEndpoint,
        launch: &StartOptions<'_>,
        context: &Context,
    ) -> Result<Self> {
        let handler = Handler::new(launch.definition, context.tracer.clone());
        let client = new_client(server, launch, &handler).await?;
        let connector = Connector {
            url: &server.url,
            client,
            handler,
            strategy: Strategy::choose(launch.definition, launch.handshake_hint),
        };
        if server.is_sse { connector.sse_first().await } else { connector.streamable_first().await }
    }
}

async fn new_client(
    server: &HttpEndpoint,
    launch: &StartOptions<'_>,
    handler: &Handler,
) -> Result<HttpClient> {
    let headers = ConfiguredHeaders::new(&server.headers, launch).await?;
    // An entry with an `Authorization` header takes no login.
    let bearer = launch.definition.bearer(launch.vault, launch.base_env).ok();
    let cookies = Arc::<Jar>::default();
    let build = {
        let url = server.url.clone();
        let env = launch.base_env.clone();
        let tls = launch.definition.tls.clone();
        let cookies = cookies.clone();
        // `HttpClient` follows the other redirects itself, since they change the request's method.
        let redirects = web::redirect_policy(&[307, 308]);
        move || {
            web::build(web::builder_with_tls(&url, &env, &tls)?.cookie_provider(cookies).redirect(redirects))
        }
    };
    Ok(HttpClient {
        http: blocking::run(build).await?,
        cookies,
        decoder: Arc::new(Decoder::new(handler)),
        headers: Arc::new(headers),
        bearer: bearer.map(Arc::new),
        wait_limit: launch.definition.pool_options.start_timeout,
    })
}

struct Connector<'a> {
    url: &'a str,
    client: HttpClient,
    handler: Handler,
    strategy: Strategy,
}

impl Connector<'_> {
    async fn streamable_first(&self) -> Result<Mcp> {
        let first_error = match self.streamable().await {
            Ok(mcp) => return Ok(mcp),
            Err(error) => error,
        };
        let Some(limit) = sse_time_limit(&first_error) else { return Err(first_error.into()) };
        match timeout(limit, SseTransport::open(self.client.clone(), self.url)).await {
            Ok(Ok(transport)) => self.sse(transport).await,
            Ok(Err(error)) if error.kind == Kind::LoginNeeded => Err(error),
            // Few servers use HTTP+SSE, so the first error is more likely to show what is wrong.
            _ => Err(first_error.into()),
        }
    }

    /// Many servers have moved to streamable HTTP at the same URL, while configs still say `sse`.
    async fn sse_first(&self) -> Result<Mcp> {
        match SseTransport::open(self.client.clone(), self.url).await {
            Ok(transport) => self.sse(transport).await,
            Err(error) if error.kind == Kind::LoginNeeded => Err(error),
            Err(first_error) => self
                .streamable()
                .await
                .map_err(|error| if error.denies_access() { Error::from(error) } else { first_error }),
        }
    }

    async fn streamable(&self) -> Result<Mcp, HandshakeError> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.url)
            .max_concurrent_requests(MAX_CONCURRENT_REQUESTS);
        let connect = || StreamableHttpClientTransport::with_client(self.client.clone(), config.clone());
        let (transport, info) = self.handshake().on_new_connections(connect, self.strategy).await?;
        Ok(Mcp::start(transport, self.client.decoder.clone(), self.handler.clone(), info, None))
    }

    async fn sse(&self, mut transport: SseTransport) -> Result<Mcp> {
        let info = self.handshake().on_one_connection(&mut transport, Strategy::InitializeFirst).await?;
        Ok(Mcp::start(transport, self.client.decoder.clone(), self.handler.clone(), info, None))
    }

    fn handshake(&self) -> Handshake<'_> {
        Handshake { decoder: &self.client.decoder, client_config: self.handler.get_info() }
    }
}

/// How long to try HTTP+SSE after streamable HTTP has failed with `error`. `None` if it cannot help.
fn sse_time_limit(error: &HandshakeError) -> Option<Duration> {
    match error {
        _ if error.denies_access() => None,
        HandshakeError::Transport(failure) => match failure.status? {
            // The specification names these as the answers of an HTTP+SSE server.
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
                Some(Duration::MAX)
            }
            _ => Some(UNLIKELY_SSE_TIMEOUT),
        },
        HandshakeError::Refused(_) | HandshakeError::Closed => Some(UNLIKELY_SSE_TIMEOUT),
        HandshakeError::WrongRevision(_) => None,
    }
}

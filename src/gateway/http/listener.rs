//! A TCP listener with optional TLS, and the checks that every request over TCP must pass.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::{error_response, headers};
use crate::api::{Body, Connection};
use crate::auth::token::{self, Holder};
use crate::config::Patterns;
use crate::config::endpoint::with_port;
use crate::config::files;
use crate::config::settings::{self, Layer};
use crate::error::{Error, Result};

/// The time limit for a TLS handshake, and for reading a request's headers.
pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct HttpListener {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    pub address: SocketAddr,
    pub guard: Arc<Guard>,
}

/// Checks the `Host`, `Origin` and `Authorization` headers of each request.
pub struct Guard {
    /// The state directory, which holds the token. `None` if no token is required.
    state: Option<PathBuf>,
    /// The host names that a request may use, in addition to `localhost`, `listen_host` and IP addresses.
    allowed_hosts: Patterns,
    listen_host: String,
}

impl HttpListener {
    /// Relative paths in `config` start from `home`. If `state` is `None`, requests need no token.
    pub async fn open(listen: &str, config: &Layer, home: &Path, state: Option<&Path>) -> Result<Self> {
        let listen = with_port(listen);
        let failed = |cause: std::io::Error| Error::config(format!("cannot listen on {listen}: {cause}"));
        let address = tokio::net::lookup_host(&listen).await.map_err(failed)?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or_else(|| Error::config(format!("{listen} has no address")))?;
        let path_in =
            |setting| config.get(setting).map(|path: String| home.join(path.trim_start_matches("~/")));
        let tls = match (path_in(&settings::TLS_CERT), path_in(&settings::TLS_KEY)) {
            (Some(certificates), Some(key)) => Some(tls_acceptor(&certificates, &key)?),
            (None, None) => None,
            _ => return Err(Error::config("daemon.tlsCert and daemon.tlsKey go together")),
        };
        if !address.ip().is_loopback() {
            if state.is_none() {
                return Err(Error::usage("--no-token is only for a loopback address"));
            }
            if tls.is_none() && !config.effective(&settings::INSECURE) {
                return Err(Error::config(format!(
                    "{listen} is beyond this machine, and the token would travel in the clear"
                ))
                .hint(
                    "set daemon.tlsCert and daemon.tlsKey; or daemon.insecure, on a network that you trust",
                ));
            }
        }
        if let Some(state) = state {
            // Create the token if there is none yet.
            token::get(state, false)?;
        }
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let listen_host = listen.rsplit_once(':').unwrap_or_default().0.to_lowercase();
        let guard = Guard {
            state: state.map(Path::to_owned),
            allowed_hosts: config.effective(&settings::ALLOWED_HOSTS),
            listen_host,
        };
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, tls, guard: Arc::new(guard) })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Accepts connections for ever, and runs `serve` in a new task for each one.
    pub async fn accept_each<F: Future + Send>(
        &self,
        serve: impl Fn(Box<dyn Connection>) -> F + Clone + Send + 'static,
    ) -> std::convert::Infallible {
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // The process has probably run out of file descriptors. Wait for some to be closed.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let tls = self.tls.clone();
            let serve = serve.clone();
            tokio::spawn(async move {
                let stream: Box<dyn Connection> = match tls {
                    Some(tls) => {
                        Box::new(tokio::time::timeout(TIMEOUT, tls.accept(stream)).await.ok()?.ok()?)
                    }
                    None => Box::new(stream),
                };
                serve(stream).await;
                Some(())
            });
        }
    }
}

fn tls_acceptor(certificates: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unreadable =
        |path: &Path, cause| Error::config(format!("cannot read {} as PEM: {cause}", path.display()));
    let read = |path: &Path| {
        files::read_config(path)?
            .ok_or_else(|| Error::config(format!("cannot read {}: there is no such file", path.display())))
    };
    let chain = CertificateDer::pem_slice_iter(read(certificates)?.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|cause| unreadable(certificates, cause))?;
    let key = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes()).map_err(|cause| unreadable(key, cause))?;
    let config =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let config = config
        .map_err(|cause| Error::config(format!("cannot use daemon.tlsCert with daemon.tlsKey: {cause}")))?;
    Ok(Arc::new(config).into())
}

impl Guard {
    /// Returns who has sent a request that may be served, or else the response to it.
    pub fn admit(&self, request: &HeaderMap) -> Result<Holder, Box<Response<Body>>> {
        let forbidden = |message| Box::new(closing(error_response(StatusCode::FORBIDDEN, message)));
        if !self.allows_host(request) {
            return Err(forbidden("this Host is not in daemon.allowedHosts"));
        }
        if !self.allows_origin(request) {
            return Err(forbidden("this Origin is not in daemon.allowedHosts"));
        }
        self.token_holder(request).ok_or_else(|| Box::new(unauthorized()))
    }

    /// Protects against DNS rebinding. A web page can make its own name resolve to this address, but its
    /// requests still carry that name in `Host`.
    fn allows_host(&self, request: &HeaderMap) -> bool {
        let Some(authority) = headers::get(request, HOST.as_str()) else { return false };
        let Some(host) = host_of(&format!("http://{authority}")) else { return false };
        self.is_allowed_name(&host) || host.parse::<IpAddr>().is_ok()
    }

    fn allows_origin(&self, request: &HeaderMap) -> bool {
        if !request.contains_key(ORIGIN) {
            return true;
        }
        let Some(host) = headers::get(request, ORIGIN.as_str()).and_then(host_of) else { return false };
        self.is_allowed_name(&host) || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    fn token_holder(&self, request: &HeaderMap) -> Option<Holder> {
        let Some(state) = &self.state else { return Some(Holder::Owner) };
        let (scheme, credential) = headers::get(request, AUTHORIZATION.as_str())?.split_once(' ')?;
        token::holder(state, credential.trim()).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    }

    fn is_allowed_name(&self, host: &str) -> bool {
        host == "localhost" || host == self.listen_host || self.allowed_hosts.matches(host)
    }
}

pub fn unauthorized() -> Response<Body> {
    let message = "this needs the bearer token that `mcpx auth token` prints";
    let mut response = error_response(StatusCode::UNAUTHORIZED, message);
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    closing(response)
}

/// Closes the connection, so that an unauthorized client cannot hold a file descriptor for ever.
fn closing(mut response: Response<Body>) -> Response<Body> {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

/// The host of a URL, without the brackets around an IPv6 address.
fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned())
}

//! A TCP listener, with the checks that every request through it has to pass.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderMap, Response, StatusCode};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::{headers, refusal};
use crate::api::{Body, Connection};
use crate::auth::token;
use crate::config::Patterns;
use crate::config::endpoint::with_port;
use crate::config::files;
use crate::config::settings::{self, Layer};
use crate::error::{Error, Result};

/// For a TLS handshake, and for a request's headers.
pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct HttpListener {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    pub address: SocketAddr,
    pub guard: Arc<Guard>,
}

pub struct Guard {
    /// Where the token is, if one is needed.
    state: Option<PathBuf>,
    /// The names that it may be reached by, besides `localhost` and addresses.
    hosts: Patterns,
    own_name: String,
}

impl HttpListener {
    /// Files in the settings are relative to `home`.
    pub async fn open(listen: &str, set: &Layer, home: &Path, state: Option<&Path>) -> Result<Self> {
        let listen = with_port(listen);
        let failed = |cause: std::io::Error| Error::config(format!("cannot listen on {listen}: {cause}"));
        let address = tokio::net::lookup_host(&listen).await.map_err(failed)?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or_else(|| Error::config(format!("{listen} has no address")))?;
        let file = |setting| set.get(setting).map(|path: String| home.join(path.trim_start_matches("~/")));
        let tls = match (file(&settings::TLS_CERT), file(&settings::TLS_KEY)) {
            (Some(certificates), Some(key)) => Some(acceptor(&certificates, &key)?),
            (None, None) => None,
            _ => return Err(Error::config("daemon.tlsCert and daemon.tlsKey go together")),
        };
        if !address.ip().is_loopback() {
            if state.is_none() {
                return Err(Error::usage("--no-token is only for a loopback address"));
            }
            if tls.is_none() && !set.effective(&settings::INSECURE) {
                return Err(Error::config(format!(
                    "{listen} is beyond this machine, and the token would travel in the clear"
                ))
                .hint(
                    "set daemon.tlsCert and daemon.tlsKey; or daemon.insecure, on a network that you trust",
                ));
            }
        }
        state.map(|state| token::get(state, false)).transpose()?;
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let own_name = listen.rsplit_once(':').unwrap_or_default().0.to_lowercase();
        let guard = Guard {
            state: state.map(Path::to_owned),
            hosts: set.effective(&settings::ALLOWED_HOSTS),
            own_name,
        };
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, tls, guard: Arc::new(guard) })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Runs `serve` as a task for each connection, for ever.
    pub async fn accept_each<F: Future + Send>(
        &self,
        serve: impl Fn(Box<dyn Connection>) -> F + Clone + Send + 'static,
    ) -> std::convert::Infallible {
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // For want of descriptors, most likely.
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

fn acceptor(certificates: &Path, key: &Path) -> Result<TlsAcceptor> {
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
    Ok(Arc::new(
        config.map_err(|cause| {
            Error::config(format!("cannot use daemon.tlsCert with daemon.tlsKey: {cause}"))
        })?,
    )
    .into())
}

impl Guard {
    /// The refusal that a request gets, if it is not to be served.
    pub fn objection(&self, request: &HeaderMap) -> Option<Response<Body>> {
        let mut response = self.refusal(request)?;
        // A stranger must not hold a descriptor for ever.
        response.headers_mut().insert(CONNECTION, http::HeaderValue::from_static("close"));
        Some(response)
    }

    fn refusal(&self, request: &HeaderMap) -> Option<Response<Body>> {
        let host_of = |url: &str| Some(Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned());
        let is_named = |host: &str| host == "localhost" || host == self.own_name || self.hosts.matches(host);
        // A page can make its own name resolve to this address, but it cannot send another's name.
        let host = headers::get(request, HOST.as_str()).and_then(|host| host_of(&format!("http://{host}")));
        if !host.is_some_and(|host| is_named(&host) || host.parse::<IpAddr>().is_ok()) {
            return Some(refusal(StatusCode::FORBIDDEN, "this Host is not in daemon.allowedHosts"));
        }
        let is_welcome = |host: String| {
            is_named(&host) || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        };
        if request.contains_key(ORIGIN)
            && !headers::get(request, ORIGIN.as_str()).and_then(host_of).is_some_and(is_welcome)
        {
            return Some(refusal(StatusCode::FORBIDDEN, "this Origin is not in daemon.allowedHosts"));
        }
        let given = headers::get(request, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let state = self.state.as_ref()?;
        if given.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer") && token::is_valid(state, given.trim())
        }) {
            return None;
        }
        let mut response =
            refusal(StatusCode::UNAUTHORIZED, "this needs the bearer token that `mcpx auth token` prints");
        response.headers_mut().insert(WWW_AUTHENTICATE, http::HeaderValue::from_static("Bearer"));
        Some(response)
    }
}

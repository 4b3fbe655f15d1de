//! Sets up streamable HTTP for one server, with its headers and its caller's proxy and certificates.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use reqwest::{Certificate, NoProxy, Proxy, Url, redirect};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::http_client::{HttpClient, describe};
use super::seam::Seam;
use crate::config::Env;
use crate::error::{Error, Result};

/// How long a server gets to hear that its session is over.
pub const FAREWELL: Duration = Duration::from_secs(2);
const MOST_REQUESTS: usize = 256;
const MOST_REDIRECTS: usize = 5;

/// A way to open transports to the server, which share their connections.
pub fn opener(
    url: &str,
    headers: &[(String, String)],
    env: &Env,
    seam: &Arc<Seam>,
) -> Result<impl Fn() -> StreamableHttpClientTransport<HttpClient> + use<>> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        parsed.ok_or_else(|| Error::config("its url is not valid").hint("write it as https://HOST/PATH"))?;
    let client = HttpClient {
        http: client(&url, env).map_err(|cause| describe(&cause.without_url()))?,
        seam: seam.clone(),
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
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

fn client(url: &Url, env: &Env) -> reqwest::Result<reqwest::Client> {
    #[allow(
        deprecated,
        reason = "the other provider is a large C library, which every command would pay to load"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let origin = url.origin();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("mcpx/", env!("CARGO_PKG_VERSION")))
        .retry(reqwest::retry::never())
        .no_proxy()
        // Any header may be a credential, so none follows a redirect to another origin.
        .redirect(redirect::Policy::custom(move |attempt| {
            let is_safe = attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
            if is_safe { attempt.follow() } else { attempt.stop() }
        }));
    let variable = |name: &str| env.non_empty(name).or_else(|| env.non_empty(&name.to_uppercase()));
    let proxy = variable(&format!("{}_proxy", url.scheme())).or_else(|| variable("all_proxy"));
    if let Some(proxy) = proxy {
        let direct = format!("localhost,127.0.0.0/8,::1,{}", variable("no_proxy").unwrap_or_default());
        builder = builder.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_string(&direct)));
    }
    let bundles = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]
        .into_iter()
        .filter_map(|name| std::fs::read(env.non_empty(name)?).ok());
    match url.scheme() {
        // Loading the system's roots takes longer than a local server's whole start.
        "http" if proxy.is_none() => builder.tls_certs_only([]),
        _ => builder
            .tls_certs_merge(bundles.flat_map(|pem| Certificate::from_pem_bundle(&pem).unwrap_or_default())),
    }
    .build()
}

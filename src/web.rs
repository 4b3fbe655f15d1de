//! Builds HTTP clients. Each client is for one origin, and uses a caller's proxy and certificates.

use reqwest::{Certificate, NoProxy, Proxy, Response, Url, redirect};

use crate::config::Env;
use crate::error::{Error, Result};

const MAX_REDIRECTS: usize = 5;

pub fn client(url: &str, env: &Env) -> Result<reqwest::Client> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        parsed.ok_or_else(|| Error::config("its url is not valid").hint("write it as https://HOST/PATH"))?;
    build(&url, env).map_err(|cause| describe(&cause.without_url()))
}

/// Like `client`, for the daemon. Building a client reads the system's certificates.
pub async fn client_in_background(url: &str, env: &Env) -> Result<reqwest::Client> {
    let url = url.to_owned();
    let env = env.clone();
    crate::blocking::run(move || client(&url, &env)).await
}

/// Converts an error to its innermost cause. The outer errors of the HTTP libraries mean little to a user.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Error::failed(causes.last().unwrap_or(error).to_string())
}

/// The origin of a failed request. The path and the query are left out, because they may contain a key.
pub fn origin_of(error: &reqwest::Error) -> String {
    error.url().map_or_else(|| "it".into(), |url| url.origin().ascii_serialization())
}

/// Reads the whole body. Returns `None` as soon as the body is known to be larger than `limit`.
pub async fn body(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    let declared_length = response.content_length().unwrap_or(0);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit || declared_length > limit as u64 {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

fn build(url: &Url, env: &Env) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("mcpx/", env!("CARGO_PKG_VERSION")))
        .retry(reqwest::retry::never())
        // Keep idle connections open. A remote daemon treats a command as finished when its last
        // connection closes.
        .pool_idle_timeout(None)
        .no_proxy()
        // Any header may be a credential, so never follow a redirect to another origin.
        .redirect(redirect::Policy::custom(move |attempt| {
            let is_safe = attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
            if is_safe { attempt.follow() } else { attempt.stop() }
        }));
    let variable = |name: &str| env.non_empty(name).or_else(|| env.non_empty(&name.to_uppercase()));
    let proxy = variable(&format!("{}_proxy", url.scheme())).or_else(|| variable("all_proxy"));
    if let Some(proxy) = proxy {
        let bypass = format!("localhost,127.0.0.0/8,::1,{}", variable("no_proxy").unwrap_or_default());
        builder = builder.proxy(Proxy::all(proxy)?.no_proxy(NoProxy::from_string(&bypass)));
    }
    if url.scheme() == "http" && proxy.is_none() {
        // No certificates are needed. Loading the system's takes longer than starting a local server.
        return builder.tls_certs_only([]).build();
    }
    builder.tls_certs_merge(extra_certificates(env)).build()
}

/// The certificates in the files that the caller's environment names. Unreadable files are skipped.
fn extra_certificates(env: &Env) -> Vec<Certificate> {
    let mut certificates = Vec::new();
    for variable in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        if let Some(path) = env.non_empty(variable)
            && let Ok(Some(pem)) = crate::config::files::read_config(path.as_ref())
        {
            certificates.extend(Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default());
        }
    }
    certificates
}

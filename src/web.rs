//! An HTTP client for one origin, with a caller's proxy and certificates.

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

/// An error's innermost cause, which is the one that means something to a user.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Error::failed(causes.last().unwrap_or(error).to_string())
}

/// Where a failed request went, without the path and query, which may hold a key.
pub fn origin_of(error: &reqwest::Error) -> String {
    error.url().map_or_else(|| "it".into(), |url| url.origin().ascii_serialization())
}

/// The whole body, or `None` as soon as it is known to be larger than `limit`.
pub async fn body(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    let declared = response.content_length().unwrap_or(0);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit || declared > limit as u64 {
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
        // To a daemon, a command lasts as long as one of its connections does.
        .pool_idle_timeout(None)
        .no_proxy()
        // Any header may be a credential, so none follows a redirect to another origin.
        .redirect(redirect::Policy::custom(move |attempt| {
            let is_safe = attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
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
        .filter_map(|name| crate::config::files::read_config(env.non_empty(name)?.as_ref()).ok()?);
    match url.scheme() {
        // Loading the system's roots takes longer than a local server's whole start.
        "http" if proxy.is_none() => builder.tls_certs_only([]),
        _ => builder.tls_certs_merge(
            bundles.flat_map(|pem| Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default()),
        ),
    }
    .build()
}

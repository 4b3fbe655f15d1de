//! The way to a daemon over TCP.

use std::sync::OnceLock;

use bytes::Bytes;
use url::Url;

use super::{AGENT, PREFIX};
use crate::config::Env;
use crate::error::{Error, Kind, Result};
use crate::web;

pub struct Remote {
    url: Url,
    token: Option<String>,
    /// For its proxy and certificates. It is not sent.
    env: Env,
    http: OnceLock<Result<reqwest::Client>>,
}

impl Remote {
    pub fn new(url: Url, token: Option<&str>, env: &Env) -> Self {
        Self {
            url,
            token: token.map(|token| token.trim().to_owned()),
            env: env.clone(),
            http: OnceLock::new(),
        }
    }

    pub(super) async fn post(&self, operation: &str, body: Bytes) -> Result<http::Response<reqwest::Body>> {
        let http = self.http.get_or_init(|| web::client(self.url.as_str(), &self.env)).clone()?;
        let place = self.url.origin().ascii_serialization();
        if self.token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(needs_token(&place));
        }
        let mut url = self.url.clone();
        url.set_path(&format!("{}{PREFIX}{operation}", self.url.path().trim_end_matches('/')));
        let request = http.post(url);
        // Without the slash that would make the daemon give way to a newer client.
        let request = request.header(http::header::USER_AGENT, AGENT.trim_end_matches('/')).body(body);
        let response =
            self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await.map_err(
                |cause| {
                    let (doing, hint) = match cause.is_connect() {
                        true if self.url.scheme() == "https" => (
                            "cannot connect to",
                            "check MCPX_DAEMON_ENDPOINT; for a certificate of your own, set SSL_CERT_FILE",
                        ),
                        true => (
                            "cannot connect to",
                            "check MCPX_DAEMON_ENDPOINT, and that the daemon there has daemon.listen",
                        ),
                        false if self.url.scheme() == "http" => (
                            "lost",
                            "the request may have run, so it was not sent again; a daemon with TLS needs https://",
                        ),
                        false => ("lost", "the request may have run, so it was not sent again"),
                    };
                    web::describe(&cause.without_url())
                        .about(format!("{doing} the daemon at {place}"))
                        .hint(hint)
                },
            )?;
        match response.status() {
            http::StatusCode::UNAUTHORIZED => Err(needs_token(&place)),
            _ if response
                .headers()
                .get(http::header::CONTENT_TYPE)
                .is_some_and(|kind| kind == "application/x-ndjson") =>
            {
                Ok(response.into())
            }
            status => Err(Error::failed(format!("{place} answers HTTP {status}, and not as a daemon does"))
                .hint(
                    "check MCPX_DAEMON_ENDPOINT, and that its name is in that daemon's daemon.allowedHosts",
                )),
        }
    }
}

fn needs_token(place: &str) -> Error {
    Error::new(Kind::LoginNeeded, format!("the daemon at {place} needs its token"))
        .hint("set MCPX_DAEMON_TOKEN to what `mcpx auth token` prints there")
}

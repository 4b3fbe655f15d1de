//! Sends requests to a daemon over TCP.

use std::sync::OnceLock;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::StatusCode;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http_body_util::BodyExt;
use url::Url;

use super::transport::{RemoteDaemon, ReplyBody};
use super::{AGENT, PREFIX};
use crate::config::Env;
use crate::error::{Error, Kind, Result};
use crate::web;

pub struct Remote {
    url: Url,
    token: Option<String>,
    /// Supplies the proxy and certificate settings. These variables are not sent to the daemon.
    env: Env,
    http: OnceLock<Result<reqwest::Client>>,
}

impl RemoteDaemon for Remote {
    fn post(&self, operation: &'static str, body: Bytes) -> BoxFuture<'_, Result<ReplyBody>> {
        Box::pin(self.send(operation, body))
    }
}

impl Remote {
    pub fn new(url: Url, token: Option<&str>, env: &Env) -> Self {
        let token = token.map(|token| token.trim().to_owned());
        Self { url, token, env: env.clone(), http: OnceLock::new() }
    }

    async fn send(&self, operation: &str, body: Bytes) -> Result<ReplyBody> {
        let http = self.http.get_or_init(|| web::client(self.url.as_str(), &self.env)).clone()?;
        let mut url = self.url.clone();
        url.set_path(&format!("{}{PREFIX}{operation}", self.url.path().trim_end_matches('/')));
        // The user agent has no version, because a daemon retires when it sees a newer client.
        let mut request = http.post(url).header(USER_AGENT, AGENT.trim_end_matches('/')).body(body);
        if let Some(token) = &self.token {
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(self.token_error());
            }
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(|cause| self.network_error(cause))?;
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            return Err(self.token_error());
        }
        if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != "application/x-ndjson") {
            let message = format!("{} answers HTTP {status}, and not as a daemon does", self.origin());
            let hint =
                "check MCPX_DAEMON_ENDPOINT, and that its name is in that daemon's daemon.allowedHosts";
            return Err(Error::failed(message).hint(hint));
        }
        Ok(reqwest::Body::from(response).map_err(Into::into).boxed_unsync())
    }

    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    fn token_error(&self) -> Error {
        Error::new(Kind::LoginNeeded, format!("the daemon at {} needs its token", self.origin()))
            .hint("set MCPX_DAEMON_TOKEN to what `mcpx auth token` prints there")
    }

    fn network_error(&self, cause: reqwest::Error) -> Error {
        let action = if cause.is_connect() { "cannot connect to" } else { "lost" };
        let hint = match (cause.is_connect(), self.url.scheme()) {
            (true, "https") => "check MCPX_DAEMON_ENDPOINT; for a certificate of your own, set SSL_CERT_FILE",
            (true, _) => "check MCPX_DAEMON_ENDPOINT, and that the daemon there has daemon.listen",
            (false, "http") => {
                "the request may have run, so it was not sent again; a daemon with TLS needs https://"
            }
            (false, _) => "the request may have run, so it was not sent again",
        };
        web::describe(&cause.without_url())
            .about(format!("{action} the daemon at {}", self.origin()))
            .hint(hint)
    }
}

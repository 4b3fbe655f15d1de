//! An HTTP service as a source: each operation of its OpenAPI description is a tool.
//!
//! The spec is read when the source starts, never during a call. The spec is not trusted, so credentials go
//! only to an origin that the config names. No argument can change that origin, or move the request out of
//! its base path.

mod arguments;
mod body;
mod documents;
mod endpoint;
mod fetch;
#[cfg(test)]
mod fuzz;
mod headers;
mod import;
mod location;
mod operation;
mod parameter;
mod payload;
mod request;
mod response;
mod schemas;
mod security;
mod sender;
mod servers;
mod style;
mod yaml;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::RequestBuilder;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

pub use self::endpoint::ApiEndpoint;
pub use self::import::{Import, Report};
use self::response::Response;
use self::security::Credential;
pub use self::sender::Sender;
use super::{Context, Request, Source, SourceInfo, StartOptions};
use crate::auth::Bearer;
use crate::blocking;
use crate::catalog::Listing;
use crate::config::Env;
use crate::config::api::is_url;
use crate::config::choices::LogLevel;
use crate::config::secret::mask_word;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::source::Definition;
use crate::source::tracer::traced_start;
use crate::web;

const MAX_REPLY: usize = 16 << 20;
/// The shortest wait after a 429, even if the service asks for none.
const MIN_WAIT: Duration = Duration::from_secs(1);

pub struct OpenApi {
    definition: Arc<Definition>,
    service: ApiEndpoint,
    env: Env,
    import: Mutex<Option<Arc<Import>>>,
    sender: Sender,
    /// `None` if its entry has no `oauth` block.
    bearer: Option<Bearer>,
    stopped: CancellationToken,
}

impl OpenApi {
    pub fn new(service: &ApiEndpoint, launch: &StartOptions) -> Self {
        let (import, stopped) = Default::default();
        let definition = launch.definition.clone();
        let env = launch.base_env.clone();
        let sender = Sender::new(&service.api, &env, &definition.tls);
        let bearer = definition.bearer(launch.vault, &env).ok();
        Self { definition, service: service.clone(), env, import, sender, bearer, stopped }
    }

    fn loaded(&self) -> Option<Arc<Import>> {
        lock(&self.import).clone()
    }

    async fn listing(&self, context: &Context) -> Result<Listing> {
        let loaded = self.loaded();
        let api = &self.service.api;
        // Only a URL needs fetching again. Editing a local file changes the definition, which starts a new
        // instance.
        let fresh = match &loaded {
            Some(_) if !is_url(&api.spec) => None,
            _ => {
                let etag = loaded.as_ref().and_then(|loaded| loaded.etag.clone());
                let sender = Sender::new(api, &self.env, &self.definition.tls);
                Import::load(&self.service, sender, &self.definition.secrets, etag, context).await?
            }
        };
        let Some(import) = fresh else {
            return Ok(loaded.map(|loaded| loaded.listing.clone()).unwrap_or_default());
        };
        if api.has_credentials() && !import.is_pinned {
            return Err(Error::config(
                "auth and headers need a baseUrl, so that no change to the spec can send them elsewhere",
            )
            .hint(format!(
                "add \"baseUrl\": \"{}\" to its entry, if that is where they belong",
                import.server?
            )));
        }
        if api.oauth.as_ref().is_some_and(|oauth| !oauth.names_endpoints()) {
            let hint = match &import.oauth_keys {
                Some(keys) => {
                    format!("its spec says {keys}; add that to oauth, if you trust those addresses")
                }
                None => "add authorizationUrl and tokenUrl to oauth, or authServerMetadataUrl".to_owned(),
            };
            return Err(Error::config(
                "oauth must give the issuer's addresses, so that no change to the spec can send you elsewhere",
            )
            .hint(hint));
        }
        let skipped = import.report.skipped.iter().map(|cause| format!("skipped {cause}"));
        for warning in skipped.chain(import.report.warnings.iter().cloned()) {
            self.definition.log(LogLevel::Warning, "spec", &warning);
        }
        let listing = import.listing.clone();
        *lock(&self.import) = Some(import.into());
        Ok(listing)
    }

    async fn send(&self, request: Request, context: &Context) -> Result<Box<RawValue>> {
        let (Request::Tool { name, args, .. }, Some(import)) = (request, self.loaded()) else {
            return Err(Error::new(Kind::NotFound, "an API has only tools"));
        };
        let gone = || Error::new(Kind::NotFound, format!("its spec no longer has {name}"));
        let operation = import.operations.get(&name).ok_or_else(gone)?;
        let api = &self.service.api;
        let server = operation.server.as_ref().map_err(Error::clone)?;
        let is_default_origin = import.server.as_ref().is_ok_and(|usual| usual.origin() == server.origin());
        let size = args.unparsed_size();
        let build = {
            let client = context.with_deadline(self.sender.client(server)).await??;
            let import = import.clone();
            let name = name.clone();
            let server = server.clone();
            let api = is_default_origin.then(|| api.clone());
            move || {
                request::build(&client, &import.operations[&name], &server, api.as_ref(), args.into_value()?)
            }
        };
        let request = context.with_deadline(blocking::run_if_large(size, build)).await??;
        let bearer = self.bearer.as_ref().filter(|_| is_default_origin);
        let sending = self.send_until_accepted(request, &operation.credentials, bearer, context);
        let outcome = context.with_deadline(self.stopped.run_until_cancelled(sending)).await?;
        let response =
            outcome.ok_or_else(|| Error::failed("it was stopped during the call, which may have run"))??;
        let is_denied = matches!(response.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let hint = match response.status {
            _ if is_denied && !api.has_credentials() && import.oauth_keys.is_some() => {
                "no credentials were sent; give its entry auth, or an oauth block with your clientId"
            }
            _ if is_denied && !api.has_credentials() => {
                "no credentials were sent; give its entry auth or headers"
            }
            _ if is_denied && !is_default_origin => {
                "this operation has a server of its own, and credentials go only to baseUrl's origin"
            }
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND if response.url.path().contains("%2F") => {
                "a slash in the path was sent as %2F; if the service needs it unchanged, set keepSlashes (--keep-slashes)"
            }
            _ => "",
        };
        Ok(blocking::run(move || response.into_result(&name, hint, &import.secrets)).await)
    }

    /// Headers are left out of a trace, since any of them may be a credential.
    async fn send_traced(
        &self,
        mut request: RequestBuilder,
        credentials: &[Credential],
        context: &Context,
    ) -> Result<Response> {
        for (name, value) in context.trace_context() {
            if let Ok(value) = HeaderValue::try_from(value) {
                request = request.header(name, value);
            }
        }
        let Some(tracer) = &context.tracer else {
            return self.sender.send(request, credentials, MAX_REPLY).await;
        };
        if let Some(Ok(built)) = request.try_clone().map(RequestBuilder::build) {
            let body = built.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
            tracer.sent(&format!(
                "{} {} {}",
                built.method(),
                mask_word(built.url().as_str()),
                traced_start(body)
            ));
        }
        let response = self.sender.send(request, credentials, MAX_REPLY).await?;
        tracer.received(&format!("{} {}", response.status, traced_start(&response.body)));
        Ok(response)
    }

    /// After a 401 or a 429 the service has done nothing. So the request is sent again: once with a new token,
    /// and after each wait that the service asks for and the deadline allows.
    async fn send_until_accepted(
        &self,
        request: RequestBuilder,
        credentials: &[Credential],
        bearer: Option<&Bearer>,
        context: &Context,
    ) -> Result<Response> {
        let mut token = match bearer {
            Some(bearer) => bearer.token().await?,
            None => None,
        };
        let mut may_renew = true;
        loop {
            let attempt = request.try_clone().expect("its body is in memory").headers(authorization(&token)?);
            let response = self.send_traced(attempt, credentials, context).await?;
            if response.is_redirected {
                return Ok(response);
            }
            if response.status == StatusCode::TOO_MANY_REQUESTS
                && let Some(wait) = web::retry_after(&response.headers).map(|wait| wait.max(MIN_WAIT))
                && wait < context.time_left().await
            {
                tokio::time::sleep(wait).await;
                continue;
            }
            let Some(bearer) = bearer else { return Ok(response) };
            if response.status == StatusCode::UNAUTHORIZED
                && std::mem::take(&mut may_renew)
                && let Some(new_token) = bearer.renew(token.clone()).await?
            {
                token = Some(new_token);
                continue;
            }
            return match bearer.login_needed(response.status, response.header(header::WWW_AUTHENTICATE)) {
                Some(error) => Err(error),
                None => Ok(response),
            };
        }
    }
}

fn authorization(token: &Option<String>) -> Result<HeaderMap> {
    let Some(token) = token else { return Ok(HeaderMap::new()) };
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::new(Kind::LoginNeeded, "its token cannot be sent in a header"))?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(header::AUTHORIZATION, value)]))
}

impl Source for OpenApi {
    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Listing>> {
        self.listing(context).boxed()
    }

    fn call<'a>(&'a self, request: Request, context: &'a Context) -> BoxFuture<'a, Result<Box<RawValue>>> {
        self.send(request, context).boxed()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.stopped.cancel();
        ready(()).boxed()
    }

    fn info(&self) -> SourceInfo {
        SourceInfo::default()
    }
}

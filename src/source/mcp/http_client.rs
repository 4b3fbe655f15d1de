//! The requests that rmcp's HTTP transport makes, with every reply passed through the seam.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use reqwest::{RequestBuilder, Response};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_SESSION_ID, JSON_MIME_TYPE,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};

use super::seam::{self, Seam};
use crate::api::{self, MESSAGE_LIMIT};
use crate::auth::Bearer;
use crate::display::one_line;
use crate::error::{Error, Kind};
use crate::web;

/// A longer body is a web page, not an explanation.
const EXPLANATION_LIMIT: usize = 400;

pub type Failure = StreamableHttpError<Error>;
pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub struct HttpClient {
    pub http: reqwest::Client,
    pub seam: Arc<Seam>,
    /// `None` for a server with an `Authorization` header of its own.
    pub bearer: Option<Arc<Bearer>>,
}

/// A transport's error as one for users.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> Error {
    match error.downcast_ref() {
        Some(Failure::Client(error)) => error.clone(),
        _ => web::describe(error),
    }
}

fn unreachable(cause: reqwest::Error) -> Failure {
    let place = web::origin_of(&cause);
    let error = if cause.is_connect() {
        describe(&cause.without_url())
            .about(format!("cannot connect to {place}"))
            .hint("check its url, and that it is up")
    } else {
        describe(&cause.without_url()).about(format!("lost the connection to {place}"))
    };
    Failure::Client(error)
}

impl HttpClient {
    /// Sends it with the login's token. A 401 means that nothing was done, so it goes once more with a new one.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let Some(bearer) = &self.bearer else { return request.send().await.map_err(unreachable) };
        let attempt = async |token: &Option<String>| {
            let request = request.try_clone().expect("its body is bytes");
            token.iter().fold(request, RequestBuilder::bearer_auth).send().await.map_err(unreachable)
        };
        let challenge = |response: &Response| {
            let all: Vec<_> = response
                .headers()
                .get_all(WWW_AUTHENTICATE)
                .iter()
                .filter_map(|value| value.to_str().ok())
                .collect();
            Some(all.join(", ")).filter(|challenge| !challenge.is_empty())
        };
        let token = bearer.token().await.map_err(Failure::Client)?;
        let mut response = attempt(&token).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            bearer.challenged(challenge(&response).as_deref());
            if let renewed @ Some(_) = bearer.renewed(token).await.map_err(Failure::Client)? {
                response = attempt(&renewed).await?;
            }
        }
        let challenge = challenge(&response);
        match bearer.login_needed(response.status(), challenge.as_deref()) {
            // With no challenge it may well want a key in another header, and its own words say so.
            Some(mut error) if challenge.is_none() => {
                let said = quotable(&String::from_utf8_lossy(&body(response).await?));
                error.message += &format!(", or to give it a key in \"headers\"{said}");
                Err(Failure::Client(error))
            }
            Some(error) => Err(Failure::Client(error)),
            None => Ok(response),
        }
    }

    pub fn request(
        &self,
        method: Method,
        uri: &str,
        session: Option<&str>,
        headers: Headers,
    ) -> RequestBuilder {
        let request = self.http.request(method, uri).headers(headers.into_iter().collect());
        let request = request.header(ACCEPT, format!("{JSON_MIME_TYPE}, {EVENT_STREAM_MIME_TYPE}"));
        session.into_iter().fold(request, |request, session| request.header(HEADER_SESSION_ID, session))
    }

    /// Ends the instance. rmcp could open a new session by itself, but no one would learn that the
    /// old one's state was lost.
    fn expired(&self) -> Failure {
        self.seam.closed.cancel();
        Failure::Client(Error::new(Kind::Stopping, "it no longer knows the session"))
    }

    /// The response's events. `awaited` is the request to fail if one of them is too large.
    pub fn events(&self, response: Response, awaited: Option<i64>) -> Events {
        let seam = self.seam.clone();
        let unframed = Arc::new(AtomicUsize::new(0));
        let counted = unframed.clone();
        let bytes = response
            .bytes_stream()
            .map(|chunk| chunk.map_err(reqwest::Error::without_url))
            .take_while(move |chunk| {
                let before =
                    counted.fetch_add(chunk.as_ref().map_or(0, |chunk| chunk.len()), Ordering::Relaxed);
                std::future::ready(before <= MESSAGE_LIMIT)
            });
        let framed = unframed.clone();
        let events = SseStream::from_bytes_stream(bytes).flat_map(move |event| {
            framed.store(0, Ordering::Relaxed);
            stream::iter(match event {
                Err(error) => vec![Err(error)],
                Ok(event) if event.event.as_deref() == Some("endpoint") => vec![Ok(event)],
                Ok(mut event) => {
                    let messages = event
                        .data
                        .take()
                        .map(|data| seam.decode(data.into_bytes(), awaited).messages)
                        .unwrap_or_default();
                    // The event's id and retry time count even when it carries no message.
                    let carried = messages.iter().map(|message| Ok(as_event(message)));
                    [Ok(event)].into_iter().chain(carried).collect()
                }
            })
        });
        let refusal =
            stream::once(async move { awaited.filter(|_| unframed.load(Ordering::Relaxed) > MESSAGE_LIMIT) });
        events.chain(refusal.filter_map(async |id| Some(Ok(as_event(&seam::too_large(id?)))))).boxed()
    }
}

fn as_event(message: &ServerJsonRpcMessage) -> Sse {
    Sse::default().data(serde_json::to_string(message).unwrap_or_default())
}

pub fn is_event_stream(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| {
        kind.as_bytes().to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE.as_bytes())
    })
}

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let body = web::body(&mut response, MESSAGE_LIMIT).await.map_err(unreachable)?;
    body.ok_or_else(|| Failure::Client(api::too_large("its reply")))
}

/// A colon and the server's explanation, unless that is empty, long or a web page.
fn quotable(explanation: &str) -> String {
    let text = one_line(explanation);
    if (1..EXPLANATION_LIMIT).contains(&text.len()) && !text.starts_with('<') {
        format!(": {text}")
    } else {
        String::new()
    }
}

pub fn refusal(status: StatusCode, explanation: &str) -> Failure {
    let error = Error::failed(format!("HTTP {status}{}", quotable(explanation)));
    Failure::Client(match status.as_u16() {
        300..=399 => {
            error.hint("it redirects to another origin; if that is expected, put that address in its url")
        }
        401 | 403 => {
            error.hint("give it a valid token in \"headers\", as in \"Authorization\": \"Bearer ${TOKEN}\"")
        }
        404 | 405 => error.hint("its url must be an MCP endpoint, which usually ends in /mcp or /sse"),
        _ => error,
    })
}

impl StreamableHttpClient for HttpClient {
    type Error = Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        self.seam.sending(&message);
        let request = self
            .request(Method::POST, &uri, session.as_deref(), headers)
            .header(CONTENT_TYPE, JSON_MIME_TYPE);
        let response = self.send(request.body(serde_json::to_vec(&message)?)).await?;
        let status = response.status();
        let had_session = session.is_some();
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE) && had_session {
            return Err(self.expired());
        }
        let awaited = match message {
            JsonRpcMessage::Request(request) => {
                if let RequestId::Number(id) = request.id {
                    Some(id)
                } else {
                    None
                }
            }
            _ => None,
        };
        if status == StatusCode::ACCEPTED || (status.is_success() && awaited.is_none()) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session =
            response.headers().get(HEADER_SESSION_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        if status.is_success() && is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(self.events(response, awaited), session));
        }
        let body = body(response).await?;
        // What the TypeScript SDK's examples, and the servers made from them, say after a restart.
        if status == StatusCode::BAD_REQUEST
            && had_session
            && String::from_utf8_lossy(&body).to_lowercase().contains("session")
        {
            return Err(self.expired());
        }
        let decoded = self.seam.decode(body, awaited);
        let is_about_access =
            matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND);
        let reply = match (decoded.messages.into_iter().next_back(), awaited) {
            (Some(JsonRpcMessage::Error(error)), _) if is_about_access && error.id.is_none() => {
                return Err(refusal(status, &error.error.message));
            }
            // This response answers this request, whatever id the server put in its error.
            (Some(JsonRpcMessage::Error(error)), Some(id)) => {
                JsonRpcMessage::error(error.error, Some(RequestId::Number(id)))
            }
            _ if !status.is_success() => return Err(refusal(status, &decoded.noise.concat())),
            (Some(reply @ JsonRpcMessage::Response(_)), _) => reply,
            (_, id) => seam::unreadable(id.unwrap_or_default()),
        };
        Ok(StreamableHttpPostResponse::Json(reply, session))
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, Failure> {
        let request = self.request(Method::GET, &uri, session.as_deref(), headers);
        let request =
            last_event.into_iter().fold(request, |request, id| request.header(HEADER_LAST_EVENT_ID, id));
        let response = self.send(request).await?;
        match response.status() {
            status if status.is_success() && is_event_stream(&response) => Ok(self.events(response, None)),
            status if status.is_server_error() => Err(refusal(status, "")),
            // Also for a 404, which many servers give for any GET. An expired session shows on the next POST.
            _ => Err(Failure::ServerDoesNotSupportSse),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        self.send(self.request(Method::DELETE, &uri, Some(&session), headers)).await.map(drop)
    }
}

//! Makes the HTTP requests for rmcp's streamable HTTP transport and for `sse.rs`. Adds the login's
//! token to each request, and passes each reply through the decoder.

use std::collections::HashMap;
use std::fmt;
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

use super::decoder::Decoder;
use super::encoder::Encoded;
use super::errors;
use crate::api::{self, MESSAGE_LIMIT};
use crate::auth::Bearer;
use crate::display::one_line;
use crate::error::{Error, Kind};
use crate::web;

/// An error response with a longer body is probably a web page, and is not quoted.
const MAX_EXPLANATION_LENGTH: usize = 400;
/// A server chooses how long to wait before its event stream is opened again, but no less than this.
const MIN_RECONNECT_DELAY_MS: u64 = 500;

pub type HttpError = StreamableHttpError<TransportError>;
pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub struct HttpClient {
    pub http: reqwest::Client,
    pub decoder: Arc<Decoder>,
    /// `None` if the server's config has an `Authorization` header.
    pub bearer: Option<Arc<Bearer>>,
}

/// A message could not be delivered.
#[derive(Debug, Clone)]
pub struct TransportError {
    pub error: Error,
    /// The status that the server refused the request with, if it did.
    pub status: Option<StatusCode>,
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for TransportError {}

/// Converts the error of any transport. rmcp passes these on without their type.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> TransportError {
    match error.downcast_ref() {
        Some(HttpError::Client(error)) => error.clone(),
        _ => TransportError { error: web::describe(error), status: None },
    }
}

fn client_error(error: Error) -> HttpError {
    HttpError::Client(TransportError { error, status: None })
}

fn connection_error(cause: reqwest::Error) -> HttpError {
    let origin = web::origin_of(&cause);
    let never_connected = cause.is_connect();
    let error = web::describe(&cause.without_url());
    client_error(if never_connected {
        error.about(format!("cannot connect to {origin}")).hint("check its url, and that it is up")
    } else {
        error.about(format!("lost the connection to {origin}"))
    })
}

/// The response's `WWW-Authenticate` headers, joined into one.
fn challenge_of(response: &Response) -> Option<String> {
    let headers = response.headers().get_all(WWW_AUTHENTICATE);
    let values: Vec<_> = headers.iter().filter_map(|value| value.to_str().ok()).collect();
    let challenge = values.join(", ");
    (!challenge.is_empty()).then_some(challenge)
}

impl HttpClient {
    /// Sends a request with the login's token. After a 401 the server has done nothing, so it is safe
    /// to renew the token and send the request once more.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, HttpError> {
        let Some(bearer) = &self.bearer else { return request.send().await.map_err(connection_error) };
        let send_with = async |token: Option<&str>| {
            let mut request = request.try_clone().expect("the body is not a stream");
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            request.send().await.map_err(connection_error)
        };
        let token = bearer.token().await.map_err(client_error)?;
        let mut response = send_with(token.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            bearer.record_challenge(challenge_of(&response).as_deref());
            if let Some(new_token) = bearer.renew(token).await.map_err(client_error)? {
                response = send_with(Some(&new_token)).await?;
            }
        }

        let status = response.status();
        let challenge = challenge_of(&response);
        let Some(mut error) = bearer.login_needed(status, challenge.as_deref()) else { return Ok(response) };
        if challenge.is_none() {
            // A server that sends no challenge may want a key in another header. Its body often says so.
            let explanation = quoted_explanation(&String::from_utf8_lossy(&read_body(response).await?));
            error.message += &format!(", or to give it a key in \"headers\"{explanation}");
        }
        Err(HttpError::Client(TransportError { error, status: Some(status) }))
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
        match session {
            Some(session) => request.header(HEADER_SESSION_ID, session),
            None => request,
        }
    }

    /// Ends the instance. rmcp could open a new session by itself, but then the caller would not learn
    /// that the state of the old session was lost.
    fn session_expired(&self) -> HttpError {
        self.decoder.closed.cancel();
        client_error(Error::new(Kind::Stopping, "it no longer knows the session"))
    }

    /// The decoded events of a response. If an event is over the size limit, the stream ends, and the
    /// request `request_id` fails.
    pub fn events(&self, response: Response, request_id: Option<i64>) -> Events {
        // The number of bytes that have arrived since the last complete event.
        let event_size = Arc::new(AtomicUsize::new(0));

        let size = event_size.clone();
        let chunks = response.bytes_stream().map(|chunk| chunk.map_err(reqwest::Error::without_url));
        let chunks = chunks.take_while(move |chunk| {
            let chunk_size = chunk.as_ref().map_or(0, |chunk| chunk.len());
            let size_before = size.fetch_add(chunk_size, Ordering::Relaxed);
            std::future::ready(size_before <= MESSAGE_LIMIT)
        });

        let size = event_size.clone();
        let decoder = self.decoder.clone();
        let events = SseStream::from_bytes_stream(chunks).then(move |event| {
            size.store(0, Ordering::Relaxed);
            let decoder = decoder.clone();
            async move {
                stream::iter(match event {
                    Ok(event) => {
                        decode_event(event, &decoder, request_id).await.into_iter().map(Ok).collect()
                    }
                    Err(error) => vec![Err(error)],
                })
            }
        });

        let final_error = async move {
            let id = request_id?;
            let is_too_large = event_size.load(Ordering::Relaxed) > MESSAGE_LIMIT;
            is_too_large.then(|| Ok(to_event(&errors::reply_too_large(id))))
        };
        events.flatten().chain(stream::once(final_error).filter_map(std::future::ready)).boxed()
    }
}

/// Replaces an event's data with one further event for each message in it. The original event stays,
/// because rmcp needs its id and its retry time.
async fn decode_event(mut event: Sse, decoder: &Arc<Decoder>, request_id: Option<i64>) -> Vec<Sse> {
    event.retry = event.retry.map(|ms| ms.max(MIN_RECONNECT_DELAY_MS));
    if event.event.as_deref() == Some("endpoint") {
        return vec![event];
    }
    let Some(data) = event.data.take() else { return vec![event] };
    let mut events = vec![event];
    events.extend(decoder.decode(data.into_bytes(), request_id).await.messages.iter().map(to_event));
    events
}

fn to_event(message: &ServerJsonRpcMessage) -> Sse {
    Sse::default().data(serde_json::to_string(message).unwrap_or_default())
}

pub fn is_event_stream(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| {
        kind.as_bytes().to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE.as_bytes())
    })
}

async fn read_body(mut response: Response) -> Result<Vec<u8>, HttpError> {
    let body = web::body(&mut response, MESSAGE_LIMIT).await.map_err(connection_error)?;
    body.ok_or_else(|| client_error(api::too_large("its reply")))
}

/// Returns ": EXPLANATION" to append to a message, or nothing if the explanation is empty, long or HTML.
fn quoted_explanation(explanation: &str) -> String {
    let text = one_line(explanation);
    if (1..MAX_EXPLANATION_LENGTH).contains(&text.len()) && !text.starts_with('<') {
        format!(": {text}")
    } else {
        String::new()
    }
}

pub fn status_error(status: StatusCode, explanation: &str) -> HttpError {
    let error = Error::failed(format!("HTTP {status}{}", quoted_explanation(explanation)));
    let error = match status.as_u16() {
        300..=399 => {
            error.hint("it redirects to another origin; if that is expected, put that address in its url")
        }
        401 | 403 => {
            error.hint("give it a valid token in \"headers\", as in \"Authorization\": \"Bearer ${TOKEN}\"")
        }
        404 | 405 => error.hint("its url must be an MCP endpoint, which usually ends in /mcp or /sse"),
        _ => error,
    };
    HttpError::Client(TransportError { error, status: Some(status) })
}

/// Whether a 400 response means that the server has forgotten the session. The specification asks for
/// a 404. But servers made from the TypeScript SDK's examples send a 400 after a restart, and only the
/// text of its body shows the reason.
fn is_unknown_session_response(status: StatusCode, body: &[u8]) -> bool {
    status == StatusCode::BAD_REQUEST && String::from_utf8_lossy(body).to_lowercase().contains("session")
}

impl StreamableHttpClient for HttpClient {
    type Error = TransportError;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        self.decoder.before_send(&message);
        let request = self
            .request(Method::POST, &uri, session.as_deref(), headers)
            .header(CONTENT_TYPE, JSON_MIME_TYPE);
        let response = self.send(request.body(Encoded::new(&message)?.into_body().await)).await?;
        let status = response.status();
        let had_session = session.is_some();
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE) && had_session {
            return Err(self.session_expired());
        }
        let request_id = match message {
            JsonRpcMessage::Request(request) if let RequestId::Number(id) = request.id => Some(id),
            _ => None,
        };
        if status == StatusCode::ACCEPTED || (status.is_success() && request_id.is_none()) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session =
            response.headers().get(HEADER_SESSION_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        if status.is_success() && is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(self.events(response, request_id), session));
        }
        let body = read_body(response).await?;
        if had_session && is_unknown_session_response(status, &body) {
            return Err(self.session_expired());
        }
        let decoded = self.decoder.decode(body, request_id).await;
        let is_access_error =
            matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND);
        let is_answer =
            |message: &_| matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
        let reply = match (decoded.messages.into_iter().find(is_answer), request_id) {
            (Some(JsonRpcMessage::Error(error)), _) if is_access_error && error.id.is_none() => {
                return Err(status_error(status, &error.error.message));
            }
            // An HTTP response belongs to its request, even if the server put another id in the error.
            (Some(JsonRpcMessage::Error(error)), Some(id)) => {
                JsonRpcMessage::error(error.error, Some(RequestId::Number(id)))
            }
            _ if !status.is_success() => return Err(status_error(status, &decoded.noise.concat())),
            (Some(reply @ JsonRpcMessage::Response(_)), _) => reply,
            (_, id) => errors::reply_not_json_rpc(id.unwrap_or_default()),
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
    ) -> Result<Events, HttpError> {
        let mut request = self.request(Method::GET, &uri, session.as_deref(), headers);
        if let Some(id) = last_event {
            request = request.header(HEADER_LAST_EVENT_ID, id);
        }
        let response = self.send(request).await?;
        match response.status() {
            status if status.is_success() && is_event_stream(&response) => Ok(self.events(response, None)),
            status if status.is_server_error() => Err(status_error(status, "")),
            // This includes 404, which many servers return for every GET. If the session has expired, the
            // next POST will find out.
            _ => Err(HttpError::ServerDoesNotSupportSse),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.send(self.request(Method::DELETE, &uri, Some(&session), headers)).await.map(drop)
    }
}

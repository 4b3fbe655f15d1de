//! Serves hosts over HTTP: stateless requests, the sessions of 2025, and the HTTP+SSE of 2024.

#[cfg(test)]
mod fuzz;
mod headers;
pub mod listener;
mod standalone;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use indexmap::IndexMap;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::standalone::serve;
use super::Gateway;
use super::host::{BACKLOG, Host, respond};
use super::rpc::{self, Fault};
use crate::api::{Body, read_body};
use crate::config::choices::Revision;
use crate::digest::random_id;
use crate::lock::lock;

/// Past this many, the one that was used longest ago is ended.
const MAX_SESSIONS: usize = 1000;
/// A silent stream gets a comment this often, so that proxies keep it open and a lost host is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(25);

/// The sessions of one listener.
pub struct Endpoint {
    sessions: Mutex<IndexMap<String, Arc<Host>>>,
    /// Ends every stream.
    stopping: CancellationToken,
}

pub fn is_its_path(path: &str) -> bool {
    matches!(path.trim_end_matches('/'), "/mcp" | "/sse")
}

impl Endpoint {
    pub fn new(stopping: CancellationToken) -> Arc<Self> {
        Arc::new(Self { sessions: Mutex::default(), stopping })
    }

    pub async fn answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
        gateway: &Arc<Gateway>,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let on_a_stream =
            query.into_iter().find(|(key, _)| key == "sessionId").map(|(_, id)| id.into_owned());
        let is_stateless = headers::get(&head.headers, headers::VERSION)
            .is_some_and(|version| version.parse() == Ok(Revision::STATELESS));
        let id = on_a_stream
            .as_deref()
            .or(headers::get(&head.headers, headers::SESSION))
            .filter(|_| !is_stateless);
        let session = match id.map(|id| (id, self.find(id))) {
            Some((_, None)) => return refusal(StatusCode::NOT_FOUND, "Session not found"),
            found => found.and_then(|(id, host)| Some((id, host?))),
        };
        match (head.method, session) {
            (Method::POST, session) => {
                let message = match read_body(body).await.map(|bytes| rpc::parse(&bytes)) {
                    Ok(Ok(message)) => message,
                    Ok(Err(unreadable)) => return json(StatusCode::BAD_REQUEST, &unreadable),
                    Err(error) => return refusal(StatusCode::PAYLOAD_TOO_LARGE, &error.message),
                };
                match (session, headers::revision(&head.headers, &message)) {
                    (Some((_, host)), _) if on_a_stream.is_some() => {
                        let out = lock(&host.standing).clone();
                        out.into_iter().for_each(|out| {
                            drop(tokio::spawn(respond(host.receive(message.clone(), &out), out)))
                        });
                        empty(StatusCode::ACCEPTED)
                    }
                    (_, Err(fault)) => {
                        json(StatusCode::BAD_REQUEST, &rpc::response(&message["id"], Err(fault)))
                    }
                    (Some((_, host)), Ok(revision)) => self.post(host, message, revision).await,
                    (None, Ok(revision))
                        if revision != Revision::STATELESS && message["method"] == "initialize" =>
                    {
                        let (id, host) = self.open(gateway);
                        let mut response = self.post(host, message, revision).await;
                        response.headers_mut().insert(headers::SESSION, id.parse().expect("only hex digits"));
                        response
                    }
                    (None, Ok(revision)) => {
                        self.post(Host::new(gateway, None, revision), message, revision).await
                    }
                }
            }
            (Method::GET, Some((_, host))) => self.events(stream::empty(), self.stand(&host), ()),
            // Only a host of 2024 opens a stream before it has a session, and it sends no version.
            (Method::GET, None) if !head.headers.contains_key(headers::VERSION) => {
                let (id, host) = self.open(gateway);
                let first = format!("event: endpoint\ndata: {}?sessionId={id}\n\n", head.uri.path());
                self.events(stream::iter([first]), self.stand(&host), EndOnDrop(self.clone(), id))
            }
            (Method::DELETE, Some((id, _))) => {
                self.end(id).await;
                empty(StatusCode::OK)
            }
            _ => refusal(StatusCode::METHOD_NOT_ALLOWED, "Method not allowed"),
        }
    }

    async fn post(&self, host: Arc<Host>, message: Value, revision: Revision) -> Response<Body> {
        let is_stateless = revision == Revision::STATELESS;
        let (out, mut messages) = mpsc::channel(BACKLOG);
        // In a session, a lost connection cancels nothing. Without one, it is the only way to.
        let cancel_on_drop = host.session.is_none().then(|| host.closed.clone().drop_guard());
        tokio::spawn(respond(host.receive(message, &out), out));
        let Some(first) = messages.recv().await else { return empty(StatusCode::ACCEPTED) };
        if first["method"].is_string() {
            return self.events(stream::iter([event(&first)]), messages, cancel_on_drop);
        }
        let status = match first["error"]["code"].as_i64() {
            Some(rpc::METHOD_NOT_FOUND) if is_stateless => StatusCode::NOT_FOUND,
            Some(rpc::MISSING_CAPABILITY | rpc::UNSUPPORTED_VERSION | rpc::HEADER_MISMATCH)
                if is_stateless =>
            {
                StatusCode::BAD_REQUEST
            }
            Some(rpc::INVALID_REQUEST) if first["id"].is_null() => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        json(status, &first)
    }

    /// `guard` lives as long as the stream does.
    fn events(
        &self,
        first: impl Stream<Item = String> + Send + 'static,
        messages: mpsc::Receiver<Value>,
        guard: impl Send + 'static,
    ) -> Response<Body> {
        let rest = stream::unfold((messages, guard), async |(mut messages, guard)| {
            let text = match tokio::time::timeout(KEEP_ALIVE, messages.recv()).await {
                Ok(message) => event(&message?),
                Err(_) => ":\n\n".into(),
            };
            Some((text, (messages, guard)))
        });
        // The comment gets the headers on their way.
        let all = stream::iter([":\n\n".to_owned()])
            .chain(first)
            .chain(rest)
            .take_until(self.stopping.clone().cancelled_owned());
        let body = StreamBody::new(all.map(|text| Ok::<_, Infallible>(Frame::data(Bytes::from(text)))));
        let response = Response::builder()
            .header("content-type", "text/event-stream")
            .header("cache-control", "no-cache");
        response.header("x-accel-buffering", "no").body(body.boxed_unsync()).expect("fixed headers")
    }

    /// Makes a new stream the one for what belongs to no request.
    fn stand(&self, host: &Host) -> mpsc::Receiver<Value> {
        let (out, messages) = mpsc::channel(BACKLOG);
        *lock(&host.standing) = Some(out);
        messages
    }

    fn open(&self, gateway: &Arc<Gateway>) -> (String, Arc<Host>) {
        // The id is what lets a host in, so its session, which others can list, has another.
        let id = random_id();
        let host = Host::new(gateway, Some(format!("mcp-{}", &random_id()[..12])), Revision::March2025);
        let mut sessions = lock(&self.sessions);
        sessions.insert(id.clone(), host.clone());
        if let Some((_, oldest)) =
            (sessions.len() > MAX_SESSIONS).then(|| sessions.shift_remove_index(0)).flatten()
        {
            tokio::spawn(async move { oldest.close().await });
        }
        (id, host)
    }

    fn find(&self, id: &str) -> Option<Arc<Host>> {
        let mut sessions = lock(&self.sessions);
        let host = sessions.shift_remove(id)?;
        sessions.insert(id.to_owned(), host.clone());
        Some(host)
    }

    async fn end(&self, id: &str) {
        let host = lock(&self.sessions).shift_remove(id);
        if let Some(host) = host {
            host.close().await;
        }
    }

    async fn close(&self) {
        let hosts = std::mem::take(&mut *lock(&self.sessions));
        futures_util::future::join_all(hosts.values().map(|host| host.close())).await;
    }
}

/// A session of 2024 lasts as long as its stream.
struct EndOnDrop(Arc<Endpoint>, String);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        let endpoint = self.0.clone();
        let id = std::mem::take(&mut self.1);
        tokio::spawn(async move { endpoint.end(&id).await });
    }
}

fn event(message: &Value) -> String {
    format!("event: message\ndata: {message}\n\n")
}

pub fn json(status: StatusCode, value: &Value) -> Response<Body> {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(Full::from(value.to_string()).boxed_unsync()).expect("fixed headers")
}

fn empty(status: StatusCode) -> Response<Body> {
    Response::builder().status(status).body(Full::default().boxed_unsync()).expect("no headers")
}

fn refusal(status: StatusCode, message: &str) -> Response<Body> {
    json(status, &rpc::response(&Value::Null, Err(Fault::new(rpc::INVALID_REQUEST, message))))
}

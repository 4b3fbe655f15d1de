//! The HTTP+SSE transport of 2024-11-05. The server sends its messages on one event stream, and the
//! client sends each of its messages in a POST.

use std::sync::Arc;

use futures_util::StreamExt;
use http::Method;
use http::header::CONTENT_TYPE;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::common::http_header::JSON_MIME_TYPE;

use super::encoder::Encoded;
use super::http_client::{Events, Headers, HttpClient, HttpError, describe, is_event_stream, status_error};
use crate::error::{Error, Result};

pub struct SseTransport {
    client: HttpClient,
    headers: Headers,
    /// The URL that messages are posted to.
    endpoint: Arc<str>,
    events: Events,
}

impl SseTransport {
    pub async fn open(client: HttpClient, url: &str, headers: Headers) -> Result<Self> {
        let request = client.request(Method::GET, url, None, headers.clone());
        let response = client.send(request).await.map_err(|error| describe(&error).error)?;
        if !response.status().is_success() || !is_event_stream(&response) {
            return Err(describe(&status_error(response.status(), "it is no event stream")).error);
        }
        let base = response.url().clone();
        let mut events = client.events(response, None);
        while let Some(Ok(event)) = events.next().await {
            if event.event.as_deref() == Some("endpoint")
                && let Some(path) = &event.data
            {
                // Every POST carries the credentials, so the endpoint must have the same origin.
                return match base.join(path.trim()) {
                    Ok(endpoint) if endpoint.origin() == base.origin() => {
                        Ok(Self { client, headers, endpoint: endpoint.as_str().into(), events })
                    }
                    _ => Err(Error::failed("it asks for its messages at another origin")),
                };
            }
        }
        Err(Error::failed("its event stream ended before it named an endpoint"))
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        self.client.decoder.before_send(&message);
        let client = self.client.clone();
        let body = Encoded::new(&message);
        let request = client
            .request(Method::POST, &self.endpoint, None, self.headers.clone())
            .header(CONTENT_TYPE, JSON_MIME_TYPE);
        async move {
            let status = client.send(request.body(body?.into_body().await)).await?.status();
            if status.is_success() { Ok(()) } else { Err(status_error(status, "")) }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(Ok(event)) = self.events.next().await {
            if let Some(Ok(message)) = event.data.map(|data| serde_json::from_str(&data)) {
                return Some(message);
            }
        }
        self.client.decoder.closed.cancel();
        None
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}

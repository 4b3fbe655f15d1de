//! The HTTP+SSE transport of 2024-11-05: one stream from the server, and a POST for each message to it.

use std::sync::Arc;

use futures_util::StreamExt;
use http::Method;
use http::header::CONTENT_TYPE;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::common::http_header::JSON_MIME_TYPE;
use url::Url;

use super::http_client::{Events, Failure, Headers, HttpClient, describe, is_event_stream, refusal};
use crate::error::{Error, Result};

pub struct Sse {
    client: HttpClient,
    headers: Headers,
    /// Where messages are posted.
    endpoint: Arc<str>,
    events: Events,
}

impl Sse {
    pub async fn open(client: HttpClient, url: &str, headers: Headers) -> Result<Self> {
        let response = client
            .send(client.request(Method::GET, url, None, headers.clone()))
            .await
            .map_err(|error| describe(&error))?;
        if !response.status().is_success() || !is_event_stream(&response) {
            return Err(describe(&refusal(response.status(), "it is no event stream")));
        }
        let base = response.url().clone();
        let mut events = client.events(response, None);
        while let Some(Ok(event)) = events.next().await {
            if let (Some("endpoint"), Some(path)) = (event.event.as_deref(), &event.data) {
                // Every message would take the credentials there.
                let endpoint =
                    base.join(path.trim()).ok().filter(|endpoint: &Url| endpoint.origin() == base.origin());
                let endpoint =
                    endpoint.ok_or_else(|| Error::failed("it asks for its messages at another origin"))?;
                return Ok(Self { client, headers, endpoint: endpoint.as_str().into(), events });
            }
        }
        Err(Error::failed("its event stream ended before it named an endpoint"))
    }
}

impl Transport<RoleClient> for Sse {
    type Error = Failure;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        self.client.seam.sending(&message);
        let client = self.client.clone();
        let body = serde_json::to_vec(&message);
        let request = client
            .request(Method::POST, &self.endpoint, None, self.headers.clone())
            .header(CONTENT_TYPE, JSON_MIME_TYPE);
        async move {
            let status = client.send(request.body(body?)).await?.status();
            if status.is_success() { Ok(()) } else { Err(refusal(status, "")) }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(Ok(event)) = self.events.next().await {
            if let Some(Ok(message)) = event.data.map(|data| serde_json::from_str(&data)) {
                return Some(message);
            }
        }
        self.client.seam.closed.cancel();
        None
    }

    async fn close(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

//! Posts the pool's events to `events.webhook`, one at a time. It never delays a call.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::api::operations::Event;
use crate::config::Env;
use crate::error::{Error, Result};
use crate::ops::Core;
use crate::web;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Returns once the daemon has stopped and the last event is out.
pub async fn forward(core: Arc<Core>, mut events: Receiver<Event>) {
    let mut client = None;
    loop {
        let event = tokio::select! {
            biased;
            event = events.recv() => event,
            () = core.stopped.cancelled() => return,
        };
        let own = core.resolver.daemon_settings().await;
        let Some(url) = own.ok().and_then(|own| own.webhook.clone()) else { continue };
        let outcome = match event {
            Ok(event) => async { post(&mut client, &url?, &core.resolver.daemon.env, &event).await }.await,
            Err(RecvError::Lagged(missed)) => {
                Err(Error::failed(format!("it is too slow, and missed {missed} events")))
            }
            Err(RecvError::Closed) => return,
        };
        if let Err(error) = outcome {
            tracing::warn!("events.webhook: {}", error.message);
        }
    }
}

/// `client` is kept for as long as the URL stays the same.
async fn post(
    client: &mut Option<(String, reqwest::Client)>,
    url: &str,
    env: &Env,
    event: &Event,
) -> Result<()> {
    client.take_if(|(made_for, _)| made_for != url);
    let (_, client) = match client {
        Some(client) => client,
        vacant => vacant.insert((url.to_owned(), web::client_in_background(url, env).await?)),
    };
    let body = serde_json::to_vec(event).expect("only strings and numbers");
    let response = client
        .post(url)
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(body)
        .timeout(TIMEOUT)
        .send()
        .await;
    response
        .and_then(reqwest::Response::error_for_status)
        .map(drop)
        .map_err(|cause| web::describe(&cause.without_url()))
}

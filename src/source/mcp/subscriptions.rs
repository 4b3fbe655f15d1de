//! Subscribes to changes: to one resource for a caller, and to a stateless server's lists for the pool.

use std::convert::Infallible;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::{Map, json};
use tokio_util::sync::CancellationToken;

use super::Mcp;
use super::handler::Watcher;
use crate::api::Notice;
use crate::error::{Error, Result};
use crate::source::Context;

/// The time limit for `resources/subscribe` and `resources/unsubscribe`.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest wait before a subscription that has ended is opened again.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);

/// The id for the next watcher that has no request id to use. These ids count down from -2, so they
/// never equal a request id, or the -1 that stands for an unknown id.
static NEXT_WATCHER_ID: AtomicI64 = AtomicI64::new(-2);

impl Mcp {
    /// Sends the context `Notice::Listening`, and then a notice for each change, until it is cancelled.
    pub(super) async fn watch_resource(&self, uri: String, context: &Context) -> Result<()> {
        if !self.server.has_feature("resources", "subscribe") {
            return Err(Error::usage("it does not report changes to its resources"));
        }
        if self.server.is_stateless() {
            let params = json!({"notifications": {"resourceSubscriptions": [uri]}});
            self.send_request("subscriptions/listen", params, context).await?;
            return Ok(());
        }

        let id = NEXT_WATCHER_ID.fetch_sub(1, Ordering::Relaxed);
        self.handler.watchers().push(Watcher { uri: uri.clone(), context: context.clone(), id });
        let subscribed = self.change_subscription("resources/subscribe", &uri).await;
        if subscribed.is_ok() {
            context.notify(Notice::Listening);
            let _ = context.with_deadline(self.decoder.closed.cancelled()).await;
        }
        self.handler.watchers().retain(|watcher| watcher.id != id);
        subscribed?;

        // All the watchers of a resource share one subscription, so only the last one unsubscribes.
        if self.handler.watchers().iter().all(|watcher| watcher.uri != uri) {
            let _ = self.change_subscription("resources/unsubscribe", &uri).await;
        }
        Ok(())
    }

    /// Uses a context of its own, because the request must finish even if the caller has cancelled.
    async fn change_subscription(&self, method: &str, uri: &str) -> Result<()> {
        let context = Context::new(SUBSCRIBE_TIMEOUT.into(), CancellationToken::new(), None);
        self.send_request(method, json!({"uri": uri}), &context).await?;
        Ok(())
    }

    /// Keeps a subscription to the server's lists open. A stateless server reports changes to its lists
    /// only to a client that has subscribed.
    pub(super) async fn watch_lists(&self) -> Infallible {
        let mut notifications = Map::new();
        for list in ["tools", "prompts", "resources"] {
            if self.server.has_feature(list, "listChanged") {
                notifications.insert(format!("{list}ListChanged"), true.into());
            }
        }
        // A time limit of zero means no limit.
        let context = Context::new(Duration::ZERO.into(), self.stop.clone(), None);
        let mut retry_delay = Duration::from_secs(1);
        while self.server.is_stateless() && !notifications.is_empty() {
            let params = json!({"notifications": notifications});
            let outcome = self.send_request("subscriptions/listen", params, &context).await;
            let was_refused = outcome.is_err_and(|error| Error::from(error).rpc().is_some());
            if was_refused {
                break;
            }
            tokio::time::sleep(retry_delay).await;
            retry_delay = (retry_delay * 2).min(MAX_RETRY_DELAY);
            // A list may have changed while there was no subscription.
            self.handler.list_changed.notify_one();
        }
        std::future::pending().await
    }
}

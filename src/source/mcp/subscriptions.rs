//! Hears of changes: to one resource for a caller, and to a stateless server's lists.

use std::convert::Infallible;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Mcp;
use super::handler::Watcher;
use crate::api::Notice;
use crate::error::{Error, Result};
use crate::source::Context;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The longest wait before a stream that has ended is opened again.
const MAX_PAUSE: Duration = Duration::from_secs(300);

impl Mcp {
    /// Tells the context once it listens and at each change, until it is cancelled.
    pub(super) async fn watch(&self, uri: String, context: &Context) -> Result<()> {
        if !self.greeting.has("resources", "subscribe") {
            return Err(Error::usage("it does not report changes to its resources"));
        }
        if self.greeting.is_stateless() {
            let wanted = json!({"notifications": {"resourceSubscriptions": [uri]}});
            return Ok(self.request("subscriptions/listen", wanted, context).await.map(drop)?);
        }
        // Below the ids of requests, which stand for the watchers of the stateless era.
        static LAST: AtomicI64 = AtomicI64::new(-2);
        let id = LAST.fetch_sub(1, Ordering::Relaxed);
        let params = json!({"uri": uri});
        let briefly = || Context::new(TIMEOUT.into(), CancellationToken::new(), None);
        self.handler.watchers().push(Watcher { uri: uri.clone(), context: context.clone(), id });
        let outcome = self.request("resources/subscribe", params.clone(), &briefly()).await;
        if outcome.is_ok() {
            context.tell(Notice::Listening);
            let _ = context.bound(self.seam.closed.cancelled()).await;
        }
        self.handler.watchers().retain(|watcher| watcher.id != id);
        // The server has one subscription for all who share it.
        if outcome.is_ok() && self.handler.watchers().iter().all(|watcher| watcher.uri != uri) {
            let _ = self.request("resources/unsubscribe", params, &briefly()).await;
        }
        Ok(outcome.map(drop)?)
    }

    /// A stateless server tells of changes to its lists only to those who ask.
    pub(super) async fn listen_for_lists(&self) -> Infallible {
        let lists = ["tools", "prompts", "resources"]
            .into_iter()
            .filter(|list| self.greeting.has(list, "listChanged"));
        let wanted: serde_json::Map<_, _> =
            lists.map(|list| (format!("{list}ListChanged"), true.into())).collect();
        let context = Context::new(Duration::ZERO.into(), self.stop.clone(), None);
        let mut pause = Duration::from_secs(1);
        while self.greeting.is_stateless() && !wanted.is_empty() {
            let outcome =
                self.request("subscriptions/listen", json!({"notifications": wanted}), &context).await;
            if outcome.is_err_and(|fault| Error::from(fault).rpc().is_some()) {
                break;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(MAX_PAUSE);
            // Something may have changed while no one listened.
            self.handler.list_changed.notify_one();
        }
        std::future::pending().await
    }
}

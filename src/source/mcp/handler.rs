//! Receives what a server sends unasked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::ClientHandler;
use rmcp::model::{ClientConfig, Implementation, ProgressNotificationParam, ProgressToken, ProtocolVersion};
use rmcp::service::{NotificationContext, RoleClient};
use serde_json::Number;
use tokio::sync::{Notify, mpsc};

use crate::api::Notice;
use crate::source::Context;

/// rmcp's defaults answer `ping` and `roots/list`, and decline the rest.
#[derive(Clone, Default)]
pub struct Handler(Arc<Shared>);

#[derive(Default)]
struct Shared {
    followers: Mutex<HashMap<ProgressToken, mpsc::Sender<Notice>>>,
    list_changed: Notify,
}

/// Sends one request's progress to its caller, until dropped.
pub struct Following<'a>(&'a Handler, ProgressToken);

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.0.followers().remove(&self.1);
    }
}

/// No capability is claimed. Roots above all: server-filesystem would swap the directories that it
/// was configured with for ours.
pub fn identity() -> ClientConfig {
    ClientConfig::new(Default::default(), Implementation::new("mcpx", env!("CARGO_PKG_VERSION")))
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
}

impl Handler {
    fn followers(&self) -> std::sync::MutexGuard<'_, HashMap<ProgressToken, mpsc::Sender<Notice>>> {
        self.0.followers.lock().expect("not poisoned")
    }

    pub fn follow(&self, token: &ProgressToken, context: &Context) -> Option<Following<'_>> {
        self.followers().insert(token.clone(), context.notices.clone()?);
        Some(Following(self, token.clone()))
    }

    pub async fn list_changed(&self) {
        self.0.list_changed.notified().await;
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        identity()
    }

    async fn on_progress(&self, params: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        if let (Some(follower), Some(progress)) =
            (self.followers().get(&params.progress_token), Number::from_f64(params.progress))
        {
            // A caller that reads slowly misses some progress, and holds up no one.
            let _ = follower.try_send(Notice::Progress {
                progress,
                total: params.total.and_then(Number::from_f64),
                message: params.message,
            });
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.list_changed.notify_one();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.list_changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.list_changed.notify_one();
    }
}

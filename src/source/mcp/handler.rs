//! Receives what a server sends unasked.

#![allow(
    deprecated,
    reason = "roots and logging are deprecated in the newest revision, and servers still use them"
)]

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientConfig, Implementation, ListRootsResult, LoggingMessageNotificationParam,
    ProgressNotificationParam, ProgressToken, ProtocolVersion, Root,
};
use rmcp::service::{NotificationContext, RequestContext, RoleClient};
use rmcp::{ClientHandler, ErrorData};
use serde_json::{Number, json};
use tokio::sync::{Notify, mpsc};

use crate::api::Notice;
use crate::config::choices::LogLevel;
use crate::resolve::Definition;
use crate::source::Context;

/// rmcp's defaults answer `ping`, and decline what is not handled here.
#[derive(Clone)]
pub struct Handler(Arc<Shared>);

struct Shared {
    definition: Arc<Definition>,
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

impl Handler {
    pub fn new(definition: &Arc<Definition>) -> Self {
        Self(Arc::new(Shared {
            definition: definition.clone(),
            followers: Mutex::default(),
            list_changed: Notify::new(),
        }))
    }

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

    pub fn log_level(&self) -> Option<LogLevel> {
        self.0.definition.policy.log_level
    }

    pub fn roots(&self) -> ListRootsResult {
        let uri = self.0.definition.root.iter().filter_map(|dir| reqwest::Url::from_file_path(dir).ok());
        ListRootsResult::new(uri.map(Root::new).collect())
    }
}

impl ClientHandler for Handler {
    /// Roots are claimed only where there is one: server-filesystem would swap the directories that
    /// it was configured with for ours.
    fn get_info(&self) -> ClientConfig {
        let capabilities = if self.0.definition.root.is_some() { json!({"roots": {}}) } else { json!({}) };
        ClientConfig::new(
            serde_json::from_value(capabilities).unwrap_or_default(),
            Implementation::new("mcpx", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn list_roots(&self, _: RequestContext<RoleClient>) -> Result<ListRootsResult, ErrorData> {
        Ok(self.roots())
    }

    async fn on_logging_message(
        &self,
        params: LoggingMessageNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let level = serde_json::from_value(json!(params.level)).unwrap_or(LogLevel::Info);
        self.0.definition.log(
            level,
            "log",
            &params.data.as_str().map_or_else(|| params.data.to_string(), str::to_owned),
        );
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

//! Notifies a host of changes to lists and to resources. A stateless host asks for these with
//! `subscriptions/listen`. A host with a session uses `resources/subscribe`, and gets list changes unasked.
//!
//! A subscription ends when the daemon or the server stops. A stateless host sees its request end, and
//! sends it again. A host with a session cannot be told, so the gateway subscribes again for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, select_all};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::host::{OUTBOX_SIZE, SubscriptionKey};
use super::request::HostRequest;
use super::rpc::{self, Notification, Outgoing, RequestError};
use crate::api::operations::{Changes, WatchResource};
use crate::api::{Caller, Client, Notice, Transport};
use crate::error::Error;
use crate::lock::lock;

const LISTS: [&str; 3] = ["tools", "prompts", "resources"];
/// The wait before reopening a subscription starts at this value, and doubles up to the maximum.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);

/// Delivers notifications while it is polled, and completes when the subscription ends.
type Subscription = BoxFuture<'static, ()>;
/// Sends a notification to the host.
type Notifier = Arc<dyn Fn(Notification) + Send + Sync>;

/// What a subscription is about.
#[derive(Clone)]
enum Topic {
    /// These lists, of the namespaces that are passed through.
    Lists { namespaces: Vec<String>, lists: Vec<&'static str> },
    /// `uri` is the server's own URI. The host's URI is `uri_prefix` followed by `uri`.
    Resource { namespace: String, uri: String, uri_prefix: String },
}

impl Topic {
    /// Subscribes through the daemon, and returns when the daemon has confirmed that it is listening.
    async fn open(
        &self,
        caller: &Caller,
        transport: &Transport,
        notify: &Notifier,
        renewal: bool,
    ) -> Result<Subscription, Error> {
        let (listening_sender, mut listening) = mpsc::channel(1);
        let topic = self.clone();
        let notify = notify.clone();
        let client =
            Client::new(caller, transport.clone())?.with_notice_handler(move |notice| match notice {
                Notice::Listening => drop(listening_sender.try_send(())),
                notice => {
                    if let Some(notification) = topic.notification(notice) {
                        notify(notification);
                    }
                }
            });
        let mut subscription = match self.clone() {
            Self::Lists { namespaces, .. } => {
                async move { client.send(&Changes { namespaces }).await }.boxed()
            }
            Self::Resource { namespace, uri, .. } => {
                async move { client.send(&WatchResource { namespace, uri, renewal }).await }.boxed()
            }
        };
        tokio::select! {
            biased;
            _ = listening.recv() => Ok(subscription.map(drop).boxed()),
            outcome = &mut subscription => {
                outcome?;
                Err(Error::failed("the subscription ended at once"))
            }
        }
    }

    fn notification(&self, notice: Notice) -> Option<Notification> {
        match (self, notice) {
            (Self::Lists { lists, .. }, Notice::Changed { list }) if lists.contains(&list.as_str()) => {
                Some(Notification::new(&format!("{list}/list_changed"), json!({})))
            }
            (Self::Resource { uri_prefix, .. }, Notice::Updated { uri }) => {
                Some(Notification::new("resources/updated", json!({"uri": format!("{uri_prefix}{uri}")})))
            }
            _ => None,
        }
    }

    /// Reports everything in the topic as changed, because changes are missed while there is no subscription.
    fn catch_up_notifications(&self) -> impl Iterator<Item = Notification> {
        let notices = match self {
            Self::Lists { lists, .. } => {
                lists.iter().map(|list| Notice::Changed { list: list.to_string() }).collect()
            }
            Self::Resource { uri, .. } => vec![Notice::Updated { uri: uri.clone() }],
        };
        notices.into_iter().filter_map(|notice| self.notification(notice))
    }

    /// Runs the subscription, and opens it again each time it ends. Never returns.
    async fn keep_open(self, first: Subscription, caller: Caller, transport: Transport, notify: Notifier) {
        first.await;
        let mut retry_delay = FIRST_RETRY_DELAY;
        loop {
            tokio::time::sleep(retry_delay).await;
            let opened_at = Instant::now();
            if let Ok(subscription) = self.open(&caller, &transport, &notify, true).await {
                self.catch_up_notifications().for_each(&*notify);
                subscription.await;
            }
            retry_delay = if opened_at.elapsed() > MAX_RETRY_DELAY {
                FIRST_RETRY_DELAY
            } else {
                (retry_delay * 2).min(MAX_RETRY_DELAY)
            };
        }
    }
}

impl HostRequest {
    fn list_topic(&self, lists: Vec<&'static str>) -> Topic {
        Topic::Lists { namespaces: self.host.gateway.namespaces(), lists }
    }

    async fn resource_topic(&self, host_uri: &str) -> Result<Topic, RequestError> {
        let (mut namespaces, uri) = self.locate_resource(host_uri).await?;
        let uri_prefix = host_uri.strip_suffix(&uri).unwrap_or_default().to_owned();
        Ok(Topic::Resource { namespace: namespaces.remove(0), uri, uri_prefix })
    }

    /// Keeps a subscription open until the host unsubscribes or disconnects. A host without a session has
    /// no stream for the notifications, so its subscription is only checked and then dropped.
    async fn subscribe_for_session(&self, key: SubscriptionKey, topic: Topic) -> Result<(), Error> {
        let gateway = &self.host.gateway;
        let host = Arc::downgrade(&self.host);
        let notify: Notifier = Arc::new(move |notification| {
            if let Some(host) = host.upgrade()
                && let Some(outbox) = lock(&host.session_outbox).as_ref()
            {
                let _ = outbox.try_send(Outgoing::Notification(notification));
            }
        });
        let subscription = topic.open(&self.caller, &gateway.transport, &notify, false).await?;
        if self.host.session.is_some() {
            let stop = self.host.closed.child_token();
            lock(&self.host.subscriptions).insert(key, stop.clone().drop_guard());
            let renewing =
                topic.keep_open(subscription, self.caller.clone(), gateway.transport.if_running(), notify);
            tokio::spawn(stop.run_until_cancelled_owned(renewing));
        }
        Ok(())
    }

    /// Called on each list request. The first call subscribes the host to changes of all the lists.
    pub(super) async fn subscribe_to_lists(&self) {
        if self.host.session.is_some()
            && !lock(&self.host.subscriptions).contains_key(&SubscriptionKey::Lists)
        {
            let _ = self.subscribe_for_session(SubscriptionKey::Lists, self.list_topic(LISTS.into())).await;
        }
    }

    pub(super) async fn subscribe(&self) -> Result<Value, RequestError> {
        let uri = rpc::string_param(&self.params, "uri")?;
        let topic = self.resource_topic(uri).await?;
        self.subscribe_for_session(SubscriptionKey::Resource { uri: uri.to_owned() }, topic).await?;
        Ok(json!({}))
    }

    pub(super) fn unsubscribe(&self) -> Result<Value, RequestError> {
        let uri = rpc::string_param(&self.params, "uri")?.to_owned();
        lock(&self.host.subscriptions).remove(&SubscriptionKey::Resource { uri });
        Ok(json!({}))
    }

    /// Handles `subscriptions/listen`. The request runs until one of its subscriptions ends.
    pub(super) async fn listen(&self) -> Result<Value, RequestError> {
        let requested = &self.params["notifications"];
        if !requested.is_object() {
            return Err(RequestError::invalid_params("notifications must be an object"));
        }
        // Queue the notifications, because the acknowledgement must reach the host first.
        let (enqueue, mut queue) = mpsc::channel(OUTBOX_SIZE);
        let notify: Notifier = Arc::new(move |message| drop(enqueue.try_send(message)));
        let open =
            async |topic: Topic| topic.open(&self.caller, &self.host.gateway.transport, &notify, false).await;
        // `select_all` needs at least one future.
        let mut subscriptions = vec![std::future::pending().boxed()];
        let mut accepted = Map::new();
        if self.host.gateway.passthrough.is_some() {
            let key = |list: &str| format!("{list}ListChanged");
            let lists: Vec<_> = LISTS.into_iter().filter(|list| requested[key(list)] == true).collect();
            accepted.extend(lists.iter().map(|list| (key(list), true.into())));
            subscriptions.push(open(self.list_topic(lists)).await?);
            let mut uris = Vec::new();
            for uri in requested["resourceSubscriptions"].as_array().into_iter().flatten() {
                if let Ok(topic) = self.resource_topic(uri.as_str().unwrap_or_default()).await
                    && let Ok(subscription) = open(topic).await
                {
                    subscriptions.push(subscription);
                    uris.push(uri);
                }
            }
            if !uris.is_empty() {
                accepted.insert("resourceSubscriptions".into(), json!(uris));
            }
        }
        let meta = json!({rpc::META_SUBSCRIPTION_ID: self.id});
        let mut ended = select_all(subscriptions);
        let mut next = Notification::new("subscriptions/acknowledged", json!({"notifications": accepted}));
        loop {
            next.params["_meta"] = meta.clone();
            let _ = self.outbox.send(Outgoing::Notification(next)).await;
            next = tokio::select! {
                biased;
                Some(message) = queue.recv() => message,
                _ = &mut ended => return Ok(json!({"_meta": meta})),
            };
        }
    }
}

//! Tells a host of changes to lists and to resources: by `subscriptions/listen`, or the older way.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, select_all};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::exchange::Exchange;
use super::rpc::{self, Fault};
use crate::api::operations::{Changes, WatchResource};
use crate::api::{Client, Notice, Operation};
use crate::error::Error;
use crate::lock::lock;

/// It ends when the daemon stops or the server does.
type Feed = BoxFuture<'static, ()>;

impl Exchange {
    /// Starts an operation that streams notices, and returns once it listens.
    async fn open(
        &self,
        operation: impl Operation<Reply: Send> + Send + Sync + 'static,
        hear: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Feed, Error> {
        let (listening, mut is_listening) = mpsc::channel(1);
        let client =
            Client::new(&self.caller, self.host.gateway.way.clone())?.hearing(move |notice| match notice {
                Notice::Listening => drop(listening.try_send(())),
                notice => hear(notice),
            });
        let mut feed = async move { client.ask(&operation).await.map(drop) }.boxed();
        tokio::select! {
            biased;
            _ = is_listening.recv() => Ok(feed.map(drop).boxed()),
            outcome = &mut feed => Err(outcome.err().unwrap_or_else(|| Error::failed("the subscription ended at once"))),
        }
    }

    async fn lists(&self, tell: impl Fn(&str) + Send + Sync + 'static) -> Result<Feed, Error> {
        let namespaces = self.host.gateway.passthrough.clone().unwrap_or_default();
        self.open(Changes { namespaces }, move |notice| {
            if let Notice::Changed { list } = notice {
                tell(&list)
            }
        })
        .await
    }

    async fn resource(&self, uri: &str, tell: impl Fn(Value) + Send + Sync + 'static) -> Result<Feed, Fault> {
        let (mut namespaces, own) = self.holders(uri).await?;
        let mark = uri.strip_suffix(&own).unwrap_or_default().to_owned();
        let hear = move |notice| {
            if let Notice::Updated { uri } = notice {
                tell(json!({"uri": format!("{mark}{uri}")}))
            }
        };
        Ok(self.open(WatchResource { namespace: namespaces.remove(0), uri: own }, hear).await?)
    }

    /// Keeps a feed going for the host, under this key.
    fn keep(&self, key: &str, feed: Feed) {
        let (host, key, stop) = (self.host.clone(), key.to_owned(), CancellationToken::new());
        lock(&host.subscriptions).insert(key.clone(), stop.clone().drop_guard());
        tokio::spawn(async move {
            if host.closed.run_until_cancelled(stop.run_until_cancelled(feed)).await.flatten().is_some() {
                lock(&host.subscriptions).remove(&key);
            }
        });
    }

    fn teller(&self) -> impl Fn(Value) + Send + Sync + use<> {
        let host = Arc::downgrade(&self.host);
        move |message| {
            drop(
                host.upgrade()
                    .and_then(|host| lock(&host.standing).as_ref().map(|out| out.try_send(message))),
            )
        }
    }

    /// From a host's first listing on, and again after the daemon has been away.
    pub(super) async fn follow_lists(&self) {
        if self.host.session.is_some() && !lock(&self.host.subscriptions).contains_key("") {
            let tell = self.teller();
            let opened = self
                .lists(move |list| tell(rpc::notification(&format!("{list}/list_changed"), json!({}))))
                .await;
            opened.into_iter().for_each(|feed| self.keep("", feed));
        }
    }

    pub(super) async fn subscribe(&self) -> Result<Value, Fault> {
        let (uri, tell) = (rpc::text(&self.params, "uri")?, self.teller());
        let feed =
            self.resource(uri, move |params| tell(rpc::notification("resources/updated", params))).await?;
        if self.host.session.is_some() {
            self.keep(uri, feed);
        }
        Ok(json!({}))
    }

    pub(super) async fn listen(&self) -> Result<Value, Fault> {
        let wanted = self.params["notifications"]
            .as_object()
            .ok_or_else(|| Fault::new(rpc::INVALID_PARAMS, "notifications must be an object"))?;
        // Nothing may reach the host before the acknowledgement.
        let (hold, mut held) = mpsc::channel::<(String, Value)>(super::host::BACKLOG);
        let (mut feeds, mut agreed) = (vec![std::future::pending().boxed()], Map::new());
        if self.host.gateway.passthrough.is_some() {
            let is_list = |key: &str| {
                ["tools", "prompts", "resources"]
                    .iter()
                    .any(|list| key.strip_suffix("ListChanged") == Some(list))
            };
            agreed.extend(wanted.clone().into_iter().filter(|(key, on)| is_list(key) && *on == true));
            let (lists, sender) = (agreed.clone(), hold.clone());
            let tell = move |list: &str| {
                drop(
                    lists
                        .contains_key(&format!("{list}ListChanged"))
                        .then(|| sender.try_send((format!("{list}/list_changed"), json!({})))),
                )
            };
            feeds.push(self.lists(tell).await?);
            for uri in wanted.get("resourceSubscriptions").and_then(Value::as_array).into_iter().flatten() {
                let sender = hold.clone();
                let tell = move |params| drop(sender.try_send(("resources/updated".into(), params)));
                if let Ok(feed) = self.resource(uri.as_str().unwrap_or_default(), tell).await {
                    feeds.push(feed);
                    agreed
                        .entry("resourceSubscriptions")
                        .or_insert(json!([]))
                        .as_array_mut()
                        .into_iter()
                        .for_each(|uris| uris.push(uri.clone()));
                }
            }
        }
        let (meta, mut ended) = (json!({rpc::SUBSCRIPTION: self.id}), select_all(feeds));
        let mut next = ("subscriptions/acknowledged".to_owned(), json!({"notifications": agreed}));
        loop {
            next.1["_meta"] = meta.clone();
            let _ = self.out.send(rpc::notification(&next.0, next.1)).await;
            next = tokio::select! {
                biased;
                Some(message) = held.recv() => message,
                _ = &mut ended => return Ok(json!({"_meta": meta})),
            };
        }
    }
}

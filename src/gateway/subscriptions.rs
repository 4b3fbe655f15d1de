//! Tells a host of changes to lists and to resources: by `subscriptions/listen`, or the older way.
//!
//! A feed ends when the daemon stops or the server does. A stateless host sees its `listen` end, and
//! asks again. An older one cannot be told, so its feeds are renewed for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, select_all};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::exchange::Exchange;
use super::host::BACKLOG;
use super::rpc::{self, Fault};
use crate::api::operations::{Changes, WatchResource};
use crate::api::{Caller, Client, Notice, Transport};
use crate::error::Error;
use crate::lock::lock;

const LISTS: [&str; 3] = ["tools", "prompts", "resources"];
/// The wait before each try to renew a feed doubles from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(10);

type Feed = BoxFuture<'static, ()>;
/// Takes a notification for the host.
type Teller = Arc<dyn Fn(Value) + Send + Sync>;

#[derive(Clone)]
enum Topic {
    /// These lists, of the namespaces that are passed through.
    Lists { namespaces: Vec<String>, lists: Vec<&'static str> },
    /// The host knows it by the server's URI with `mark` in front.
    Resource { namespace: String, uri: String, mark: String },
}

impl Topic {
    /// Returns once the daemon listens.
    async fn open(
        &self,
        caller: &Caller,
        transport: &Transport,
        tell: &Teller,
        renewal: bool,
    ) -> Result<Feed, Error> {
        let (listening, mut is_listening) = mpsc::channel(1);
        let topic = self.clone();
        let tell = tell.clone();
        let client = Client::new(caller, transport.clone())?.hearing(move |notice| match notice {
            Notice::Listening => drop(listening.try_send(())),
            notice => topic.notification(notice).into_iter().for_each(&*tell),
        });
        let mut feed = match self.clone() {
            Self::Lists { namespaces, .. } => {
                async move { client.ask(&Changes { namespaces }).await }.boxed()
            }
            Self::Resource { namespace, uri, .. } => {
                async move { client.ask(&WatchResource { namespace, uri, renewal }).await }.boxed()
            }
        };
        tokio::select! {
            biased;
            _ = is_listening.recv() => Ok(feed.map(drop).boxed()),
            outcome = &mut feed => Err(outcome.err().unwrap_or_else(|| Error::failed("the subscription ended at once"))),
        }
    }

    fn notification(&self, notice: Notice) -> Option<Value> {
        match (self, notice) {
            (Self::Lists { lists, .. }, Notice::Changed { list }) if lists.contains(&list.as_str()) => {
                Some(rpc::notification(&format!("{list}/list_changed"), json!({})))
            }
            (Self::Resource { mark, .. }, Notice::Updated { uri }) => {
                Some(rpc::notification("resources/updated", json!({"uri": format!("{mark}{uri}")})))
            }
            _ => None,
        }
    }

    /// Whatever may have changed while no one listened.
    fn missed(&self) -> impl Iterator<Item = Value> {
        let notices = match self {
            Self::Lists { lists, .. } => {
                lists.iter().map(|list| Notice::Changed { list: list.to_string() }).collect()
            }
            Self::Resource { uri, .. } => vec![Notice::Updated { uri: uri.clone() }],
        };
        notices.into_iter().filter_map(|notice| self.notification(notice))
    }

    /// Runs the feed, and opens it again whenever it ends, for ever.
    async fn renew(self, first: Feed, caller: Caller, transport: Transport, tell: Teller) {
        first.await;
        let mut pause = FIRST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if let Ok(feed) = self.open(&caller, &transport, &tell, true).await {
                self.missed().for_each(&*tell);
                feed.await;
            }
            pause = if began.elapsed() > MAX_PAUSE { FIRST_PAUSE } else { (pause * 2).min(MAX_PAUSE) };
        }
    }
}

impl Exchange {
    fn lists(&self, lists: Vec<&'static str>) -> Topic {
        Topic::Lists { namespaces: self.host.gateway.namespaces(), lists }
    }

    async fn resource(&self, known_as: &str) -> Result<Topic, Fault> {
        let (mut namespaces, uri) = self.holders(known_as).await?;
        let mark = known_as.strip_suffix(&uri).unwrap_or_default().to_owned();
        Ok(Topic::Resource { namespace: namespaces.remove(0), uri, mark })
    }

    /// Keeps a feed going under this key, until the host unsubscribes or goes. Only a session has a stream for it.
    async fn follow(&self, key: Option<String>, topic: Topic) -> Result<(), Error> {
        let gateway = &self.host.gateway;
        let host = Arc::downgrade(&self.host);
        let tell: Teller = Arc::new(move |message| {
            let _ = host.upgrade().and_then(|host| lock(&host.standing).as_ref()?.try_send(message).ok());
        });
        let feed = topic.open(&self.caller, &gateway.transport, &tell, false).await?;
        if self.host.session.is_some() {
            let stop = self.host.closed.child_token();
            lock(&self.host.subscriptions).insert(key, stop.clone().drop_guard());
            let renewing = topic.renew(feed, self.caller.clone(), gateway.transport.if_running(), tell);
            tokio::spawn(stop.run_until_cancelled_owned(renewing));
        }
        Ok(())
    }

    /// From a host's first listing on.
    pub(super) async fn follow_lists(&self) {
        if self.host.session.is_some() && !lock(&self.host.subscriptions).contains_key(&None) {
            let _ = self.follow(None, self.lists(LISTS.into())).await;
        }
    }

    pub(super) async fn subscribe(&self) -> Result<Value, Fault> {
        let uri = rpc::text(&self.params, "uri")?;
        self.follow(Some(uri.to_owned()), self.resource(uri).await?).await?;
        Ok(json!({}))
    }

    pub(super) fn unsubscribe(&self) -> Result<Value, Fault> {
        lock(&self.host.subscriptions).remove(&Some(rpc::text(&self.params, "uri")?.to_owned()));
        Ok(json!({}))
    }

    pub(super) async fn listen(&self) -> Result<Value, Fault> {
        let wanted = Some(&self.params["notifications"]).filter(|wanted| wanted.is_object());
        let wanted =
            wanted.ok_or_else(|| Fault::new(rpc::INVALID_PARAMS, "notifications must be an object"))?;
        // Nothing may reach the host before the acknowledgement.
        let (hold, mut held) = mpsc::channel(BACKLOG);
        let tell: Teller = Arc::new(move |message| drop(hold.try_send(message)));
        let open =
            async |topic: Topic| topic.open(&self.caller, &self.host.gateway.transport, &tell, false).await;
        let mut feeds = vec![std::future::pending().boxed()];
        let mut agreed = Map::new();
        if self.host.gateway.passthrough.is_some() {
            let key = |list: &str| format!("{list}ListChanged");
            let lists: Vec<_> = LISTS.into_iter().filter(|list| wanted[key(list)] == true).collect();
            agreed.extend(lists.iter().map(|list| (key(list), true.into())));
            feeds.push(open(self.lists(lists)).await?);
            let mut uris = Vec::new();
            for uri in wanted["resourceSubscriptions"].as_array().into_iter().flatten() {
                if let Ok(topic) = self.resource(uri.as_str().unwrap_or_default()).await
                    && let Ok(feed) = open(topic).await
                {
                    feeds.push(feed);
                    uris.push(uri);
                }
            }
            agreed.extend((!uris.is_empty()).then(|| ("resourceSubscriptions".into(), json!(uris))));
        }
        let meta = json!({rpc::SUBSCRIPTION: self.id});
        let mut ended = select_all(feeds);
        let mut next = rpc::notification("subscriptions/acknowledged", json!({"notifications": agreed}));
        loop {
            next["params"]["_meta"] = meta.clone();
            let _ = self.out.send(next).await;
            next = tokio::select! {
                biased;
                Some(message) = held.recv() => message,
                _ = &mut ended => return Ok(json!({"_meta": meta})),
            };
        }
    }
}

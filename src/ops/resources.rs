//! Lists, reads, watches and completes resources and prompts.

use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::lookup::Listed;
use super::{RequestContext, Run};
use crate::api::operations::{Complete, GetPrompt, ListPrompts, ListResources, ReadResource, WatchResource};
use crate::catalog::{Catalog, parsed};
use crate::config::choices::Sharing;
use crate::error::{Error, Kind, Result, nearest};
use crate::pool::Instance;
use crate::resolve::Servers;
use crate::source::{Context, Request};

type Item = Map<String, Value>;

fn field<'a>(item: &'a Item, name: &str) -> &'a str {
    item.get(name).and_then(Value::as_str).unwrap_or_default()
}

impl RequestContext {
    /// The items that `pick` finds in each catalog, as the servers listed them, with `namespace` added.
    async fn items(
        &self,
        servers: &Servers,
        namespace: Option<&str>,
        pick: fn(&Catalog) -> Vec<Item>,
    ) -> Result<Vec<Item>> {
        let listed = match namespace {
            None => self.survey_and_warn(servers).await,
            Some(namespace) => {
                let server = servers.find(namespace)?;
                let mut lease = self.lease(server, server.policy.call_timeout).await?;
                lease.freshen().await?;
                vec![Listed { server, catalog: Ok(lease.catalog.clone()), cached: false }]
            }
        };
        let labelled = listed.iter().filter_map(Listed::view).flat_map(|view| {
            pick(view.catalog).into_iter().map(move |mut item| {
                item.shift_insert(0, "namespace".into(), view.namespace.into());
                item
            })
        });
        Ok(labelled.collect())
    }

    /// Waits for the server's instance, if the caller owns that. Starting it here would use up the
    /// error that tells its session of the loss of the last one.
    async fn await_own_instance(&self, namespace: &str) -> Result<()> {
        let pool = &self.core.pool;
        let mut changes = self.core.pool.changes();
        loop {
            let request = self.lease_request(self.core.resolver.servers(&self.caller)?.find(namespace)?)?;
            let is_it = |it: &Arc<Instance>| it.is_ready() && it.key().as_ref() == Some(&request.key);
            if !request.key.is_owned() || pool.instances_of(&request.definition).iter().any(is_it) {
                return Ok(());
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = self.core.stopping.cancelled() => return Err(Error::failed("the daemon has stopped")),
                () = self.cancel.cancelled() => return Err(Error::failed("cancelled")),
            }
        }
    }
}

impl Run for ListResources {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Item>> {
        let with_templates =
            |catalog: &Catalog| parsed(&catalog.resources).chain(parsed(&catalog.templates)).collect();
        ctx.items(&*ctx.servers().await?, self.namespace.as_deref(), with_templates).await
    }
}

impl Run for ListPrompts {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Item>> {
        ctx.items(&*ctx.servers().await?, self.namespace.as_deref(), |catalog| {
            parsed(&catalog.prompts).collect()
        })
        .await
    }
}

impl Run for ReadResource {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.uri.clone(), async move |ctx| self.read(&ctx).await).await
    }
}

impl Run for GetPrompt {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.prompt.clone(), async move |ctx| self.get(&ctx).await).await
    }
}

impl Run for Complete {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let servers = ctx.servers().await?;
        ctx.request(&servers, servers.find(&self.namespace)?, Request::Complete(self.params)).await
    }
}

impl Run for WatchResource {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        if self.renewal {
            ctx.await_own_instance(&self.namespace).await?;
        }
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        // Watching takes no turn, or no one else would get one.
        let takes_turns = server.policy.sharing == Sharing::Exclusive && !server.policy.scope.is_owned();
        let lease = if takes_turns {
            ctx.look(server).await
        } else {
            ctx.lease(server, server.policy.call_timeout).await
        }?;
        let stop = ctx.cancel.child_token();
        let audience = ctx.audience(&servers, Map::new());
        let context = Context::new(std::time::Duration::ZERO.into(), stop.clone(), Some(audience));
        let mut watching = std::pin::pin!(lease.call(Request::Watch { uri: self.uri }, &context));
        if let Some(outcome) = ctx.core.stopping.run_until_cancelled(&mut watching).await {
            return outcome.map(drop);
        }
        stop.cancel();
        let _ = watching.await;
        Ok(())
    }
}

impl ReadResource {
    async fn read(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let servers = ctx.servers().await?;
        let server = match &self.namespace {
            Some(namespace) => servers.find(namespace)?,
            None => {
                let items = ctx.items(&servers, None, |catalog| parsed(&catalog.resources).collect()).await?;
                let owners: Vec<_> = items
                    .iter()
                    .filter(|item| field(item, "uri") == self.uri)
                    .map(|item| field(item, "namespace"))
                    .collect();
                let error = match owners[..] {
                    [] => Error::new(Kind::NotFound, format!("no server lists {}", self.uri)),
                    _ => Error::usage(format!("{} each list {}", owners.join(" and "), self.uri)),
                };
                let only = owners.first().filter(|_| owners.len() == 1);
                servers.find(only.ok_or(error.hint("name the server: `mcpx resources NS URI`"))?)?
            }
        };
        ctx.request(&servers, server, Request::Resource { uri: self.uri }).await
    }
}

impl GetPrompt {
    async fn get(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        let servers = ctx.servers().await?;
        let (server, name) = servers.split(&self.prompt).ok_or_else(|| servers.unknown(&self.prompt))?;
        let limit = server.policy.call_timeout;
        let mut lease = ctx.lease(server, limit).await?;
        if parsed(&lease.catalog.prompts).all(|prompt| field(&prompt, "name") != name) {
            lease.freshen().await?;
        }
        let prompts: Vec<_> = parsed(&lease.catalog.prompts).collect();
        let names = || prompts.iter().map(|prompt| field(prompt, "name"));
        if names().all(|known| known != name) {
            return Err(Error::new(
                Kind::NotFound,
                format!("{} has no prompt named {name}", server.namespace),
            )
            .suggest(&nearest(name, names()), format!("`mcpx prompts {}` lists them", server.namespace)));
        }
        let context = Context::new(limit, ctx.cancel.clone(), Some(ctx.audience(&servers, Map::new())));
        Ok(ctx
            .send(server, lease, Request::Prompt { name: name.to_owned(), args: self.args }, &context)
            .await?
            .0)
    }
}

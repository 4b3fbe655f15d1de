//! Lists, reads, watches and completes resources and prompts.

use std::pin::pin;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::catalogs::Listed;
use super::pipeline::{self, ServerRequest};
use super::{RequestContext, Run};
use crate::api::operations::{Complete, GetPrompt, ListPrompts, ListResources, ReadResource, WatchResource};
use crate::catalog::{Catalog, parsed};
use crate::error::{Error, Result};
use crate::pool::Instance;

/// A resource, a template or a prompt, as its server listed it.
type Item = Map<String, Value>;

impl Run for ListResources {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Item>> {
        let with_templates =
            |catalog: &Catalog| parsed(&catalog.resources).chain(parsed(&catalog.templates)).collect();
        list_items(ctx, self.namespace, with_templates).await
    }
}

impl Run for ListPrompts {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Item>> {
        list_items(ctx, self.namespace, |catalog| parsed(&catalog.prompts).collect()).await
    }
}

/// The items of one server, or of all, each with its `namespace` added.
async fn list_items(
    ctx: &RequestContext,
    namespace: Option<String>,
    items_of: fn(&Catalog) -> Vec<Item>,
) -> Result<Vec<Item>> {
    let servers = ctx.servers().await?;
    let listed = match namespace {
        None => ctx.list_all_and_warn(&servers).await,
        Some(namespace) => {
            let server = servers.find(&namespace)?;
            let reply =
                pipeline::run(ctx, ServerRequest::List { namespace, needs_own_instance: true }).await?;
            vec![Listed { server, catalog: Ok(reply.lease.catalog()), cached: false }]
        }
    };
    let mut all = Vec::new();
    for view in listed.iter().filter_map(Listed::view) {
        for mut item in items_of(view.catalog) {
            item.shift_insert(0, "namespace".into(), view.namespace.into());
            all.push(item);
        }
    }
    Ok(all)
}

impl Run for ReadResource {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.uri.clone(), async move |ctx| {
            Ok(pipeline::run(&ctx, ServerRequest::Resource(self)).await?.result)
        })
        .await
    }
}

impl Run for GetPrompt {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        ctx.run_with_questions(self.prompt.clone(), async move |ctx| {
            Ok(pipeline::run(&ctx, ServerRequest::Prompt(self.into())).await?.result)
        })
        .await
    }
}

impl Run for Complete {
    async fn run(self, ctx: &RequestContext) -> Result<Box<RawValue>> {
        Ok(pipeline::run(ctx, ServerRequest::Completion(self)).await?.result)
    }
}

impl Run for WatchResource {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        if self.renewal {
            wait_for_own_instance(ctx, &self.namespace).await?;
        }
        // The watch gets a token of its own, so that it can also be cancelled when the daemon stops.
        let watch_ctx = RequestContext { cancel: ctx.cancel.child_token(), ..ctx.clone() };
        let mut watching = pin!(pipeline::run(&watch_ctx, ServerRequest::Watch(self)));
        if let Some(outcome) = ctx.core.stopping.run_until_cancelled(&mut watching).await {
            return outcome.map(drop);
        }
        watch_ctx.cancel.cancel();
        let _ = watching.await;
        Ok(())
    }
}

/// If the server has an instance for each session, waits until the caller's is running. Starting it
/// here would consume the `state-lost` error that the session's next call must get.
async fn wait_for_own_instance(ctx: &RequestContext, namespace: &str) -> Result<()> {
    let pool = &ctx.core.pool;
    let mut changes = pool.changes();
    loop {
        let request = ctx.lease_request(ctx.core.resolver.servers(&ctx.caller).await?.find(namespace)?)?;
        let is_own =
            |instance: &Arc<Instance>| instance.is_ready() && instance.key().as_ref() == Some(&request.key);
        if !request.key.is_owned() || pool.instances_of(&request.definition).iter().any(is_own) {
            return Ok(());
        }
        tokio::select! {
            _ = changes.changed() => {}
            () = ctx.core.stopping.cancelled() => return Err(Error::failed("the daemon has stopped")),
            () = ctx.cancel.cancelled() => return Err(Error::cancelled()),
        }
    }
}

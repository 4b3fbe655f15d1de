//! Gives the gateway the servers' tools, resources and prompts as they were listed, and reports changes to
//! them.

use super::catalogs::{Listed, with_views};
use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::operations::{Changes, Items, List, Offer, Offers};
use crate::catalog::{View, parsed};
use crate::error::Result;

impl Run for Offers {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Offer>> {
        let servers = ctx.servers().await?;
        let named: Vec<_> = self.namespaces.iter().map(|name| servers.find(name)).collect::<Result<_>>()?;
        let mut listed = Vec::new();
        if self.cached {
            for server in if named.is_empty() { servers.enabled().collect() } else { named } {
                let catalog = ctx.stored(server).await;
                listed.extend(catalog.map(|catalog| Listed { server, catalog: Ok(catalog), cached: true }));
            }
        } else if named.is_empty() {
            listed = ctx.list_all_and_warn(&servers).await;
        } else {
            for server in named {
                match ctx.catalog(server).await {
                    Err(error) if self.namespaces.len() > 1 => ctx.warn(error.to_string()).await,
                    catalog => listed.push(Listed { server, catalog: Ok(catalog?), cached: true }),
                }
            }
        }
        for Listed { server, catalog, .. } in &listed {
            if let Ok(catalog) = catalog {
                super::pipeline::add_listing_to_tape(ctx, &servers, server, catalog).await;
            }
        }
        let make_offers =
            move |views: &[View]| views.iter().map(|view| offer(view, self.lists.as_deref())).collect();
        Ok(with_views(&servers, &listed, false, make_offers).await)
    }
}

/// Fills in only the `wanted` lists, or all of them for `None`.
fn offer(view: &View, wanted: Option<&[List]>) -> Offer {
    let is_wanted = |list| wanted.is_none_or(|lists| lists.contains(&list));
    let items = |list, raw: &[_]| if is_wanted(list) { parsed(raw).collect() } else { Items::default() };
    Offer {
        namespace: view.namespace.to_owned(),
        label: view.distinct_label(),
        server: view.server.to_owned(),
        instructions: view.instructions.map(str::to_owned),
        tools: view.tools().take_while(|_| is_wanted(List::Tools)).map(|tool| tool.as_listed()).collect(),
        resources: items(List::Resources, &view.catalog.resources),
        templates: items(List::Resources, &view.catalog.templates),
        prompts: items(List::Prompts, &view.catalog.prompts),
    }
}

impl Run for Changes {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let mut changes = ctx.core.pool.list_changes();
        let _ = ctx.notices.send(Notice::Listening).await;
        loop {
            let change = tokio::select! {
                change = changes.recv() => change,
                () = ctx.core.stopping.cancelled() => return Ok(()),
                () = ctx.cancel.cancelled() => return Ok(()),
            };
            // Some changes were missed, so any list may have changed.
            let Ok(change) = change else {
                for list in ["tools", "prompts", "resources"] {
                    let _ = ctx.notices.send(Notice::Changed { list: list.into() }).await;
                }
                continue;
            };
            let Ok(servers) = ctx.core.resolver.servers(&ctx.caller).await else { continue };
            let is_named = |server: &&crate::resolve::Server| {
                self.namespaces.is_empty()
                    || self.namespaces.iter().any(|name| [&server.namespace, &server.name].contains(&name))
            };
            let is_theirs = |server| {
                ctx.lease_request(server).is_ok_and(|request| {
                    request.definition.fingerprint == change.fingerprint
                        && change.key.as_ref().is_none_or(|key| *key == request.key)
                })
            };
            if servers.enabled().filter(is_named).any(is_theirs) {
                let _ = ctx.notices.send(Notice::Changed { list: change.list.into() }).await;
            }
        }
    }
}

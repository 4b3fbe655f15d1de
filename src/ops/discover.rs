//! The operations that find tools: `ls`, `search`, `types`, `catalog`, and the names that a script sees.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::catalogs::{Listed, with_views};
use super::{RequestContext, Run, tool_names};
use crate::api::operations::{
    Declarations, Found, Functions, Globals, ListTools, Ls, Namespace, Overview, ScriptGlobals, Search, Types,
};
use crate::catalog::declarations::{Form, Observed};
use crate::catalog::shape::Shape;
use crate::catalog::{Tool, View, budget, declarations, search};
use crate::config::settings;
use crate::error::{Kind, Result};
use crate::resolve::{Server, Servers};

/// Some descriptions are pages long. `types` shows them in full.
const MAX_DESCRIPTION_LENGTH: usize = 200;
/// A search within these limits, in catalogs that are indexed, is too quick to be worth another thread.
const MAX_QUICK_RESULTS: usize = 100;
const MAX_QUICK_QUERY: usize = 1000;

impl Run for Ls {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Namespace>> {
        let servers = ctx.servers().await?;
        let kept_warm =
            servers.enabled().filter(|server| server.pool_options.min > 0 && !ctx.core.is_in_process);
        kept_warm
            .flat_map(|server| ctx.lease_request(server))
            .for_each(|request| ctx.core.pool.warm(&request));
        let listed = ctx.list_all(&servers).await;
        ctx.warn_of_held_back(&listed).await;
        Ok(listed.iter().map(|listed| ctx.describe(listed)).collect())
    }
}

impl RequestContext {
    pub(super) fn describe(&self, listed: &Listed) -> Namespace {
        let server = listed.server;
        let catalog = listed.catalog.as_deref().ok();
        let instances =
            server.definition.iter().flat_map(|definition| self.core.pool.instances_of(definition));
        let error = listed.catalog.as_ref().err().cloned().or_else(|| self.recent_failure(server));
        Namespace {
            namespace: server.namespace.clone(),
            label: server.distinct_label(),
            server: server.name.clone(),
            tools: listed.view().map_or(0, |view| view.tools().count()),
            resources: catalog.map_or(0, |catalog| catalog.resources.len()),
            description: server.description(catalog).to_owned(),
            live: instances.filter(|instance| instance.is_ready()).count(),
            sharing: server.pool_options.sharing,
            scope: server.pool_options.scope,
            needs_login: error.as_ref().is_some_and(|error| error.kind == Kind::LoginNeeded),
            error: error.map(|error| error.to_string()),
            starting: self.is_starting(listed),
            cached: listed.cached,
            changes: None,
            ended_calls: Vec::new(),
        }
    }
}

impl Run for Search {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Found>> {
        let servers = ctx.servers().await?;
        let listed = ctx.list_all_and_warn(&servers).await;
        let limit = self.limit.unwrap_or_else(|| servers.settings.effective(&settings::SEARCH_LIMIT));
        let is_indexed = listed.iter().flat_map(|listed| &listed.catalog).all(|catalog| catalog.is_indexed());
        let meaning = ctx.meaning(&servers, &listed, &self.query).await;
        let is_small = limit <= MAX_QUICK_RESULTS && self.query.len() <= MAX_QUICK_QUERY;
        let is_quick = is_indexed && is_small && meaning.is_none();
        let search = move |views: &[View]| {
            let similarities = meaning.map(|meaning| meaning.similarities(views));
            let mut hits = search::rank(views, &self.query, similarities.as_deref(), limit);
            if self.brief {
                search::shorten(&mut hits);
            }
            let is_weak = hits.iter().all(|hit| hit.is_weak);
            let found: Vec<_> =
                hits.iter().map(|hit| found(hit.view, hit.tool, hit.rounded_score())).collect();
            (found, is_weak)
        };
        let (found, is_weak) = with_views(&servers, &listed, is_quick, search).await;
        if is_weak && !found.is_empty() {
            ctx.warn("every match is weak; try other words, or see the servers with `mcpx ls`".into()).await;
        }
        if is_weak && limit > 0 && listed.iter().any(|listed| listed.catalog.is_ok()) {
            ctx.suggest_model(&servers).await;
        }
        Ok(found)
    }
}

impl Run for ListTools {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Found>> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        let listed = [Listed { server, catalog: Ok(ctx.catalog(server).await?), cached: true }];
        ctx.warn_of_held_back(&listed).await;
        let list = |views: &[View]| views[0].tools().map(|tool| found(views[0], tool, 0.0)).collect();
        Ok(with_views(&servers, &listed, false, list).await)
    }
}

fn found(view: View, tool: &Tool, score: f64) -> Found {
    Found {
        namespace: view.namespace.to_owned(),
        server: view.server.to_owned(),
        tool: tool.name.clone(),
        function: format!("{}.{}", view.namespace, tool.function),
        description: crate::display::clip(tool.about(), MAX_DESCRIPTION_LENGTH),
        score,
        signature: format!("{}.{}", view.label, tool.signature()),
        marks: tool.marks.words(),
    }
}

impl Run for Types {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Declarations>> {
        let servers = ctx.servers().await?;
        let Chosen { listed, tools } = ctx.choose_tools(&servers, &self.names).await?;
        Ok(declare(ctx, &servers, &listed, self.form, tools).await)
    }
}

/// The servers and the tools that a list of names stands for.
pub(super) struct Chosen<'a> {
    pub listed: Vec<Listed<'a>>,
    /// For each namespace of which only some tools are wanted, the server's own names for those.
    pub tools: HashMap<String, Vec<String>>,
}

impl RequestContext {
    /// Each name is `NS` or `NS.TOOL`. No names stand for every server.
    pub(super) async fn choose_tools<'a>(
        &self,
        servers: &'a Servers,
        names: &[String],
    ) -> Result<Chosen<'a>> {
        if names.is_empty() {
            return Ok(Chosen { listed: self.list_all_and_warn(servers).await, tools: HashMap::new() });
        }
        // List each namespace once. A second block of declarations would declare its types again.
        let mut wanted: IndexMap<&str, (&Server, Vec<Option<&str>>)> = IndexMap::new();
        for name in names {
            let (server, tool) = match servers.get(name) {
                Some(server) => (server, None),
                None => servers
                    .split(name)
                    .map(|(server, tool)| (server, Some(tool)))
                    .ok_or_else(|| servers.unknown(name))?,
            };
            wanted.entry(&server.namespace).or_insert((server, Vec::new())).1.push(tool);
        }
        let mut listed = Vec::new();
        let mut chosen_tools = HashMap::new();
        for (server, names) in wanted.into_values() {
            let mut catalog = self.catalog(server).await?;
            if names.iter().flatten().any(|name| catalog.find(name).is_none()) {
                catalog = self.fresh_catalog(server).await?;
            }
            let named = names
                .iter()
                .flatten()
                .map(|name| tool_names::find_tool(server, &catalog, name).map(|tool| tool.name.clone()))
                .collect::<Result<Vec<_>>>()?;
            if !names.contains(&None) {
                chosen_tools.insert(server.namespace.clone(), named);
            }
            listed.push(Listed { server, catalog: Ok(catalog), cached: true });
        }
        Ok(Chosen { listed, tools: chosen_tools })
    }
}

/// Writes a block for each server. `chosen_tools` has the namespaces of which only some tools are wanted.
async fn declare(
    ctx: &RequestContext,
    servers: &Arc<Servers>,
    listed: &[Listed<'_>],
    form: Form,
    chosen_tools: HashMap<String, Vec<String>>,
) -> Vec<Declarations> {
    let mut shapes = HashMap::new();
    if servers.settings.effective(&settings::LEARN_SHAPES) {
        for Listed { server, .. } in listed {
            if let Ok(definition) = &server.definition {
                shapes.insert(server.namespace.clone(), ctx.core.shapes.of(definition.history_key()).await);
            }
        }
    }
    let block = move |view: &View| {
        let chosen = chosen_tools.get(view.namespace);
        let tools: Vec<_> =
            view.tools().filter(|tool| chosen.is_none_or(|names| names.contains(&tool.name))).collect();
        let observed = observed_schemas(shapes.get(view.namespace).map_or(&[], Vec::as_slice));
        Declarations {
            namespace: view.namespace.to_owned(),
            label: view.distinct_label(),
            types: declarations::write(form, *view, &tools, &observed),
        }
    };
    with_views(servers, listed, false, move |views| views.iter().map(block).collect()).await
}

/// The schemas of the results that tools have been seen to return, from their stored shapes.
fn observed_schemas(shapes: &[(String, String)]) -> Observed {
    let schema = |shape| Some(serde_json::from_str::<Shape>(shape).ok()?.schema());
    shapes.iter().filter_map(|(tool, shape)| Some((tool.clone(), schema(shape)?))).collect()
}

impl Run for Overview {
    async fn run(self, ctx: &RequestContext) -> Result<budget::Overview> {
        let servers = ctx.servers().await?;
        let mut listed = if self.namespaces.is_empty() { ctx.list_all(&servers).await } else { Vec::new() };
        for name in &self.namespaces {
            let server = servers.find(name)?;
            if listed.iter().all(|listed| listed.server.name != server.name) {
                listed.push(Listed { server, catalog: Ok(ctx.catalog(server).await?), cached: true });
            }
        }
        let unlisted: Vec<_> = listed
            .iter()
            .filter(|listed| listed.catalog.is_err())
            .map(|listed| listed.server.namespace.clone())
            .collect();
        let tokens = self.budget.unwrap_or_else(|| servers.settings.effective(&settings::CATALOG_BUDGET));
        let meaning = ctx.meaning(&servers, &listed, &self.bias).await;
        let fit = move |views: &[View]| {
            let similarities = meaning.map(|meaning| meaning.similarities(views));
            let promoted = if self.bias.is_empty() {
                Vec::new()
            } else {
                search::rank(views, &self.bias, similarities.as_deref(), usize::MAX)
            };
            let unlisted: Vec<_> = unlisted.iter().map(String::as_str).collect();
            budget::Overview::within_budget(views, &unlisted, tokens, &promoted)
        };
        let overview = with_views(&servers, &listed, false, fit).await;
        if overview.tokens() > tokens {
            ctx.warn(format!(
                "the namespaces alone take {} tokens; raise --budget, or pick some with --ns",
                overview.tokens()
            ))
            .await;
        }
        Ok(overview)
    }
}

impl Run for ScriptGlobals {
    async fn run(self, ctx: &RequestContext) -> Result<Globals> {
        let servers = ctx.servers().await?;
        let namespaces = servers.enabled().map(|server| server.namespace.clone()).collect();
        Ok(Globals {
            namespaces,
            labels: servers.enabled().filter_map(Server::distinct_label).collect(),
            session: ctx.session(),
            ..Globals::from_settings(&servers.settings)
        })
    }
}

impl Run for Functions {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<String>> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        let catalog = ctx.catalog(server).await?;
        Ok(server.view(&catalog).tools().map(|tool| tool.function.clone()).collect())
    }
}

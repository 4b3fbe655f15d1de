//! For those who write servers: a server's tools as it listed them, and what hosts will stumble on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::discover::Chosen;
use super::pipeline::{self, ServerRequest};
use super::{RequestContext, Run};
use crate::api::operations::{Call, Probe, ProbeFinding, RawTools};
use crate::blocking;
use crate::brief::tokens;
use crate::catalog::lint::lint;
use crate::catalog::{Catalog, Tool, parsed};
use crate::display::{clip, count, one_line};
use crate::error::Result;
use crate::lock::lock;
use crate::resolve::Server;

const MAX_TRIED_TOOLS: usize = 20;
const TRY_TIMEOUT: &str = "10s";
const MAX_SHOWN_OUTPUT: usize = 200;
/// The official SDKs check a result themselves, and fail the call with these words.
const SDK_OUTPUT_ERROR: &str = "Output validation error";

/// The digest of a tool, and how its result broke its output schema, if it did.
type Verdict = Shared<BoxFuture<'static, Option<(String, String)>>>;

/// The check of each tool's last sampled result, by the history key of its server and by its name.
#[derive(Default)]
pub struct ResultChecks(Mutex<HashMap<(String, String), Verdict>>);

impl ResultChecks {
    /// Checks in the background.
    pub fn add(&self, server: String, name: String, catalog: Arc<Catalog>, result: Box<RawValue>) {
        let key = (server, name.clone());
        let check = tokio::task::spawn_blocking(move || {
            let tool = catalog.find(&name)?;
            Some((tool.digest().to_owned(), tool.output_fault(&result)?))
        });
        lock(&self.0).insert(key, check.map(|verdict| verdict.ok()?).boxed().shared());
    }

    /// A fault that was found before the tool changed is not reported.
    async fn fault(&self, server: String, tool: &Tool) -> Option<String> {
        let tool = tool.real();
        let verdict = lock(&self.0).get(&(server, tool.name.clone()))?.clone();
        verdict.await.filter(|(digest, _)| digest == tool.digest()).map(|(_, fault)| fault)
    }
}

impl RequestContext {
    /// Every item of the server's list, even one that is malformed. A tool of an API has no list of its own, so
    /// it is given with the schemas that it refers to.
    async fn listed_tools(&self, server: &Server, catalog: &Arc<Catalog>) -> Result<Vec<Box<RawValue>>> {
        let stored = self.core.pool.catalogs.listing(&*server.definition.clone()?).await;
        if let Some(listing) = stored.filter(|listing| listing.shared.is_empty()) {
            return Ok(listing.tools);
        }
        let catalog = catalog.clone();
        Ok(blocking::run(move || {
            catalog.tools.iter().flat_map(|tool| to_raw_value(&tool.real().as_listed())).collect()
        })
        .await)
    }

    /// Calls each tool that says it is read-only and needs no arguments, and looks at the last result of the others.
    async fn output_faults(&self, server: &Server, catalog: &Arc<Catalog>) -> Result<Vec<ProbeFinding>> {
        let history_key = server.definition.clone()?.history_key();
        let mut findings = Vec::new();
        let mut tries = 0;
        let catalog = server.present(catalog.clone());
        for tool in server.view(&catalog).tools().filter(|tool| tool.has_output_schema()) {
            let mut fault = self.core.result_checks.fault(history_key.clone(), tool).await;
            if tries < MAX_TRIED_TOOLS
                && tool.marks.is_read_only
                && tool.checker().faults(&json!({})).is_empty()
            {
                tries += 1;
                let name = format!("{}.{}", server.namespace, tool.name);
                let call = Call { tool: name, timeout: TRY_TIMEOUT.parse().ok(), ..Call::default() };
                match pipeline::run(self, ServerRequest::Tool(call.into())).await {
                    Ok(reply) if !reply.is_failure => fault = tool.output_fault(&reply.result),
                    Ok(reply) if reply.result.get().contains(SDK_OUTPUT_ERROR) => {
                        fault = Some(
                            "the server's SDK has made a failure of it; call the tool to see why".into(),
                        );
                    }
                    _ => {}
                }
            }
            findings.extend(fault.map(|fault| ProbeFinding {
                check: "tool-result".into(),
                message: format!("{}: a result broke its outputSchema: {fault}", tool.name),
                fix: Some(
                    "return structuredContent that fits the schema; hosts refuse any other result".into(),
                ),
            }));
        }
        Ok(findings)
    }
}

impl Run for RawTools {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Box<RawValue>>> {
        let servers = ctx.servers().await?;
        let Chosen { listed, tools: chosen } = ctx.choose_tools(&servers, &self.names).await?;
        let mut all = Vec::new();
        for listed in &listed {
            let Ok(catalog) = &listed.catalog else { continue };
            let mut tools = ctx.listed_tools(listed.server, catalog).await?;
            let wanted = chosen.get(&listed.server.namespace);
            let is_wanted = |tool: &&Tool| wanted.is_none_or(|names| names.contains(&tool.name));
            let offered = listed.server.view(catalog).tools().filter(is_wanted);
            let names: std::collections::HashSet<_> = offered.map(|tool| tool.real().name.clone()).collect();
            let filter = move || {
                let name_of = |raw: &RawValue| {
                    Some(serde_json::from_str::<Value>(raw.get()).ok()?["name"].as_str()?.to_owned())
                };
                tools.retain(|raw| name_of(raw).is_some_and(|name| names.contains(&name)));
                tools
            };
            all.extend(blocking::run(filter).await);
        }
        Ok(all)
    }
}

impl Run for Probe {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<ProbeFinding>> {
        let servers = ctx.servers().await?;
        let server = servers.find(&self.namespace)?;
        ctx.forget_failures(server);
        let lease = Arc::new(ctx.lease_new_instance(server).await?);
        let catalog = lease.catalog();
        // With `max: 1`, this lease is on an instance that others use, and the calls must take their turn.
        let own_lease = Some(lease.clone()).filter(|_| server.pool_options.max != 1);
        let mut stray_output = lease.source_info().stray_output;
        drop(lease);
        let ctx = &RequestContext { own_lease, ..ctx.clone() };
        let tools = ctx.listed_tools(server, &catalog).await?;
        let name = server.name.clone();
        let mut findings = blocking::run(move || listing_findings(&name, &tools)).await;
        findings.extend(Box::pin(ctx.output_faults(server, &catalog)).await?);
        stray_output = stray_output.or_else(|| ctx.own_lease.as_ref()?.source_info().stray_output);
        let finding = |subject: &str, text: String, fix: &str| ProbeFinding {
            check: "server-stdout".into(),
            message: format!(
                "{subject} text on stdout that is no message: {}",
                clip(&one_line(&text), MAX_SHOWN_OUTPUT)
            ),
            fix: Some(format!("print that on stderr{fix}; many hosts disconnect at such a line")),
        };
        // A tool that the probe does not call may have printed, in an instance that may have older code.
        let running = ctx.core.pool.instances_of(&*server.definition.clone()?);
        if let Some(text) = stray_output {
            findings.push(finding("it prints", text, ""));
        } else if let Some(text) = running.iter().find_map(|instance| instance.stray_output()) {
            findings.push(finding("an earlier instance has printed", text, ", and run `mcpx restart`"));
        }
        Ok(findings)
    }
}

fn listing_findings(server: &str, tools: &[Box<RawValue>]) -> Vec<ProbeFinding> {
    let tools: Vec<Value> = parsed(tools).map(Value::Object).collect();
    let costs: Vec<_> =
        tools.iter().map(|tool| (tokens::estimate(&tool.to_string()), &tool["name"])).collect();
    let total: usize = costs.iter().map(|(cost, _)| cost).sum();
    let mut message =
        format!("it lists {}, which cost a host about {total} tokens", count(tools.len(), "tool"));
    if let Some((cost, Value::String(name))) = costs.iter().max_by_key(|(cost, _)| cost) {
        message += &format!("; the largest is {name}, with {cost}");
    }
    let lints = lint(server, &tools).into_iter();
    let faults = lints.map(|lint| ProbeFinding {
        check: lint.check.into(),
        message: lint.message,
        fix: Some(lint.fix),
    });
    [ProbeFinding { check: "tool-list".into(), message, fix: None }].into_iter().chain(faults).collect()
}

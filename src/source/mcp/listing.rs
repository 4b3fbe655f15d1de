//! Asks a server for everything that it offers, page by page.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rmcp::model::ServerResult;
use serde_json::json;
use serde_json::value::RawValue;

use super::Mcp;
use super::request::Fault;
use crate::api::{self, MESSAGE_LIMIT};
use crate::catalog::Listing;
use crate::error::{Error, Result};
use crate::source::Context;

const MAX_PAGES: usize = 1000;
/// Resources and prompts get this long. A server that is slow to list a whole drive still has tools.
const SIDE_LISTS: Duration = Duration::from_secs(5);

pub async fn fetch(mcp: &Mcp, context: &Context) -> Result<Listing> {
    let greeting = &mcp.greeting;
    let mut listing = Listing {
        title: greeting.title.clone(),
        instructions: greeting.instructions.clone(),
        is_changeable: greeting.has("tools", "listChanged"),
        ..Listing::default()
    };
    let side_list = async |capability: &str, method: &str, key: &str, items: &mut Vec<Box<RawValue>>| {
        if greeting.offers(capability) {
            // What came before a failure is kept. The failure itself shows when an item is read.
            let _ = tokio::time::timeout(SIDE_LISTS, pages(mcp, method, key, items, context)).await;
        }
    };
    let set_log_level = async {
        if let Some(level) = mcp
            .handler
            .definition
            .policy
            .log_level
            .filter(|_| greeting.offers("logging") && !greeting.is_stateless())
        {
            let _ = tokio::time::timeout(
                SIDE_LISTS,
                mcp.request("logging/setLevel", json!({"level": level}), context),
            )
            .await;
        }
    };
    let (tools, ..) = tokio::join!(
        // Asked even if not declared: small servers forget to.
        pages(mcp, "tools/list", "tools", &mut listing.tools, context),
        side_list("resources", "resources/list", "resources", &mut listing.resources),
        side_list("resources", "resources/templates/list", "resourceTemplates", &mut listing.templates),
        side_list("prompts", "prompts/list", "prompts", &mut listing.prompts),
        set_log_level,
    );
    match tools {
        Err(Fault::Other(error)) => Err(error.about("cannot list its tools")),
        Ok(ttl_ms) => Ok(Listing { ttl_ms, ..listing }),
        Err(Fault::Unsupported(_)) => Ok(listing),
    }
}

/// Gives the last page's `ttlMs`.
async fn pages(
    mcp: &Mcp,
    method: &str,
    key: &str,
    items: &mut Vec<Box<RawValue>>,
    context: &Context,
) -> Result<Option<u64>, Fault> {
    let malformed =
        |cause: serde_json::Error| Fault::Other(Error::failed(format!("its reply is malformed: {cause}")));
    let mut params = json!({});
    let mut cursors = HashSet::new();
    let mut size = 0;
    while cursors.len() < MAX_PAGES {
        let (page, typed) = mcp.exchange(method, params, context).await?;
        size += page.get().len();
        if size > MESSAGE_LIMIT {
            return Err(Fault::Other(api::too_large("the list")));
        }
        let page: HashMap<String, &RawValue> = serde_json::from_str(page.get()).map_err(malformed)?;
        let listed = page
            .get(key)
            .map(|list| serde_json::from_str::<Option<Vec<_>>>(list.get()))
            .transpose()
            .map_err(malformed)?;
        let is_valid = |item: &RawValue| {
            // Over HTTP, rmcp has taken out the tools whose `x-mcp-header` breaks the rules.
            let ServerResult::ListToolsResult(valid) = &typed else { return true };
            let name =
                || serde_json::from_str::<serde_json::Value>(item.get()).unwrap_or_default()["name"].clone();
            !item.get().contains("x-mcp-header") || valid.tools.iter().any(|tool| name() == *tool.name)
        };
        let listed: Vec<Box<RawValue>> = listed.flatten().unwrap_or_default();
        items.extend(listed.into_iter().filter(|item| is_valid(item)));
        // A cursor seen before would go round for ever.
        match page.get("nextCursor").filter(|cursor| !["null", "\"\""].contains(&cursor.get())) {
            Some(cursor) if cursors.insert(cursor.get().to_owned()) => params = json!({"cursor": cursor}),
            _ => return Ok(page.get("ttlMs").and_then(|ttl| ttl.get().parse().ok()).filter(|ttl| *ttl > 0)),
        }
    }
    Err(Fault::Other(Error::failed(format!("it has more than {MAX_PAGES} pages"))))
}

//! Lists a server's tools, resources and prompts, page by page.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rmcp::model::ServerResult;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::Mcp;
use super::request::{RequestError, Response, parse};
use crate::api::{self, MESSAGE_LIMIT};
use crate::blocking;
use crate::catalog::Listing;
use crate::error::{Error, Result};
use crate::json_size::JsonSize;
use crate::source::Context;

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 200_000;
/// The time limit for everything but the tools. A server that is slow to list the files of a whole
/// drive must not hold up its tools.
const OPTIONAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn fetch(mcp: &Mcp, context: &Context) -> Result<Listing> {
    let server = &mcp.server;
    let mut listing = Listing {
        title: server.title.clone(),
        instructions: server.instructions.clone(),
        is_changeable: server.has_feature("tools", "listChanged"),
        ..Listing::default()
    };
    let optional_list =
        async |capability: &str, method: &str, key: &'static str, items: &mut Vec<Box<RawValue>>| {
            if server.has_capability(capability) {
                // After a failure, keep the pages that came before it. The user sees the error on reading an item.
                let _ =
                    timeout(OPTIONAL_REQUEST_TIMEOUT, fetch_pages(mcp, method, key, items, context)).await;
            }
        };
    let (tools, ..) = tokio::join!(
        // Ask for tools even if the server does not declare them, because small servers often forget to.
        fetch_pages(mcp, "tools/list", "tools", &mut listing.tools, context),
        optional_list("resources", "resources/list", "resources", &mut listing.resources),
        optional_list("resources", "resources/templates/list", "resourceTemplates", &mut listing.templates),
        optional_list("prompts", "prompts/list", "prompts", &mut listing.prompts),
        set_log_level(mcp, context),
    );
    match tools {
        Ok(ttl_ms) => Ok(Listing { ttl_ms, ..listing }),
        Err(RequestError::MethodNotFound(_)) => Ok(listing),
        Err(RequestError::Other(error)) => Err(error.about("cannot list its tools")),
    }
}

/// Sends the configured log level. A stateless server gets the level with each request instead.
async fn set_log_level(mcp: &Mcp, context: &Context) {
    if let Some(level) = mcp.handler.definition.pool_options.log_level
        && mcp.server.has_capability("logging")
        && !mcp.server.is_stateless()
    {
        let request = mcp.send_request("logging/setLevel", json!({"level": level}), context);
        let _ = timeout(OPTIONAL_REQUEST_TIMEOUT, request).await;
    }
}

/// Appends the array named `key` of each page to `items`. Returns the last page's `ttlMs`.
async fn fetch_pages(
    mcp: &Mcp,
    method: &str,
    key: &'static str,
    items: &mut Vec<Box<RawValue>>,
    context: &Context,
) -> Result<Option<u64>, RequestError> {
    let mut params = json!({});
    let mut seen_cursors = HashSet::new();
    let mut total_size = 0;
    while seen_cursors.len() < MAX_PAGES {
        let response = mcp.send_request(method, params, context).await?;
        total_size += response.result.get().len();
        if total_size > MESSAGE_LIMIT {
            return Err(api::too_large("the list").into());
        }
        let room = MAX_ITEMS - items.len();
        let page =
            blocking::run_if_large(response.result.get().len(), move || Page::read(&response, key, room))
                .await?;
        items.extend(page.items);
        // Stop at a cursor that was seen before, or the listing would never end.
        match page.next_cursor {
            Some(cursor) if seen_cursors.insert(cursor.to_string()) => params = json!({"cursor": cursor}),
            _ => return Ok(page.ttl_ms),
        }
    }
    Err(Error::failed(format!("it has more than {MAX_PAGES} pages")).into())
}

struct Page {
    items: Vec<Box<RawValue>>,
    next_cursor: Option<serde_json::Value>,
    ttl_ms: Option<u64>,
}

impl Page {
    /// Fails if the array named `key` has more than `max_items` items.
    fn read(response: &Response, key: &str, max_items: usize) -> Result<Self> {
        let malformed = |cause: serde_json::Error| Error::failed(format!("its reply is malformed: {cause}"));
        let members: HashMap<String, &RawValue> =
            serde_json::from_str(response.result.get()).map_err(malformed)?;
        let list = members.get(key).map_or("null", |list| list.get());
        if JsonSize::of(list.as_bytes()).members > max_items {
            return Err(Error::failed(format!("it has more than the limit of {MAX_ITEMS} items")));
        }
        let items: Option<Vec<Box<RawValue>>> = serde_json::from_str(list).map_err(malformed)?;
        let mut items = items.unwrap_or_default();
        items.retain(|item| !has_invalid_headers(item, &response.placeholder));
        let next_cursor = members.get("nextCursor").map(|cursor| parse(cursor));
        let ttl_ms = members.get("ttlMs").and_then(|ttl| ttl.get().parse().ok());
        Ok(Self {
            items,
            next_cursor: next_cursor.filter(|cursor| !cursor.is_null() && cursor != ""),
            ttl_ms: ttl_ms.filter(|ttl_ms| *ttl_ms > 0),
        })
    }
}

/// Whether a tool's `x-mcp-header` breaks the rules. rmcp's HTTP transport checks the rules, and
/// removes such tools from the placeholder.
fn has_invalid_headers(tool: &RawValue, placeholder: &ServerResult) -> bool {
    let ServerResult::ListToolsResult(valid) = placeholder else { return false };
    if !tool.get().contains("x-mcp-header") {
        return false;
    }
    let tool = parse(tool);
    !valid.tools.iter().any(|valid_tool| tool["name"] == *valid_tool.name)
}

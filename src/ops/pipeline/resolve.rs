//! The stage that finds which server a request is for.

use std::sync::Arc;

use super::request::ServerRequest;
use crate::api::operations::ReadResource;
use crate::catalog::parsed;
use crate::error::{Error, Kind, Result};
use crate::ops::RequestContext;
use crate::resolve::{Server, Servers};

/// The servers that the request's names refer to.
pub async fn servers(ctx: &RequestContext, request: &ServerRequest) -> Result<Arc<Servers>> {
    match request {
        // A task can be collected from another directory, or after the config has changed.
        ServerRequest::Task { task, .. } => Ok(task.servers.clone()),
        // A listing is part of another operation, which has already reported the config's warnings.
        ServerRequest::List { .. } => ctx.servers_without_warnings().await,
        _ => ctx.servers().await,
    }
}

/// The server, and the name of the tool or prompt without its namespace.
pub async fn server<'a>(
    ctx: &RequestContext,
    servers: &'a Servers,
    request: &'a ServerRequest,
) -> Result<(&'a Server, &'a str)> {
    let namespace = match request {
        ServerRequest::Tool(call) => return ctx.locate_tool(servers, &call.tool).await,
        ServerRequest::Prompt(get) => {
            return servers.split(&get.prompt).ok_or_else(|| servers.unknown(&get.prompt));
        }
        ServerRequest::Resource(ReadResource { namespace: None, uri }) => {
            return Ok((server_that_lists(ctx, servers, uri).await?, ""));
        }
        ServerRequest::Resource(ReadResource { namespace: Some(namespace), .. }) => namespace,
        ServerRequest::Completion(complete) => &complete.namespace,
        ServerRequest::Watch(watch) => &watch.namespace,
        ServerRequest::Task { task, .. } => &task.namespace,
        ServerRequest::List { namespace, .. } => namespace,
    };
    Ok((servers.find(namespace)?, ""))
}

async fn server_that_lists<'a>(ctx: &RequestContext, servers: &'a Servers, uri: &str) -> Result<&'a Server> {
    let mut owners = Vec::new();
    for listed in ctx.list_all_and_warn(servers).await {
        let Ok(catalog) = listed.catalog else { continue };
        let has_none = catalog.resources.is_empty();
        let uri = serde_json::Value::from(uri);
        let lists_it = move || parsed(&catalog.resources).any(|resource| resource.get("uri") == Some(&uri));
        if crate::blocking::run_unless(has_none, lists_it).await {
            owners.push(listed.server);
        }
    }
    let error = match owners[..] {
        [server] => return Ok(server),
        [] => Error::new(Kind::NotFound, format!("no server lists {uri}")),
        _ => {
            let namespaces: Vec<_> = owners.iter().map(|server| server.namespace.as_str()).collect();
            Error::usage(format!("{} each list {uri}", namespaces.join(" and ")))
        }
    };
    Err(error.hint("name the server: `mcpx resources NS URI`"))
}

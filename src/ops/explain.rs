//! `status NS`: shows where a server is defined, and its instances. It starts nothing.

use super::{RequestContext, Run};
use crate::api::operations::{Explain, Explanation, Variant};
use crate::blocking;
use crate::error::Result;

impl Run for Explain {
    async fn run(self, ctx: &RequestContext) -> Result<Explanation> {
        let servers = ctx.servers_without_warnings().await?;
        let server = servers.find(&self.namespace)?;
        let definition = server.definition.as_deref().ok();
        if let Some(definition) = definition {
            ctx.core.pool.catalogs.load(definition).await;
        }
        let key = ctx.lease_request(server).ok().map(|request| request.key);
        let name = definition.map_or(&server.name, |definition| &definition.name);
        let mut instances = ctx.core.pool.instances(|instance| instance.definition.name == *name);
        instances.sort_by_key(|instance| instance.started_at);
        let variants = instances.iter().map(|instance| {
            let differs_in =
                definition.map(|ours| ours.differences(&instance.definition)).unwrap_or_default();
            let is_same = definition.is_some_and(|ours| ours.fingerprint == instance.definition.fingerprint);
            Variant { yours: is_same && instance.key() == key, differs_in, instance: instance.report() }
        });
        let sandbox = match definition.and_then(|definition| Some((definition.sandbox.clone()?, definition)))
        {
            Some((sandbox, definition)) => {
                let described = blocking::run(move || sandbox.describe()).await;
                Some(definition.secrets.redact(&described.unwrap_or_else(|error| error.in_one_line())))
            }
            None => None,
        };
        Ok(Explanation {
            sandbox,
            namespace: server.namespace.clone(),
            server: server.name.clone(),
            file: server.file.clone(),
            directory: definition
                .and_then(|definition| Some(definition.endpoint.command_line()?.dir.clone())),
            scope: server.pool_options.scope,
            sharing: server.pool_options.sharing,
            min: server.pool_options.min,
            max: server.pool_options.max,
            idle_timeout: server.pool_options.idle_timeout,
            catalog_age_ms: definition
                .and_then(|definition| ctx.core.pool.catalogs.age(definition))
                .map(|age| age.as_millis() as u64),
            error: server
                .definition
                .as_ref()
                .err()
                .cloned()
                .or_else(|| ctx.recent_failure(server))
                .map(|error| error.to_string()),
            instances: variants.collect(),
            calls: ctx.core.activity.report(|progress| progress.server.as_ref() == Some(&server.name)),
        })
    }
}

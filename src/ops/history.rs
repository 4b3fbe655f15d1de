//! The operations that show what has happened: `events`, `log` and `stats`.

use serde_json::{Map, Value, json};

use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::operations::{Events, ReadLog, Stats, ToolStats};
use crate::config::Inputs;
use crate::config::paths::DaemonPaths;
use crate::error::{Error, Result};
use crate::service::logs::Logs;

const DEFAULT_LINES: usize = 50;

impl Run for Events {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let mut events = ctx.core.pool.events();
        let mut notice = Notice::Listening;
        let missed =
            |cause| Notice::Warning { message: format!("events were missed: {cause}"), declined: false };
        while ctx.notices.send(notice).await.is_ok() {
            notice = tokio::select! {
                biased;
                event = events.recv() => event.map_or_else(missed, Notice::Event),
                () = ctx.core.stopped.cancelled() => break,
                () = ctx.cancel.cancelled() => break,
            };
        }
        Ok(())
    }
}

impl Run for ReadLog {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<Map<String, Value>>> {
        let daemon = &ctx.core.resolver.daemon;
        let journal = ctx.core.activated;
        let places = DaemonPaths {
            state: ctx.core.state.clone(),
            ..DaemonPaths::locate(&Inputs::new(&daemon.env), &daemon.cwd)?
        };
        let servers = ctx.servers_without_warnings().await.ok();
        // The log may name servers that are no longer in the config, so any name is allowed.
        let server = self.server.map(|name| {
            servers.as_ref().and_then(|servers| servers.get(&name)).map_or(name, |server| server.name.clone())
        });
        let read =
            move || Logs { places: &places, journal, server }.last(self.lines.unwrap_or(DEFAULT_LINES));
        Ok(crate::blocking::run(move || {
            serde_json::from_value(json!(read())).expect("an entry is an object")
        })
        .await)
    }
}

impl Run for Stats {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<ToolStats>> {
        let unreadable = || Error::failed("cannot use the file of counts").hint("`mcpx log` says why");
        let mut by_tool = ctx.core.stats.by_tool().await.ok_or_else(unreadable)?;
        if self.reset {
            ctx.core.stats.forget(self.server.clone()).await.ok_or_else(unreadable)?;
        }
        by_tool.retain(|tally| self.server.as_ref().is_none_or(|server| *server == tally.server));
        by_tool.sort_by_key(|tally| -tally.calls());
        let rows = by_tool.into_iter().map(|tally| ToolStats {
            calls: tally.calls(),
            errors: tally.errors(),
            mean_ms: tally.mean_ms(),
            p50_ms: tally.percentile_ms(0.5),
            p95_ms: tally.percentile_ms(0.95),
            max_ms: tally.percentile_ms(1.0),
            server: tally.server,
            tool: tally.tool,
        });
        Ok(rows.collect())
    }
}

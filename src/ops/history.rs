//! The operations that show what has happened: `events`, `log`, the record of calls, and `stats`.

use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::operations::{
    CallFilter, CallRecord, Events, Outcome, ReadCalls, ReadLog, RecordScript, Stats, ToolStats,
};
use crate::blocking;
use crate::config::paths::DaemonPaths;
use crate::config::{Inputs, settings};
use crate::error::{Error, Result};
use crate::service::logs::Logs;
use crate::store::{self, CallStore, Counts};

const DEFAULT_LINES: usize = 50;
const MAX_AUDITED_SCRIPT: usize = 64 << 10;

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
        Ok(blocking::run(move || serde_json::from_value(json!(read())).expect("an entry is an object")).await)
    }
}

impl RequestContext {
    /// Folds the records that match into `total`, newest first, for as long as `add` returns true.
    async fn fold_records<T: Default + Send + 'static>(
        &self,
        server: Option<String>,
        filter: CallFilter,
        add: impl Fn(&mut T, CallRecord) -> bool + Send + 'static,
    ) -> Result<T> {
        let store = CallStore::new(&self.core.state);
        let read = move || {
            let since = filter.since.clone().unwrap_or_default();
            let matches = filter.matcher(server)?;
            let mut total = T::default();
            store.read_backwards(|record| {
                record.time >= since && (!matches(&record) || add(&mut total, record))
            });
            Ok(total)
        };
        blocking::run(blocking::releasing_memory(usize::MAX, read)).await
    }

    async fn counts_from_record(
        &self,
        server: Option<String>,
        filter: CallFilter,
    ) -> Result<Vec<store::ToolStats>> {
        // Refusals are counted only for someone who asks for them.
        let counts_unsent = filter.outcome.is_some();
        let add = move |counts: &mut Counts, record: CallRecord| {
            if record.sent || counts_unsent {
                counts.add(&record);
            }
            true
        };
        Ok(self.fold_records(server, filter, add).await?.by_tool())
    }
}

impl Run for ReadCalls {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<CallRecord>> {
        let limit = self.lines.unwrap_or(DEFAULT_LINES);
        let add = move |records: &mut Vec<_>, record| {
            records.push(record);
            records.len() < limit
        };
        let mut records = ctx.fold_records(self.server, self.filter, add).await?;
        records.truncate(limit);
        records.reverse();
        Ok(records)
    }
}

impl Run for RecordScript {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let servers = ctx.servers_without_warnings().await?;
        if !servers.settings.effective(&settings::AUDIT_ARGUMENTS) {
            return Ok(());
        }
        let striker = ctx.striker(&servers);
        let text = blocking::run(move || striker.cut_text(&self.text, MAX_AUDITED_SCRIPT)).await;
        ctx.core.add_record(CallRecord {
            time: humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            request: "script".into(),
            server: None,
            tool: None,
            outcome: Outcome::Ok,
            sent: false,
            error: None,
            approval: None,
            origin: ctx.origin(),
            duration_ms: 0.into(),
            result_bytes: None,
            result_tokens: None,
            arguments: Some(text.into()),
        });
        Ok(())
    }
}

impl Run for Stats {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<ToolStats>> {
        let unreadable = || Error::failed("cannot use the file of counts").hint("`mcpx log` says why");
        let mut by_tool = if self.filter == CallFilter::default() {
            ctx.core.stats.by_tool().await.ok_or_else(unreadable)?
        } else if self.reset {
            return Err(
                Error::usage("--reset cannot be limited by a filter").hint("leave out one of the two")
            );
        } else {
            ctx.counts_from_record(self.server.clone(), self.filter).await?
        };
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
            result_tokens: tally.tokens(),
            server: tally.server,
            tool: tally.tool,
        });
        Ok(rows.collect())
    }
}

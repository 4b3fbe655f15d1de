//! The requests that are in flight: listing them, following them, and cancelling one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::{broadcast, watch};

use super::{Core, RequestContext, Run};
use crate::api::Notice;
use crate::api::operations::{CallInFlight, CallOrigin, CallRecord, CancelCall, FollowActivity, subject};
use crate::display::{clip, one_line};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::source::Definition;

/// A follower gets at most one notice in this time, however busy the daemon is.
const MIN_NOTICE_INTERVAL: Duration = Duration::from_millis(100);
/// A follower misses records once it is this many behind.
const RECORD_BACKLOG: usize = 4096;
/// A name that a caller chose is recorded up to this length.
const MAX_NAME_LENGTH: usize = 200;

#[derive(Default)]
pub struct Activity {
    calls: Mutex<BTreeMap<u64, Arc<ActiveCall>>>,
    changed: watch::Sender<()>,
    /// Made for the first follower, since its buffer is large.
    ended: std::sync::OnceLock<broadcast::Sender<Arc<CallRecord>>>,
}

pub struct ActiveCall {
    pub id: u64,
    pub ctx: RequestContext,
    /// Its kind, as `ServerRequest::kind` names it.
    pub request: &'static str,
    pub arrived: Instant,
    progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub server: Option<String>,
    /// The tool or the prompt.
    pub name: Option<String>,
    pub definition: Option<Arc<Definition>>,
    pub instance: Option<u64>,
    pub is_asking: bool,
    pub approval: Option<&'static str>,
    /// What someone else did to end it. Its caller is told that.
    pub interruption: Option<String>,
}

pub fn recordable(name: &str) -> String {
    clip(&one_line(name), MAX_NAME_LENGTH)
}

impl RequestContext {
    pub(super) fn origin(&self) -> CallOrigin {
        CallOrigin {
            session: clip(&self.session(), MAX_NAME_LENGTH),
            directory: self.caller.cwd.display().to_string(),
            route: clip(self.caller.route.as_deref().unwrap_or("api"), MAX_NAME_LENGTH),
            script: self.caller.script.as_deref().map(recordable),
            invocation: clip(&self.invocation.id, MAX_NAME_LENGTH),
        }
    }
}

impl ActiveCall {
    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    pub fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress());
        self.ctx.core.activity.signal_change();
    }

    pub fn report(&self) -> CallInFlight {
        let core = &self.ctx.core;
        let progress = self.progress();
        let waits_for = match (&progress.definition, progress.instance) {
            _ if progress.is_asking => Some("approval".into()),
            _ if core.parked_calls.has(&self.ctx) => Some("the answer to its server's question".into()),
            (_, Some(_)) => None,
            (Some(definition), None) => {
                Some(core.pool.reason_for_waiting(definition, &self.ctx.invocation.id))
            }
            (None, None) => Some("its config".into()),
        };
        CallInFlight {
            id: self.id,
            call: subject(progress.server.as_deref(), progress.name.as_deref(), self.request),
            origin: self.ctx.origin(),
            instance: progress.instance,
            waits_for,
            age_ms: self.arrived.elapsed().as_millis() as u64,
        }
    }
}

impl Activity {
    pub fn begin(&self, ctx: &RequestContext, request: &'static str, progress: Progress) -> Arc<ActiveCall> {
        let id = ctx.core.pool.next_number();
        let call =
            ActiveCall { id, ctx: ctx.clone(), request, arrived: Instant::now(), progress: progress.into() };
        let call = Arc::new(call);
        lock(&self.calls).insert(id, call.clone());
        self.signal_change();
        call
    }

    pub fn end(&self, call: &ActiveCall) {
        lock(&self.calls).remove(&call.id);
    }

    pub fn signal_change(&self) {
        if self.changed.receiver_count() > 0 {
            self.changed.send_replace(());
        }
    }

    /// The calls that are `picked`, oldest first. Subscriptions never end, so they are left out.
    pub fn calls(&self, picked: impl Fn(&Progress) -> bool) -> Vec<Arc<ActiveCall>> {
        let calls = lock(&self.calls);
        calls.values().filter(|call| call.request != "watch" && picked(&call.progress())).cloned().collect()
    }

    pub fn report(&self, picked: impl Fn(&Progress) -> bool) -> Vec<CallInFlight> {
        self.calls(picked).iter().map(|call| call.report()).collect()
    }
}

impl Core {
    /// Stores the record, and shows it to those who follow.
    pub(super) fn add_record(&self, record: CallRecord) {
        self.call_store.append(&record);
        if let Some(followers) = self.activity.ended.get() {
            let _ = followers.send(record.into());
        }
        self.activity.signal_change();
    }
}

impl Run for FollowActivity {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let core = &ctx.core;
        let mut records =
            core.activity.ended.get_or_init(|| broadcast::Sender::new(RECORD_BACKLOG)).subscribe();
        let mut calls = core.activity.changed.subscribe();
        let mut instances = core.pool.changes();
        let mut approvals = core.waiting_calls.changes();
        let mut notice = Notice::Listening;
        while ctx.notices.send(notice).await.is_ok() {
            tokio::select! {
                biased;
                () = ctx.cancel.cancelled() => break,
                _ = calls.changed() => {}
                _ = instances.changed() => {}
                _ = approvals.changed() => {}
                () = core.stopped.cancelled() => break,
            }
            tokio::time::sleep(MIN_NOTICE_INTERVAL).await;
            calls.mark_unchanged();
            instances.mark_unchanged();
            approvals.mark_unchanged();
            let mut ended = Vec::new();
            while !records.is_empty() {
                match records.try_recv() {
                    Ok(record) => ended.push(CallRecord::clone(&record)),
                    Err(cause) => ctx.warn(format!("calls were missed: {cause}")).await,
                }
            }
            notice = Notice::Activity { ended };
        }
        Ok(())
    }
}

impl Run for CancelCall {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let call = lock(&ctx.core.activity.calls).get(&self.id).cloned();
        let call = call.ok_or_else(|| Error::new(Kind::NotFound, "that call has ended already"))?;
        call.progress().interruption = Some(format!("it was cancelled by {}", ctx.origin().description()));
        call.ctx.cancel.cancel();
        ctx.core.parked_calls.abandon(&call.ctx).await;
        Ok(())
    }
}

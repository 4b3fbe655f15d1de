//! The task that runs for each instance: it starts the source, keeps its catalog current, and ends it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::instance::State;
use super::ledger::Ledger;
use super::templates::TemplateResources;
use super::{Ending, Instance, LeaseRequest, Pool, RelistReason, restarting};
use crate::api::operations::{Event, EventKind};
use crate::catalog::Catalog;
use crate::config::choices::Scope;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::panics;
use crate::process;
use crate::source::{Context, Source, StartOptions, base_environment};

/// The shortest time between two listings that a server asks for, and between two checks for idleness.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// When a source has ended by itself, how long its calls get to fail with the real cause before it is
/// stopped.
const CALL_FAILURE_WAIT: Duration = Duration::from_secs(2);
/// Even an instance that `min` keeps warm ends after this long. Otherwise each old token would keep one
/// running.
const KEPT_WARM_FOR: Duration = Duration::from_secs(4 * 60 * 60);

impl Instance {
    pub(super) async fn run(self: Arc<Self>, pool: Arc<Pool>, request: LeaseRequest) {
        self.set_state(&pool, State::Starting);
        let mut templates = TemplateResources::default();
        let failure = match panics::catch(self.open(&pool, &request, &mut templates)).await.flatten() {
            Ok((source, catalog)) => {
                self.serve(&pool, source, catalog).await;
                None
            }
            // It was stopped while it started. Callers that wait for it get the next instance.
            Err(_) if self.is_stopping() => None,
            Err(error) => {
                tracing::warn!(server = self.definition.name, "{}", error.message);
                // `Busy` means that the daemon is out of descriptors, which says nothing about this server.
                if error.kind != Kind::Busy {
                    pool.catalogs.failed(&self.definition, &error);
                }
                // These are not crashes, and trying again costs nothing, so they cause no delay.
                if !matches!(
                    error.kind,
                    Kind::MissingProgram | Kind::LoginNeeded | Kind::MissingVariable | Kind::Busy
                ) {
                    lock(&pool.backoff).failed(&self, &error.message);
                }
                self.emit_event(&pool, EventKind::Crash, None, Some(error.message.clone()));
                Some(error)
            }
        };
        templates.release().await;
        let has_made_room = failure.is_none()
            && matches!(self.note_reason(Ending::Unneeded), Ending::Unneeded | Ending::Asked);
        let has_changed = *self.note_reason(Ending::Unneeded) == Ending::FilesChanged;
        pool.update(&self.definition.fingerprint, |group| {
            group.instances.remove(&self.index);
            group.ledger.gone(self.index);
        });
        self.set_state(&pool, State::Gone(failure));
        if has_made_room && request.takes_spare() {
            pool.warm(&self.request);
        }
        if has_changed && self.is_still_wanted() {
            pool.start_again(&self);
        }
    }

    async fn open(
        &self,
        pool: &Arc<Pool>,
        request: &LeaseRequest,
        templates: &mut TemplateResources,
    ) -> Result<(Arc<dyn Source>, Arc<Catalog>)> {
        let definition = &self.definition;
        let context = Context::new(definition.pool_options.start_timeout, self.stopping.clone(), None)
            .with_tracer(request.tracer.clone());
        if let Some(files) = &definition.watched_files {
            let _ = self.files_stamp.set(context.with_deadline(restarting::stamp(files)).await?);
        }
        let explain = |error: Error| {
            // With no descriptors, a start fails in many ways that look like faults of the entry.
            let error = process::check_free_descriptors(process::DESCRIPTORS_TO_SPAWN).err().unwrap_or(error);
            let hint = match error.kind {
                Kind::Timeout => "if it needs longer, raise mcpx.startTimeout for it in",
                _ => "check its entry in",
            };
            let hint = definition
                .withheld_variable_advice(&error.message, &request.caller.env)
                .unwrap_or_else(|| format!("{hint} {}", definition.file.display()));
            definition.redact_error(error.about("cannot start")).or_hint(hint)
        };
        context.with_deadline(pool.catalogs.load(definition)).await?;
        // Every session can reach a shared instance, so its files are never writable by other users.
        let scope = definition.pool_options.scope;
        let shared_mask = if scope.is_owned() || scope == Scope::Call { 0 } else { 0o022 };
        let handshake_hint = pool.catalogs.handshake_hint(definition);
        let options = StartOptions {
            definition,
            templates: &templates.template_values(pool, self, request).await.map_err(explain)?,
            base_env: &base_environment(&request.caller.env),
            handshake_hint: handshake_hint.as_deref(),
            umask: request.caller.umask.map(|umask| umask | shared_mask),
            vault: &pool.vault,
        };
        let source = pool.sources.start(&options, &context).await.map_err(explain)?;
        match source.list(&context).await {
            Ok(listing) => Ok((source.clone(), self.publish(pool, listing, &*source).await)),
            Err(error) => {
                source.stop().await;
                Err(explain(error))
            }
        }
    }

    async fn serve(&self, pool: &Arc<Pool>, source: Arc<dyn Source>, catalog: Arc<Catalog>) {
        let server = &self.definition.name;
        let info = source.info();
        let duration_ms = self.started_at.elapsed().as_millis() as u64;
        tracing::info!(
            server,
            pid = info.pid,
            protocol = info.protocol,
            duration_ms,
            "{server} started in {duration_ms} ms"
        );
        lock(&self.usage).last_used = Instant::now();
        self.set_state(pool, State::Ready(source.clone(), catalog));
        self.emit_event(pool, EventKind::Start, info.pid, None);
        let why =
            self.note_reason(panics::catch(self.supervise(pool, &*source)).await.unwrap_or(Ending::Crashed));
        self.set_state(pool, State::Ending);
        lock(&pool.lost_states).ended(self, why);
        let is_crash = matches!(why, Ending::Crashed | Ending::Unresponsive);
        if is_crash {
            lock(&pool.backoff).failed(self, &why.to_string());
        }
        pool.update_slot(self, Ledger::ending);
        self.calls.close();
        if !self.is_stopping() {
            let _ = timeout(CALL_FAILURE_WAIT, self.calls.wait()).await;
        }
        let _ = panics::catch(source.stop()).await;
        let reason = why.to_string();
        tracing::info!(server, reason, "{server} ended: {reason}");
        self.emit_event(
            pool,
            if is_crash { EventKind::Crash } else { EventKind::Stop },
            info.pid,
            Some(reason),
        );
    }

    /// Returns when the instance has to end.
    async fn supervise(&self, pool: &Arc<Pool>, source: &dyn Source) -> Ending {
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => Ending::DaemonStopped,
            () = source.ended() => Ending::Crashed,
            () = self.health.hung(source, self.definition.pool_options.hang_timeout) => Ending::Unresponsive,
            () = self.idle(pool) => Ending::Idle,
            never = self.follow_files(pool) => match never {},
            never = self.follow_catalog_changes(pool, source) => match never {},
        }
    }

    fn set_state(&self, pool: &Pool, state: State) {
        self.state.send_replace(state);
        pool.changed.send_replace(Instant::now());
    }

    pub(super) fn emit_event(&self, pool: &Pool, event: EventKind, pid: Option<u32>, reason: Option<String>) {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let report = self.report();
        let _ = pool.events.send(Event {
            time,
            event,
            namespace: report.namespace,
            server: report.server,
            key: report.key,
            pid,
            reason,
        });
    }

    /// Lists the server again whenever it reports a change. It never returns.
    async fn follow_catalog_changes(&self, pool: &Arc<Pool>, source: &dyn Source) -> Infallible {
        loop {
            sleep(MIN_INTERVAL).await;
            source.catalog_changed().await;
            if let Err(error) = self.refresh(pool, RelistReason::Asked).await {
                tracing::warn!(server = self.definition.name, "{}", error.message);
            }
        }
    }

    /// Returns once the instance has been idle for its timeout. Calls do not wake this task. It sleeps until
    /// the earliest possible deadline, and then checks again.
    async fn idle(&self, pool: &Pool) {
        loop {
            let key = self.key();
            let limit = pool.idle_timeout(self).limit();
            let last_used = lock(&self.usage).last_used;
            let (is_idle, shared_count) =
                lock(&pool.groups).get(&self.definition.fingerprint).map_or((true, 0), |group| {
                    (
                        group.ledger.slot(self.index).is_none_or(|slot| slot.is_idle()),
                        group.ledger.shared_count(),
                    )
                });
            let is_kept_warm =
                shared_count <= self.definition.pool_options.min && !key.is_some_and(|key| key.is_owned());
            let deadline = match last_used + limit {
                _ if !is_idle => Instant::now() + limit.max(MIN_INTERVAL),
                due if due > Instant::now() || !is_kept_warm => due,
                // It is kept warm for now. Check again later, since another instance may take over that role.
                _ => (last_used + KEPT_WARM_FOR).min(Instant::now() + limit.max(MIN_INTERVAL * 300)),
            };
            if deadline <= Instant::now() {
                return;
            }
            tokio::select! {
                () = sleep_until(deadline) => {}
                () = self.usage_changed.notified() => {}
            }
        }
    }
}

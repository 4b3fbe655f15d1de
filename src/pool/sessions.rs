//! Tracks the sessions and processes that own instances, from their first call until they end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use waitpid_any::WaitHandle;

use super::{Ending, Instance, Pool, ScopeKey, anonymous_session};
use crate::api::ANONYMOUS;
use crate::config::Span;
use crate::error::{Error, Result};
use crate::lock::lock;

#[derive(Default)]
pub struct Sessions {
    /// Maps the old id of each session that was given a name to that name. Both still work.
    names: HashMap<String, String>,
    idle_timeouts: HashMap<ScopeKey, Span>,
    /// By pid. A handle refers to the process itself, so it is not confused when a pid is reused.
    processes: HashMap<u32, (u64, WaitHandle)>,
}

impl Pool {
    /// The current name of the session with this id.
    pub fn session_name(&self, id: &str) -> String {
        lock(&self.sessions).names.get(id).cloned().unwrap_or_else(|| id.to_owned())
    }

    pub fn idle_timeout(&self, instance: &Instance) -> Span {
        let chosen = instance.key().and_then(|key| lock(&self.sessions).idle_timeouts.get(&key).copied());
        chosen.unwrap_or_else(|| lock(&instance.usage).idle_timeout)
    }

    pub fn owned_by(&self, key: &ScopeKey) -> Vec<Arc<Instance>> {
        self.instances(|instance| instance.belongs_to(key))
    }

    /// The sessions that have an instance, and whose parent is this session.
    pub fn subagents_of(&self, key: &ScopeKey) -> Vec<ScopeKey> {
        let child = |instance: Arc<Instance>| {
            let parent = lock(&instance.usage).parent.clone()?;
            instance.key().filter(|own| own != key && self.session_name(&parent) == key.owner())
        };
        Vec::from_iter(self.instances(|_| true).into_iter().filter_map(child).collect::<HashSet<_>>())
    }

    /// The key of the process that has this pid now. Its instances end when it does.
    pub fn process_key(self: &Arc<Self>, pid: u32) -> Result<ScopeKey> {
        let processes = &mut lock(&self.sessions).processes;
        if let Some((number, handle)) = processes.get_mut(&pid)
            && matches!(handle.wait_timeout(Duration::ZERO), Ok(None))
        {
            return Ok(ScopeKey::Process { pid, number: *number });
        }
        let unseen = |cause| Error::failed(format!("cannot watch process {pid}, which ran mcpx: {cause}"));
        let open = || WaitHandle::open(pid as i32).map_err(unseen);
        let number = self.next_number();
        let mut watched = open()?;
        let (exited, exit) = oneshot::channel();
        let pool = self.clone();
        let key = ScopeKey::Process { pid, number };
        std::thread::Builder::new()
            .stack_size(64 << 10)
            .spawn(move || exited.send(watched.wait().is_ok()))
            .map_err(unseen)?;
        processes.insert(pid, (number, open()?));
        tokio::spawn(async move {
            let _ = exit.await;
            lock(&pool.sessions).processes.retain(|_, (other, _)| *other != number);
            pool.release(&ScopeKey::Process { pid, number });
        });
        Ok(key)
    }

    /// Frees the exclusive instances that the invocation held.
    pub fn release_exclusive(self: &Arc<Self>, invocation: &str) {
        self.update_all(|group| group.ledger.leave(invocation));
    }

    /// Notes that a command or script has finished, which ends its anonymous session.
    pub fn end_invocation(self: &Arc<Self>, invocation: &str) {
        let id = anonymous_session(invocation);
        lock(&self.sessions).names.remove(&id);
        self.release(&ScopeKey::Session(id));
    }

    fn release(self: &Arc<Self>, key: &ScopeKey) {
        let owner = key.owner();
        lock(&self.sessions).idle_timeouts.remove(key);
        lock(&self.lost_states).forget(|dependant| dependant == owner);
        for instance in self.instances(|_| true) {
            lock(&self.lost_states).remove_dependants(&instance, |dependant| dependant == owner);
            if instance.belongs_to(key) {
                self.retire(&instance, Ending::Unneeded);
            }
        }
    }

    /// Ends the owner's instances now. If another session does this, the owner gets a `state-lost` error.
    pub async fn stop_session(self: &Arc<Self>, key: &ScopeKey, is_by_another: bool) {
        let owner = key.owner();
        self.end_for(&self.owned_by(key), |_| !is_by_another).await;
        if !is_by_another {
            lock(&self.lost_states).forget(|dependant| self.session_name(dependant) == owner);
        }
        let sessions = &mut *lock(&self.sessions);
        sessions.idle_timeouts.remove(key);
        sessions.names.retain(|old, name| old.starts_with(ANONYMOUS) || *name != owner);
    }

    pub fn keep_alive(&self, key: &ScopeKey, idle_timeout: Span) {
        lock(&self.sessions).idle_timeouts.insert(key.clone(), idle_timeout);
        self.owned_by(key).iter().for_each(|instance| instance.usage_changed.notify_one());
    }

    /// Gives a session a name. An anonymous session then outlives its command.
    pub fn name_session(self: &Arc<Self>, id: &str, name: &str) -> Result<()> {
        let from = ScopeKey::Session(id.to_owned());
        let to = ScopeKey::Session(name.to_owned());
        if from == to {
            return Ok(());
        }
        let instances = self.owned_by(&from);
        // A name stays taken after its session's instances have ended. Otherwise that session's next call
        // would join this one.
        let is_taken = lock(&self.sessions).names.values().any(|taken| taken == name);
        if is_taken || !self.owned_by(&to).is_empty() {
            return Err(Error::usage(format!("there is already a session named {name}"))
                .hint(format!("join it with --session {name}, or end it with `mcpx session stop {name}`")));
        }
        self.update_all(|group| group.ledger.rekey(&from, &to));
        lock(&self.lost_states).forget(|dependant| dependant == name);
        for instance in &instances {
            let mut usage = lock(&instance.usage);
            (usage.key, usage.owner) = (Some(to.clone()), Some(name.to_owned()));
            drop(usage);
            lock(&self.lost_states).add_dependant(name, instance);
        }
        self.changed.send_replace(tokio::time::Instant::now());
        let sessions = &mut *lock(&self.sessions);
        sessions.names.remove(name);
        sessions
            .names
            .values_mut()
            .filter(|current| *current == id)
            .for_each(|current| name.clone_into(current));
        sessions.names.insert(id.to_owned(), name.to_owned());
        let kept = sessions.idle_timeouts.remove(&from);
        sessions.idle_timeouts.extend(kept.map(|idle_timeout| (to, idle_timeout)));
        Ok(())
    }
}

//! The owners of instances: sessions and processes, from their first call until they are over.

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
    /// A session that was given a name still answers to its old id.
    names: HashMap<String, String>,
    idle_timeouts: HashMap<ScopeKey, Span>,
    /// A handle is tied to a process and not to its pid, so a reused pid cannot fool it.
    processes: HashMap<u32, (u64, WaitHandle)>,
}

impl Pool {
    /// What the session with this id is now called.
    pub fn session(&self, id: &str) -> String {
        lock(&self.sessions).names.get(id).cloned().unwrap_or_else(|| id.to_owned())
    }

    pub fn idle_timeout(&self, instance: &Instance) -> Span {
        let chosen = instance.key().and_then(|key| lock(&self.sessions).idle_timeouts.get(&key).copied());
        chosen.unwrap_or_else(|| lock(&instance.usage).idle_timeout)
    }

    pub fn owned_by(&self, key: &ScopeKey) -> Vec<Arc<Instance>> {
        self.instances(|instance| instance.belongs_to(key))
    }

    /// The sessions with an instance that have this one as their parent.
    pub fn subagents_of(&self, key: &ScopeKey) -> Vec<ScopeKey> {
        let child = |instance: Arc<Instance>| {
            let parent = lock(&instance.usage).parent.clone()?;
            instance.key().filter(|own| own != key && self.session(&parent) == key.owner())
        };
        Vec::from_iter(self.instances(|_| true).into_iter().filter_map(child).collect::<HashSet<_>>())
    }

    /// The key of the process that has this pid now. Its instances end when it does.
    pub fn process(self: &Arc<Self>, pid: u32) -> Result<ScopeKey> {
        let processes = &mut lock(&self.sessions).processes;
        if let Some((number, handle)) = processes.get_mut(&pid)
            && matches!(handle.wait_timeout(Duration::ZERO), Ok(None))
        {
            return Ok(ScopeKey::Process { pid, number: *number });
        }
        let unseen = |cause| Error::failed(format!("cannot watch process {pid}, which ran mcpx: {cause}"));
        let open = || WaitHandle::open(pid as i32).map_err(unseen);
        let number = self.number();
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

    /// The instances that an invocation had to itself are free for the next.
    pub fn give_up_turns(self: &Arc<Self>, invocation: &str) {
        self.update_all(|family| family.ledger.leave(invocation));
    }

    /// A command or script is over, and with it its anonymous session.
    pub fn leave(self: &Arc<Self>, invocation: &str) {
        let id = anonymous_session(invocation);
        lock(&self.sessions).names.remove(&id);
        self.release(&ScopeKey::Session(id));
    }

    fn release(self: &Arc<Self>, key: &ScopeKey) {
        let owner = key.owner();
        lock(&self.sessions).idle_timeouts.remove(key);
        lock(&self.losses).forget(|dependant| dependant == owner);
        for instance in self.instances(|_| true) {
            lock(&self.losses).waive(&instance, |dependant| dependant == owner);
            if instance.belongs_to(key) {
                self.retire(&instance, Ending::Unneeded);
            }
        }
    }

    /// Ends the owner's instances now. Stopped by another session, the owner hears of it as a loss.
    pub async fn stop_session(self: &Arc<Self>, key: &ScopeKey, is_by_another: bool) {
        let owner = key.owner();
        self.end_for(&self.owned_by(key), |_| !is_by_another).await;
        if !is_by_another {
            lock(&self.losses).forget(|dependant| self.session(dependant) == owner);
        }
        let sessions = &mut *lock(&self.sessions);
        sessions.idle_timeouts.remove(key);
        sessions.names.retain(|old, name| old.starts_with(ANONYMOUS) || *name != owner);
    }

    pub fn keep_alive(&self, key: &ScopeKey, idle_timeout: Span) {
        lock(&self.sessions).idle_timeouts.insert(key.clone(), idle_timeout);
        self.owned_by(key).iter().for_each(|instance| instance.usage_changed.notify_one());
    }

    /// Moves a session's instances under a name. An anonymous one then outlives its caller.
    pub fn name_session(self: &Arc<Self>, id: &str, name: &str) -> Result<()> {
        let from = ScopeKey::Session(id.to_owned());
        let to = ScopeKey::Session(name.to_owned());
        if from == to {
            return Ok(());
        }
        let instances = self.owned_by(&from);
        // A session whose instances have ended still has its name, or its next call would join this one.
        let is_taken = lock(&self.sessions).names.values().any(|taken| taken == name);
        if is_taken || !self.owned_by(&to).is_empty() {
            return Err(Error::usage(format!("there is already a session named {name}"))
                .hint(format!("join it with --session {name}, or end it with `mcpx session stop {name}`")));
        }
        self.update_all(|family| family.ledger.rekey(&from, &to));
        lock(&self.losses).forget(|dependant| dependant == name);
        for instance in &instances {
            let mut usage = lock(&instance.usage);
            (usage.key, usage.owner) = (Some(to.clone()), Some(name.to_owned()));
            drop(usage);
            lock(&self.losses).depend(name, instance);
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

//! Gives one `state-lost` error to each session or process that depended on an instance which has ended.
//! A session that only shared the instance gets a note instead.
//!
//! The dependencies are also kept on disk. Those that a new daemon finds there were lost with the previous
//! daemon.

use rustix::process::{Pid, test_kill_process};

use super::{Ending, Instance, LeaseRequest, ScopeKey};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::source::Definition;
use crate::store::{SessionRecord, SessionRecords};

/// Starts the id of a session that shares an instance, which sets it apart from a dependant's on disk.
const SHARER: &str = "\tshared ";
/// Most sessions never return, so only the newest notes are kept.
const MAX_NOTES: usize = 256;

pub struct LostStates {
    disk: SessionRecords,
    /// The losses that their dependants have not been told of.
    unreported: Vec<(SessionRecord, Ending)>,
    /// The same for sharers, oldest first.
    notes: Vec<(SessionRecord, Ending)>,
}

fn record(dependant: &str, instance: &Instance) -> SessionRecord {
    let definition = &instance.definition;
    SessionRecord {
        dependant: dependant.into(),
        server: definition.name.clone(),
        fingerprint: definition.fingerprint.clone(),
    }
}

/// Whether the instance that was lost is the one that `definition` now stands for.
fn is_predecessor(lost: &SessionRecord, why: &Ending, definition: &Definition) -> bool {
    // An edit changes the fingerprint, and the entry may have been edited while no daemon was running.
    lost.fingerprint == definition.fingerprint
        || (lost.server == definition.name && matches!(why, Ending::Edited | Ending::DaemonStopped))
}

impl LostStates {
    pub fn new(disk: SessionRecords) -> Self {
        Self { disk, unreported: Vec::new(), notes: Vec::new() }
    }

    /// Takes over the records that the previous daemon left on disk.
    pub fn inherit(&mut self, records: Vec<SessionRecord>) {
        for record in records {
            let pid = record.dependant.strip_prefix("pid:").and_then(|pid| Pid::from_raw(pid.parse().ok()?));
            if pid.is_some_and(|pid| test_kill_process(pid).is_err()) {
                self.disk.remove(record);
            } else if record.dependant.starts_with(SHARER) {
                self.add_note(record, Ending::DaemonStopped);
            } else {
                self.unreported.push((record, Ending::DaemonStopped));
            }
        }
    }

    /// Notes that `dependant` now depends on the instance's state.
    pub fn add_dependant(&mut self, dependant: &str, instance: &Instance) {
        if lock(&instance.usage).dependants.insert(dependant.to_owned()) {
            self.disk.add(record(dependant, instance));
        }
    }

    /// Notes that the dependants which `picked` accepts no longer depend on the instance.
    pub fn remove_dependants(&mut self, instance: &Instance, picked: impl Fn(&str) -> bool) {
        for dependant in lock(&instance.usage).dependants.extract_if(|dependant| picked(dependant)) {
            self.disk.remove(record(&dependant, instance));
        }
    }

    /// See `Lease::note_shared_use`. All callers without a session count as one.
    pub fn shared_use(
        &mut self,
        instance: &Instance,
        key: &ScopeKey,
        session: Option<String>,
        may_leave_state: bool,
    ) -> Option<Ending> {
        let sharer = format!("{SHARER}{key} {}", session.unwrap_or_default());
        let definition = &instance.definition;
        let is_theirs = |(lost, why): &(SessionRecord, Ending)| {
            lost.dependant == sharer && is_predecessor(lost, why, definition)
        };
        let note = self.notes.iter().position(is_theirs).map(|index| self.notes.remove(index));
        let why = note.map(|(lost, why)| {
            self.disk.remove(lost);
            why
        });
        let sharers = &mut lock(&instance.usage).sharers;
        if may_leave_state && !sharers.contains(&sharer) {
            self.disk.add(record(&sharer, instance));
            sharers.insert(sharer);
        }
        why
    }

    fn add_note(&mut self, record: SessionRecord, why: Ending) {
        self.notes.push((record, why));
        if self.notes.len() > MAX_NOTES {
            self.disk.remove(self.notes.remove(0).0);
        }
    }

    pub fn ended(&mut self, instance: &Instance, why: &Ending) {
        let sharers = std::mem::take(&mut lock(&instance.usage).sharers);
        for sharer in sharers {
            self.add_note(record(&sharer, instance), why.clone());
        }
        if *why == Ending::Unneeded {
            self.remove_dependants(instance, |_| true);
        }
        let dependants = std::mem::take(&mut lock(&instance.usage).dependants);
        for dependant in dependants {
            self.unreported.push((record(&dependant, instance), why.clone()));
        }
    }

    /// Fails with `state-lost` if this caller has lost an instance of this server, and has not been told yet.
    pub fn report_lost_state(&mut self, request: &LeaseRequest) -> Result<()> {
        let definition = &request.definition;
        let is_theirs = |(lost, why): &(SessionRecord, Ending)| {
            request.is_from(&lost.dependant) && is_predecessor(lost, why, definition)
        };
        let Some((_, why)) = self.take(is_theirs).pop() else { return Ok(()) };
        Err(Error::new(
            Kind::StateLost,
            format!("{}: your instance has ended ({why}), and its state was lost", request.namespace),
        )
        .hint("this call was not sent; the next one starts afresh"))
    }

    /// Drops the unreported losses of the dependants that `picked` accepts.
    pub fn forget(&mut self, picked: impl Fn(&str) -> bool) {
        self.take(|(lost, _)| picked(&lost.dependant));
    }

    fn take(&mut self, picked: impl Fn(&(SessionRecord, Ending)) -> bool) -> Vec<(SessionRecord, Ending)> {
        let taken: Vec<_> = self.unreported.extract_if(.., |loss| picked(loss)).collect();
        taken.iter().for_each(|(record, _)| self.disk.remove(record.clone()));
        taken
    }
}

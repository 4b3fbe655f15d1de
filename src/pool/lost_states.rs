//! Gives one `state-lost` error to each session or process that depended on an instance which has ended.
//!
//! The dependencies are also kept on disk. Those that a new daemon finds there were lost with the previous
//! daemon.

use rustix::process::{Pid, test_kill_process};

use super::{Ending, Instance, LeaseRequest};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::store::{SessionRecord, SessionRecords};

pub struct LostStates {
    disk: SessionRecords,
    /// The losses that their dependants have not been told of.
    unreported: Vec<(SessionRecord, Ending)>,
}

fn record(dependant: &str, instance: &Instance) -> SessionRecord {
    let definition = &instance.definition;
    SessionRecord {
        dependant: dependant.into(),
        server: definition.name.clone(),
        fingerprint: definition.fingerprint.clone(),
    }
}

impl LostStates {
    pub fn new(disk: SessionRecords) -> Self {
        Self { disk, unreported: Vec::new() }
    }

    /// Takes over the records that the previous daemon left on disk.
    pub fn inherit(&mut self, records: Vec<SessionRecord>) {
        for record in records {
            let pid = record.dependant.strip_prefix("pid:").and_then(|pid| Pid::from_raw(pid.parse().ok()?));
            if pid.is_some_and(|pid| test_kill_process(pid).is_err()) {
                self.disk.remove(record);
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

    pub fn ended(&mut self, instance: &Instance, why: &Ending) {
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
            // An edit changes the fingerprint, and the entry may have been edited while no daemon was
            // running.
            let is_successor =
                lost.server == definition.name && matches!(why, Ending::Edited | Ending::DaemonStopped);
            request.is_from(&lost.dependant) && (lost.fingerprint == definition.fingerprint || is_successor)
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

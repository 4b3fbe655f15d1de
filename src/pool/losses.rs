//! Tells whoever counted on an instance's state that it has been lost, once each.
//!
//! Who counts on what is also noted on disk. Whatever is still there when a daemon starts went
//! down with the last one.

use std::path::Path;

use rustix::process::{Pid, test_kill_process};

use super::{Ending, Instance, LeaseRequest};
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::store::{Holding, Holdings};

pub struct Losses {
    disk: Holdings,
    /// Read from disk when first needed.
    untold: Option<Vec<(Holding, Ending)>>,
}

fn holding(dependant: &str, instance: &Instance) -> Holding {
    let definition = &instance.definition;
    Holding {
        dependant: dependant.into(),
        server: definition.name.clone(),
        fingerprint: definition.fingerprint.clone(),
    }
}

impl Losses {
    pub fn new(state: &Path) -> Self {
        Self { disk: Holdings::new(state), untold: None }
    }

    fn untold(&mut self) -> &mut Vec<(Holding, Ending)> {
        self.untold.get_or_insert_with(|| {
            let pid =
                |holding: &Holding| Pid::from_raw(holding.dependant.strip_prefix("pid:")?.parse().ok()?);
            let (gone, here): (Vec<_>, _) = self
                .disk
                .all()
                .into_iter()
                .partition(|holding| pid(holding).is_some_and(|pid| test_kill_process(pid).is_err()));
            gone.iter().for_each(|holding| self.disk.remove(holding));
            here.into_iter().map(|holding| (holding, Ending::DaemonStopped)).collect()
        })
    }

    /// Notes that `dependant` now counts on the instance.
    pub fn depend(&mut self, dependant: &str, instance: &Instance) {
        if lock(&instance.usage).dependants.insert(dependant.to_owned()) {
            self.untold();
            self.disk.add(&holding(dependant, instance));
        }
    }

    /// Those of its dependants that `picked` accepts no longer count on the instance.
    pub fn waive(&mut self, instance: &Instance, picked: impl Fn(&str) -> bool) {
        for dependant in lock(&instance.usage).dependants.extract_if(|dependant| picked(dependant)) {
            self.disk.remove(&holding(&dependant, instance));
        }
    }

    pub fn ended(&mut self, instance: &Instance, why: &Ending) {
        if *why == Ending::Unneeded {
            self.waive(instance, |_| true);
        }
        let dependants = std::mem::take(&mut lock(&instance.usage).dependants);
        for dependant in dependants {
            self.untold().push((holding(&dependant, instance), why.clone()));
        }
    }

    /// Fails if there is a loss that this caller has not been told of.
    pub fn report_lost_state(&mut self, request: &LeaseRequest) -> Result<()> {
        let definition = &request.definition;
        let is_theirs = |(lost, why): &(Holding, Ending)| {
            // An edit changes the fingerprint, and one may have been made while no daemon ran.
            let is_successor =
                lost.server == definition.name && matches!(why, Ending::Edited | Ending::DaemonStopped);
            request.is(&lost.dependant) && (lost.fingerprint == definition.fingerprint || is_successor)
        };
        let Some((_, why)) = self.take(is_theirs).pop() else { return Ok(()) };
        Err(Error::new(
            Kind::StateLost,
            format!("{}: your instance has ended ({why}), and its state was lost", request.namespace),
        )
        .hint("this call was not sent; the next one starts afresh"))
    }

    /// Those that `picked` accepts are gone, or want a clean slate.
    pub fn forget(&mut self, picked: impl Fn(&str) -> bool) {
        self.take(|(lost, _)| picked(&lost.dependant));
    }

    fn take(&mut self, picked: impl Fn(&(Holding, Ending)) -> bool) -> Vec<(Holding, Ending)> {
        let taken: Vec<_> = self.untold().extract_if(.., |loss| picked(loss)).collect();
        taken.iter().for_each(|(holding, _)| self.disk.remove(holding));
        taken
    }
}

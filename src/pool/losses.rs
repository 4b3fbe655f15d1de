//! Remembers whose instance has been lost, so that their next call can say so, once.
//!
//! A named session's instances are also noted on disk. Whatever is still there when a daemon starts
//! went down with the last one.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Ending, Instance, ScopeKey, Want};
use crate::error::{Error, Kind, Result};
use crate::resolve::Definition;
use crate::store::Holdings;

/// An owner, and the entry that its instance was of. Not the fingerprint, which an edit changes.
type Holding = (ScopeKey, String);

pub struct Losses {
    disk: Holdings,
    live: HashSet<Holding>,
    /// Read from disk when first needed.
    untold: Option<HashMap<Holding, Ending>>,
}

fn holding(key: &ScopeKey, definition: &Definition) -> Holding {
    (key.clone(), format!("{} in {}", definition.name, definition.file.display()))
}

impl Losses {
    pub fn new(state: &Path) -> Self {
        Self { disk: Holdings::new(state), live: HashSet::new(), untold: None }
    }

    fn untold(&mut self) -> &mut HashMap<Holding, Ending> {
        let lost = |(session, entry)| ((ScopeKey::Session(session), entry), Ending::DaemonStopped);
        self.untold.get_or_insert_with(|| self.disk.all().into_iter().map(lost).collect())
    }

    fn store(&mut self, (key, entry): &Holding, is_held: bool) {
        if let (ScopeKey::Session(session), false) = (key, key.is_fleeting()) {
            self.disk.set(session, entry, is_held);
        }
    }

    /// Notes that the instance's owner, if it has one, now counts on it.
    pub fn owned(&mut self, instance: &Instance) {
        if let Some(holding) =
            instance.key().filter(ScopeKey::is_owned).map(|key| holding(&key, &instance.definition))
            && self.live.insert(holding.clone())
        {
            self.untold();
            self.store(&holding, true);
        }
    }

    pub fn ended(&mut self, instance: &Instance, why: &Ending) {
        let holding = instance.key().map(|key| holding(&key, &instance.definition));
        match (holding.filter(|holding| self.live.remove(holding)), why) {
            (Some(holding), Ending::Asked | Ending::Unneeded) => self.store(&holding, false),
            (Some(holding), why) => drop(self.untold().insert(holding, why.clone())),
            (None, _) => {}
        }
    }

    /// Fails if there is a loss that this owner has not been told of.
    pub fn confess(&mut self, want: &Want) -> Result<()> {
        let Some(holding) = want.key.is_owned().then(|| holding(&want.key, &want.definition)) else {
            return Ok(());
        };
        let Some(why) = self.untold().remove(&holding) else { return Ok(()) };
        let is_held_again = self.live.contains(&holding);
        self.store(&holding, is_held_again);
        Err(Error::new(
            Kind::StateLost,
            format!(
                "{}: the instance of {} has ended ({why}), and its state was lost",
                want.namespace, want.key
            ),
        )
        .hint("this call was not sent; the next one starts afresh"))
    }

    /// The owner is gone, or wants a clean slate. Says whether there was anything to forget.
    pub fn forget(&mut self, key: &ScopeKey) -> bool {
        if key.is_fleeting() && self.untold.is_none() {
            return false;
        }
        let mut forgotten: Vec<_> =
            self.untold().extract_if(|(owner, _), _| owner == key).map(|(holding, _)| holding).collect();
        forgotten.extend(self.live.extract_if(|(owner, _)| owner == key));
        forgotten.iter().for_each(|holding| self.store(holding, false));
        !forgotten.is_empty()
    }
}

//! Decides which caller gets which instance of one definition, and when. It is pure: it uses no process and
//! no clock.
//!
//! After each change, call `settle`. It returns the effects that the pool must carry out.

use std::collections::HashSet;

use super::ScopeKey;

/// Identifies a claim, from when it is made until it is finished.
pub type Ticket = u64;
/// Identifies an instance among those of its definition. A new instance gets the lowest free number.
pub type Index = usize;

#[derive(Debug, Clone)]
pub struct Claim {
    pub ticket: Ticket,
    pub key: ScopeKey,
    /// The command or script that it is for.
    pub invocation: String,
    pub purpose: Purpose,
    pub max: usize,
    /// Whether a spare will do. A spare is an instance that has no key yet.
    pub takes_spare: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Share,
    /// Keeps other invocations out until this one has finished.
    Exclusive,
    /// Only reads the catalog, so any instance will do.
    List,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Start an instance, with the environment of this claim's caller.
    Start(Index, Ticket),
    Grant(Index, Ticket),
    End(Index),
}

#[derive(Debug)]
pub struct Slot {
    pub index: Index,
    /// `None` for a spare.
    pub key: Option<ScopeKey>,
    pub holder: Option<String>,
    leases: HashSet<Ticket>,
    phase: Phase,
    /// The last ticket that was granted. It shows which slot was used least recently.
    last_ticket: Ticket,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// It accepts no more claims, and ends when its last lease is given back.
    Retired,
    Ending,
}

#[derive(Debug, Default)]
pub struct Ledger {
    slots: Vec<Slot>,
    /// In order of arrival.
    waiting: Vec<Claim>,
}

impl Slot {
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub fn is_idle(&self) -> bool {
        self.leases.is_empty() && self.holder.is_none()
    }
}

impl Ledger {
    pub fn slot(&self, index: Index) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.index == index)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.waiting.is_empty()
    }

    /// For each claim that waits for its turn: its invocation, the invocation that holds the instance, and
    /// the instance.
    pub fn waits(&self) -> impl Iterator<Item = (&str, &str, Index)> {
        self.waiting.iter().filter_map(|claim| {
            let slot =
                self.slots.iter().find(|slot| slot.is_open() && slot.key.as_ref() == Some(&claim.key))?;
            Some((claim.invocation.as_str(), slot.holder.as_deref()?, slot.index))
        })
    }

    pub fn claim(&mut self, claim: Claim) {
        self.waiting.push(claim);
    }

    /// Withdraws the claim, or gives back its lease.
    pub fn finish(&mut self, ticket: Ticket) {
        self.waiting.retain(|claim| claim.ticket != ticket);
        self.slots.iter_mut().for_each(|slot| _ = slot.leases.remove(&ticket));
    }

    pub fn leave(&mut self, invocation: &str) {
        self.slots.iter_mut().for_each(|slot| _ = slot.holder.take_if(|holder| holder == invocation));
    }

    pub fn rekey(&mut self, from: &ScopeKey, to: &ScopeKey) {
        let keys = self
            .slots
            .iter_mut()
            .filter_map(|slot| slot.key.as_mut())
            .chain(self.waiting.iter_mut().map(|claim| &mut claim.key));
        keys.filter(|key| *key == from).for_each(|key| key.clone_from(to));
    }

    pub fn retire(&mut self, index: Index) {
        self.slots
            .iter_mut()
            .filter(|slot| slot.index == index && slot.is_open())
            .for_each(|slot| slot.phase = Phase::Retired);
    }

    /// Notes that the instance is ending, even if it still has leases.
    pub fn ending(&mut self, index: Index) {
        self.slots.iter_mut().filter(|slot| slot.index == index).for_each(|slot| slot.phase = Phase::Ending);
    }

    pub fn gone(&mut self, index: Index) {
        self.slots.retain(|slot| slot.index != index);
    }

    /// The number of open instances that belong to no session. These count toward `min`.
    pub fn shared_count(&self) -> usize {
        self.slots
            .iter()
            .filter(|slot| slot.is_open() && slot.key.as_ref().is_none_or(ScopeKey::is_shared))
            .count()
    }

    /// Adds a slot for an instance that is started in advance, if there is room and no claim is waiting.
    pub fn add_warm_slot(&mut self, key: Option<ScopeKey>, max: usize) -> Option<Index> {
        let is_taken = key.is_some() && self.slots.iter().any(|slot| slot.key == key);
        (self.waiting.is_empty() && self.slots.len() < max && !is_taken).then(|| self.add(key).index)
    }

    fn add(&mut self, key: Option<ScopeKey>) -> &mut Slot {
        let index = (0..).find(|index| self.slot(*index).is_none()).unwrap_or_default();
        self.slots.push_mut(Slot {
            index,
            key,
            holder: None,
            leases: HashSet::new(),
            phase: Phase::Open,
            last_ticket: 0,
        })
    }

    pub fn settle(&mut self) -> Vec<Effect> {
        let mut effects = Vec::new();
        for slot in
            self.slots.iter_mut().filter(|slot| slot.phase == Phase::Retired && slot.leases.is_empty())
        {
            slot.phase = Phase::Ending;
            effects.push(Effect::End(slot.index));
        }
        // `queued` has the keys that earlier claims wait for. `wanting_room` counts those that need a free
        // slot.
        let mut queued = HashSet::new();
        let mut wanting_room = 0;
        for claim in std::mem::take(&mut self.waiting) {
            let is_behind = queued.contains(&claim.key);
            if let Some(at) = self.choose(&claim, is_behind) {
                effects.push(self.slots[at].grant(claim));
            } else if is_behind || self.slots.iter().any(|slot| slot.key.as_ref() == Some(&claim.key)) {
                queued.insert(claim.key.clone());
                self.waiting.push(claim);
            } else if self.slots.len() < claim.max {
                let slot = self
                    .add((claim.purpose != Purpose::List || !claim.takes_spare).then(|| claim.key.clone()));
                effects.extend([Effect::Start(slot.index, claim.ticket), slot.grant(claim)]);
            } else {
                wanting_room += 1;
                effects.extend(self.make_room(claim.max, wanting_room));
                queued.insert(claim.key.clone());
                self.waiting.push(claim);
            }
        }
        effects
    }

    /// The position of the slot that the claim can have now. `is_behind` says that an earlier claim waits for
    /// the same key.
    fn choose(&self, claim: &Claim, is_behind: bool) -> Option<usize> {
        let open = |wanted: &dyn Fn(&Slot) -> bool| {
            self.slots.iter().position(|slot| slot.is_open() && wanted(slot))
        };
        let is_own = |slot: &Slot| slot.key.as_ref() == Some(&claim.key);
        let is_free = |slot: &Slot| match &slot.holder {
            // The holder goes ahead of the queue, since the queue is waiting for it to finish.
            Some(holder) => *holder == claim.invocation,
            None => !is_behind && (claim.purpose == Purpose::Share || slot.leases.is_empty()),
        };
        match claim.purpose {
            Purpose::List => {
                open(&is_own).or_else(|| open(&|slot| slot.key.is_none())).or_else(|| open(&|_| true))
            }
            _ if self.slots.iter().any(is_own) => open(&|slot| is_own(slot) && is_free(slot)),
            _ => open(&|slot| slot.key.is_none() && claim.takes_spare && !is_behind),
        }
    }

    /// Frees a slot by ending the least recently used idle instance that belongs to no session. It does
    /// nothing if enough instances are already ending.
    fn make_room(&mut self, max: usize, wanted: usize) -> Option<Effect> {
        if self.slots.iter().filter(|slot| slot.phase != Phase::Ending).count() + wanted <= max {
            return None;
        }
        let gives_way = |slot: &&mut Slot| {
            slot.is_open() && slot.is_idle() && matches!(slot.key, None | Some(ScopeKey::Directory(_)))
        };
        let slot = self.slots.iter_mut().filter(gives_way).min_by_key(|slot| slot.last_ticket)?;
        slot.phase = Phase::Ending;
        Some(Effect::End(slot.index))
    }
}

impl Slot {
    fn grant(&mut self, claim: Claim) -> Effect {
        self.leases.insert(claim.ticket);
        self.last_ticket = claim.ticket;
        if claim.purpose != Purpose::List {
            self.key = Some(claim.key);
        }
        if claim.purpose == Purpose::Exclusive {
            self.holder = Some(claim.invocation);
        }
        if matches!(self.key, Some(ScopeKey::Call(_))) {
            self.phase = Phase::Retired;
        }
        Effect::Grant(self.index, claim.ticket)
    }
}

#[cfg(test)]
mod tests;

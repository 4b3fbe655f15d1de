//! Plays random histories against the ledger, in a world that checks each of its effects.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The numbers pick among whatever there is at the time.
#[derive(Debug, Clone)]
enum Step {
    Claim { key: usize, invocation: usize, purpose: Purpose, takes_spare: bool },
    Finish(usize),
    Leave(usize),
    Retire(usize),
    Crash(usize),
    Gone(usize),
    Spare,
}

fn step() -> impl Strategy<Value = Step> {
    let purpose =
        prop::sample::select(&[Purpose::Share, Purpose::Share, Purpose::Exclusive, Purpose::List][..]);
    prop_oneof![
        6 => (0..8_usize, 0..4_usize, purpose, any::<bool>())
            .prop_map(|(key, invocation, purpose, takes_spare)| Step::Claim { key, invocation, purpose, takes_spare }),
        5 => any::<usize>().prop_map(Step::Finish),
        2 => (0..4_usize).prop_map(Step::Leave),
        1 => any::<usize>().prop_map(Step::Retire),
        1 => any::<usize>().prop_map(Step::Crash),
        3 => any::<usize>().prop_map(Step::Gone),
        1 => Just(Step::Spare),
    ]
}

#[derive(Default)]
struct Running {
    served: Option<ScopeKey>,
    monopolist: Option<String>,
    leases: BTreeSet<Ticket>,
    may_end: bool,
    is_ending: bool,
}

#[derive(Default)]
struct World {
    ledger: Ledger,
    max: usize,
    last_ticket: Ticket,
    claims: BTreeMap<Ticket, Claim>,
    waiting: BTreeSet<Ticket>,
    running: BTreeMap<Index, Running>,
}

fn pick<T>(items: impl Iterator<Item = T>, choice: usize) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| items.swap_remove(choice % items.len()))
}

impl World {
    fn play(&mut self, step: Step) {
        match step {
            Step::Claim { key, invocation, purpose, takes_spare } => {
                self.last_ticket += 1;
                let ticket = self.last_ticket;
                let max = self.max;
                let key = match key {
                    0 => ScopeKey::Global,
                    1..4 => ScopeKey::Directory(key.to_string().into()),
                    4..7 => ScopeKey::Session(key.to_string()),
                    _ => ScopeKey::Call(ticket),
                };
                let claim =
                    Claim { ticket, key, invocation: invocation.to_string(), purpose, max, takes_spare };
                self.claims.insert(ticket, claim.clone());
                self.waiting.insert(ticket);
                self.ledger.claim(claim);
            }
            Step::Finish(choice) => {
                pick(self.claims.keys().copied(), choice).into_iter().for_each(|ticket| self.finish(ticket))
            }
            Step::Leave(invocation) => self.leave(&invocation.to_string()),
            Step::Retire(choice) => {
                pick(self.running.keys().copied(), choice).into_iter().for_each(|index| self.retire(index))
            }
            Step::Crash(choice) => {
                if let Some((index, running)) = pick(self.running.iter_mut(), choice) {
                    running.is_ending = true;
                    self.ledger.ending(*index);
                }
            }
            Step::Gone(choice) => {
                let ending =
                    self.running.iter().filter(|(_, running)| running.is_ending).map(|(index, _)| *index);
                if let Some(index) = pick(ending, choice) {
                    self.running.remove(&index);
                    self.ledger.gone(index);
                }
            }
            Step::Spare => {
                self.ledger.add_warm_slot(None, self.max).into_iter().for_each(|index| self.start(index))
            }
        }
        self.settle();
    }

    fn finish(&mut self, ticket: Ticket) {
        self.claims.remove(&ticket);
        self.waiting.remove(&ticket);
        self.running.values_mut().for_each(|running| _ = running.leases.remove(&ticket));
        self.ledger.finish(ticket);
    }

    fn leave(&mut self, invocation: &str) {
        self.running
            .values_mut()
            .for_each(|running| _ = running.monopolist.take_if(|holder| holder == invocation));
        self.ledger.leave(invocation);
    }

    fn retire(&mut self, index: Index) {
        self.running.get_mut(&index).unwrap().may_end = true;
        self.ledger.retire(index);
    }

    fn start(&mut self, index: Index) {
        assert!(self.running.insert(index, Running::default()).is_none(), "an index is used twice");
        assert!(self.running.len() <= self.max, "over max");
    }

    fn settle(&mut self) {
        for effect in self.ledger.settle() {
            match effect {
                Effect::Start(index, _) => self.start(index),
                Effect::Grant(index, ticket) => self.grant(index, ticket),
                Effect::End(index) => {
                    let running = self.running.get_mut(&index).unwrap();
                    let gives_way = running.monopolist.is_none()
                        && !matches!(running.served, Some(ScopeKey::Session(_) | ScopeKey::Global));
                    assert!(running.leases.is_empty(), "ended under a call");
                    assert!(
                        running.may_end || gives_way || matches!(running.served, Some(ScopeKey::Call(_))),
                        "evicted"
                    );
                    running.is_ending = true;
                }
            }
        }
    }

    fn grant(&mut self, index: Index, ticket: Ticket) {
        let claim = &self.claims[&ticket];
        assert!(self.waiting.remove(&ticket), "granted twice");
        let uses =
            |ticket: &Ticket| Some(&self.claims[ticket]).filter(|claim| claim.purpose != Purpose::List);
        let has_twin = self
            .running
            .iter()
            .any(|(other, running)| *other != index && running.served.as_ref() == Some(&claim.key));
        let running = self.running.get_mut(&index).unwrap();
        assert!(!running.is_ending && !running.may_end, "granted on its way out");
        if claim.purpose != Purpose::List {
            assert!(!has_twin, "two instances for one key");
            assert_eq!(running.served.get_or_insert(claim.key.clone()), &claim.key, "shared across keys");
            assert!(
                running.monopolist.iter().all(|holder| *holder == claim.invocation),
                "let into a monopoly"
            );
            let has_jumped =
                self.waiting.range(..ticket).filter_map(uses).any(|earlier| earlier.key == claim.key);
            assert!(!has_jumped || running.monopolist.is_some(), "served out of order");
        }
        if claim.purpose == Purpose::Exclusive {
            assert!(
                running.leases.iter().filter_map(uses).all(|other| other.invocation == claim.invocation),
                "not alone"
            );
            running.monopolist = Some(claim.invocation.clone());
        }
        running.leases.insert(ticket);
    }

    /// Everyone who has a lease finishes and leaves, round after round, and sessions end only when
    /// nothing else moves. No waiter gives up.
    fn wind_down(&mut self) {
        for _ in 0..1000 {
            let before = self.waiting.len();
            let granted: Vec<_> =
                self.claims.keys().copied().filter(|ticket| !self.waiting.contains(ticket)).collect();
            granted.into_iter().for_each(|ticket| self.finish(ticket));
            (0..4).for_each(|invocation| self.leave(&invocation.to_string()));
            (0..=self.max).for_each(|_| self.play(Step::Gone(0)));
            if self.waiting.len() == before {
                let is_stuck = |claim: &Claim| {
                    self.ledger.slots.len() < self.max && self.waiting.contains(&claim.ticket)
                };
                assert!(!self.claims.values().any(is_stuck), "waits although there is room");
                self.running
                    .keys()
                    .copied()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|index| self.retire(index));
            }
            if self.claims.is_empty() && self.running.is_empty() {
                return;
            }
        }
        panic!("starved or leaked: {:?}", self.ledger);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_history_keeps_the_invariants(max in 1..5_usize, steps in prop::collection::vec(step(), 0..80)) {
        let mut world = World { max, ..World::default() };
        steps.into_iter().for_each(|step| world.play(step));
        world.wind_down();
        prop_assert!(world.ledger.is_empty());
    }
}

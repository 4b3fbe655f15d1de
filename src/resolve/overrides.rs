//! A server's overrides, and the catalog that they last made.

use std::sync::{Arc, Mutex};

use super::identities::targets;
use crate::catalog::{Catalog, Override};
use crate::config::Config;
use crate::config::entry::Entry;
use crate::lock::lock;

pub struct Overrides {
    pub all: Vec<Override>,
    /// The real catalog, and the one that is shown in its place.
    last: Mutex<Option<[Arc<Catalog>; 2]>>,
}

impl Overrides {
    /// An alias has the overrides of its targets, and then its own.
    pub fn of(config: &Config, entry: &Entry) -> Self {
        let mut chain = vec![entry];
        chain.extend(targets(config, entry).map(|(_, target)| target));
        let all = chain.into_iter().rev().flat_map(|entry| entry.overrides.clone()).collect();
        Self { all, last: Mutex::default() }
    }

    pub fn apply(&self, real: Arc<Catalog>) -> Arc<Catalog> {
        if self.all.is_empty() {
            return real;
        }
        let mut last = lock(&self.last);
        last.take_if(|[known, _]| !Arc::ptr_eq(known, &real));
        let [_, shown] = last.get_or_insert_with(|| [real.clone(), Arc::new(real.with_overrides(&self.all))]);
        shown.clone()
    }
}

//! The cached catalog and the last failure of each definition, whether or not it is running.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Listing};
use crate::digest::sha256;
use crate::error::Error;
use crate::lock::lock;
use crate::source::Definition;
use crate::store::{Cache, Row};

/// For this long after a server failed to start, listings report that failure and do not try again.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(300);
/// With more catalogs than this, the memory cache is cleared. It refills from disk.
const MAX_IN_MEMORY: usize = 2000;

pub struct Catalogs(Mutex<State>);

struct State {
    disk: Cache,
    /// By fingerprint. A fast hash is used, since the keys are hashes already and a search looks up every
    /// one.
    known: FxHashMap<String, CachedCatalog>,
    failures: HashMap<String, (Instant, Error)>,
}

struct CachedCatalog {
    catalog: Arc<Catalog>,
    digest: String,
    handshake_hint: Option<String>,
    listed_at: i64,
}

fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

impl Catalogs {
    pub fn new(state: &Path) -> Self {
        Self(Mutex::new(State {
            disk: Cache::new(state),
            known: FxHashMap::default(),
            failures: HashMap::new(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// The last catalog seen for this definition, by this daemon or an earlier one.
    pub fn get(&self, definition: &Definition) -> Option<Arc<Catalog>> {
        self.state().load(&definition.fingerprint).map(|known| known.catalog.clone())
    }

    /// How long ago the server was last listed.
    pub fn age(&self, definition: &Definition) -> Option<Duration> {
        Some(Duration::from_millis(
            (now() - self.state().load(&definition.fingerprint)?.listed_at).max(0) as u64
        ))
    }

    pub fn handshake_hint(&self, definition: &Definition) -> Option<String> {
        self.state().load(&definition.fingerprint)?.handshake_hint.clone()
    }

    /// Stores a listing. If it is unchanged, the old catalog is kept, with its search index and validators.
    pub fn put(
        &self,
        definition: &Definition,
        listing: Listing,
        handshake_hint: Option<String>,
    ) -> Arc<Catalog> {
        let row = Row {
            listing: serde_json::to_string(&listing).expect("made of JSON"),
            handshake_hint,
            listed_at: now(),
        };
        let mut state = self.state();
        let key = &definition.fingerprint;
        state.failures.remove(key);
        let digest = sha256(row.listing.as_bytes());
        match state.load(key) {
            Some(known) if known.digest == digest && known.handshake_hint == row.handshake_hint => {
                known.listed_at = row.listed_at;
                let catalog = known.catalog.clone();
                state.disk.touch(key, &row);
                catalog
            }
            _ => {
                state.disk.put(key, &row);
                state.remember(key, listing, row).catalog.clone()
            }
        }
    }

    pub fn failed(&self, definition: &Definition, error: &Error) {
        let failures = &mut self.state().failures;
        failures.retain(|_, (when, _)| when.elapsed() < FAILURE_KEPT_FOR);
        failures.insert(definition.fingerprint.clone(), (Instant::now(), error.clone()));
    }

    pub fn forget_failures(&self, definition: &Definition) {
        self.state().failures.remove(&definition.fingerprint);
    }

    /// The error of its last start, if that failed recently.
    pub fn recent_failure(&self, definition: &Definition) -> Option<Error> {
        let state = self.state();
        let (when, error) = state.failures.get(&definition.fingerprint)?;
        (when.elapsed() < FAILURE_KEPT_FOR).then(|| error.clone())
    }
}

impl State {
    fn load(&mut self, key: &str) -> Option<&mut CachedCatalog> {
        if self.known.contains_key(key) {
            return self.known.get_mut(key);
        }
        let row = self.disk.get(key)?;
        Some(self.remember(key, serde_json::from_str(&row.listing).ok()?, row))
    }

    fn remember(&mut self, key: &str, listing: Listing, row: Row) -> &mut CachedCatalog {
        if self.known.len() >= MAX_IN_MEMORY {
            self.known.clear();
        }
        let known = CachedCatalog {
            catalog: Arc::new(Catalog::new(listing)),
            digest: sha256(row.listing.as_bytes()),
            handshake_hint: row.handshake_hint,
            listed_at: row.listed_at,
        };
        self.known.entry(key.to_owned()).insert_entry(known).into_mut()
    }
}

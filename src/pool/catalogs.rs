//! The cached catalog and the last failure of each definition, whether or not it is running.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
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
/// Beyond these limits, the least recently used catalogs are dropped from memory. They stay on disk.
const MAX_DEFINITIONS: usize = 2000;
const MAX_BYTES: usize = 32 << 20;

pub struct Catalogs {
    disk: Cache,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By fingerprint. A fast hash is used, since the keys are hashes already and a search looks up every
    /// one.
    known: FxHashMap<String, CachedCatalog>,
    /// Every catalog that is in use, by the digest of its listing. Equal listings share one.
    by_digest: HashMap<String, Weak<Catalog>>,
    failures: HashMap<String, (Instant, Error)>,
    /// Counts the uses of `known`, to show which entry was used least recently.
    uses: u64,
}

struct CachedCatalog {
    catalog: Arc<Catalog>,
    /// The size of its listing, as JSON.
    bytes: usize,
    handshake_hint: Option<String>,
    listed_at: i64,
    last_use: u64,
}

impl CachedCatalog {
    fn new(catalog: Arc<Catalog>, row: &Row) -> Self {
        let handshake_hint = row.handshake_hint.clone();
        Self { catalog, bytes: row.listing.len(), handshake_hint, listed_at: row.listed_at, last_use: 0 }
    }
}

fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

fn to_row(listing: &Listing, handshake_hint: Option<String>) -> Row {
    let listing = serde_json::to_string(listing).expect("made of JSON");
    Row { digest: sha256(listing.as_bytes()), listing, handshake_hint, listed_at: now() }
}

/// The catalog that is in use for this digest, with its search index and validators, or else a new one.
fn shared_catalog(state: &Mutex<State>, digest: &str, listing: Listing) -> Arc<Catalog> {
    let in_use = |state: &State| state.by_digest.get(digest).and_then(Weak::upgrade);
    if let Some(catalog) = in_use(&lock(state)) {
        return catalog;
    }
    // This takes a while, so the lock is not held. Another thread may then be first.
    let catalog = Arc::new(Catalog::new(listing));
    let mut state = lock(state);
    in_use(&state).unwrap_or_else(|| {
        state.by_digest.retain(|_, catalog| catalog.strong_count() > 0);
        state.by_digest.insert(digest.to_owned(), Arc::downgrade(&catalog));
        catalog
    })
}

impl Catalogs {
    pub fn new(state: &Path) -> Self {
        Self { disk: Cache::new(state), state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The last catalog seen for this definition, by this daemon or an earlier one.
    ///
    /// This brings it into memory. The other methods look only there.
    pub async fn load(&self, definition: &Definition) -> Option<Arc<Catalog>> {
        if let Some(catalog) = self.get(definition) {
            return Some(catalog);
        }
        let state = self.state.clone();
        let parse = move |row: Row| {
            // The digest is computed again, so that a damaged row cannot stand in for a sound listing.
            let digest = sha256(row.listing.as_bytes());
            let catalog = shared_catalog(&state, &digest, serde_json::from_str(&row.listing).ok()?);
            Some(CachedCatalog::new(catalog, &row))
        };
        let stored = self.disk.get(definition.fingerprint.clone(), parse).await;
        let mut state = self.state();
        // The server may have been listed in the meantime.
        if let Some(stored) = stored.filter(|_| !state.known.contains_key(&definition.fingerprint)) {
            state.remember(&definition.fingerprint, stored);
        }
        state.known.get(&definition.fingerprint).map(|known| known.catalog.clone())
    }

    pub fn get(&self, definition: &Definition) -> Option<Arc<Catalog>> {
        let state = &mut *self.state();
        let known = state.known.get_mut(&definition.fingerprint)?;
        state.uses += 1;
        known.last_use = state.uses;
        Some(known.catalog.clone())
    }

    /// The last listing, as the server gave it. Only the disk has that.
    pub async fn listing(&self, definition: &Definition) -> Option<Listing> {
        self.disk.get(definition.fingerprint.clone(), |row| serde_json::from_str(&row.listing).ok()).await
    }

    /// How long ago the server was last listed.
    pub fn age(&self, definition: &Definition) -> Option<Duration> {
        let listed_at = self.state().known.get(&definition.fingerprint)?.listed_at;
        Some(Duration::from_millis((now() - listed_at).max(0) as u64))
    }

    pub fn handshake_hint(&self, definition: &Definition) -> Option<String> {
        self.state().known.get(&definition.fingerprint)?.handshake_hint.clone()
    }

    /// Makes a listing's catalog, and does not store it. Call this off the main thread.
    pub fn build(&self, listing: Listing) -> Arc<Catalog> {
        shared_catalog(&self.state, &to_row(&listing, None).digest, listing)
    }

    /// Stores a listing. Returns its catalog, and the one that it replaces. Call this off the main thread.
    pub fn put(
        &self,
        definition: &Definition,
        listing: Listing,
        handshake_hint: Option<String>,
    ) -> (Arc<Catalog>, Option<Arc<Catalog>>) {
        let row = to_row(&listing, handshake_hint);
        let catalog = shared_catalog(&self.state, &row.digest, listing);
        let mut state = self.state();
        state.failures.remove(&definition.fingerprint);
        let replaced = state.remember(&definition.fingerprint, CachedCatalog::new(catalog.clone(), &row));
        self.disk.put(definition.fingerprint.clone(), row);
        (catalog, replaced)
    }

    pub async fn flush(&self) {
        self.disk.flush().await;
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
    /// Returns the catalog that the new one replaces.
    fn remember(&mut self, fingerprint: &str, cached: CachedCatalog) -> Option<Arc<Catalog>> {
        self.uses += 1;
        let replaced =
            self.known.insert(fingerprint.to_owned(), CachedCatalog { last_use: self.uses, ..cached });
        self.trim(MAX_BYTES);
        replaced.map(|replaced| replaced.catalog)
    }

    /// Keeps the most recently used entries that fit the limits, and always the newest.
    fn trim(&mut self, max_bytes: usize) {
        let mut newest_first: Vec<_> = self.known.values().collect();
        newest_first.sort_unstable_by_key(|known| std::cmp::Reverse(known.last_use));
        let mut counted = rustc_hash::FxHashSet::default();
        let mut bytes = 0;
        for (index, known) in newest_first.iter().enumerate() {
            if counted.insert(Arc::as_ptr(&known.catalog)) {
                bytes += known.bytes;
            }
            if index >= MAX_DEFINITIONS || (index > 0 && bytes > max_bytes) {
                let first_dropped = known.last_use;
                self.known.retain(|_, known| known.last_use > first_dropped);
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_listings_share_one_catalog_and_count_once() {
        let state = Mutex::<State>::default();
        let mut size = 0;
        for (fingerprint, title) in [("1", "a"), ("2", "b"), ("3", "c"), ("4", "b"), ("5", "b")] {
            let listing = Listing { title: Some(title.into()), ..Listing::default() };
            let row = to_row(&listing, None);
            let catalog = shared_catalog(&state, &row.digest, listing);
            lock(&state).remember(fingerprint, CachedCatalog::new(catalog, &row));
            size = row.listing.len();
        }
        let mut state = lock(&state);
        assert!(Arc::ptr_eq(&state.known["2"].catalog, &state.known["5"].catalog));
        state.trim(2 * size);
        assert_eq!(state.known.len(), 4);
        assert!(!state.known.contains_key("1"));
    }
}

//! The daemon's models that are in use, each with its child and the vectors that are in memory.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::{Instant, sleep_until};

use super::child::{Child, Embedding};
use super::model::ModelFiles;
use crate::blocking;
use crate::catalog::meaning::{self, Key, Passage, Vector, Vectors};
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::store::VectorStore;

/// A model that is in use stays at least this long, so that one request does not load it several times.
const MIN_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Embedders {
    loaded: Arc<Mutex<Vec<Arc<Embedder>>>>,
    store: VectorStore,
}

pub struct Embedder {
    files: ModelFiles,
    /// The hash of the files. Vectors are stored under it, so a changed model never uses another's.
    hash: String,
    store: VectorStore,
    /// The lock is fair, so a query waits for at most one text of the background work.
    child: tokio::sync::Mutex<Option<Child>>,
    /// Held while passages are embedded, so that none is embedded twice.
    adding: tokio::sync::Mutex<()>,
    vectors: Mutex<Arc<Vectors>>,
    /// When the background work that is still going on began.
    busy_since: Mutex<Option<Instant>>,
    last_use: Mutex<Instant>,
}

impl Embedders {
    pub fn new(state: &Path) -> Self {
        Self { loaded: Arc::default(), store: VectorStore::new(state) }
    }

    /// The embedder for these files. It is dropped once it has not been used for `idle_timeout`.
    pub async fn get(&self, files: ModelFiles, idle_timeout: Duration) -> Result<Arc<Embedder>> {
        if let Some(embedder) = self.find(&files) {
            return Ok(embedder);
        }
        let unverified = files.clone();
        let hash = blocking::run(move || unverified.verify()).await?;
        // Another request may have been first.
        if let Some(embedder) = self.find(&files) {
            return Ok(embedder);
        }
        let embedder = Arc::new(Embedder {
            files,
            hash,
            store: self.store.clone(),
            child: Default::default(),
            adding: Default::default(),
            vectors: Default::default(),
            busy_since: Default::default(),
            last_use: Mutex::new(Instant::now()),
        });
        let mut loaded = lock(&self.loaded);
        // An earlier model in the same folder has been replaced.
        loaded.retain(|other| other.files.folder != embedder.files.folder);
        loaded.push(embedder.clone());
        tokio::spawn(unload_when_idle(
            self.loaded.clone(),
            Arc::downgrade(&embedder),
            idle_timeout.max(MIN_IDLE_TIMEOUT),
        ));
        Ok(embedder)
    }

    fn find(&self, files: &ModelFiles) -> Option<Arc<Embedder>> {
        let embedder = lock(&self.loaded).iter().find(|embedder| embedder.files == *files)?.clone();
        *lock(&embedder.last_use) = Instant::now();
        Some(embedder)
    }

    pub async fn flush(&self) {
        self.store.flush().await;
    }
}

async fn unload_when_idle(loaded: Arc<Mutex<Vec<Arc<Embedder>>>>, embedder: Weak<Embedder>, limit: Duration) {
    let deadline = || Some(*lock(&embedder.upgrade()?.last_use) + limit);
    while let Some(deadline) = deadline().filter(|deadline| *deadline > Instant::now()) {
        sleep_until(deadline).await;
    }
    lock(&loaded).retain(|other| Arc::as_ptr(other) != embedder.as_ptr());
    blocking::run(blocking::releasing_memory(usize::MAX, || ())).await;
}

impl Embedder {
    pub fn vectors(&self) -> Arc<Vectors> {
        lock(&self.vectors).clone()
    }

    /// A query that the model does not understand gets an empty vector, which is similar to nothing.
    ///
    /// The work runs in a task of its own, so a caller that stops waiting leaves the child usable.
    pub async fn embed_query(self: &Arc<Self>, query: &str) -> Result<Vector> {
        let embedder = self.clone();
        let query = query.to_owned();
        let Embedding { vector, is_understood } =
            in_task(async move { embedder.embed(&query).await }).await?;
        Ok(if is_understood { meaning::combine(&[(vector, 1.0)]) } else { Vector::default() })
    }

    /// Starts to get the vectors of these passages, from the disk or else from the model. The work goes on if
    /// the future is dropped. Also returns since when such work has been going on.
    pub fn add(
        self: &Arc<Self>,
        passages: FxHashMap<Key, Passage>,
    ) -> (Instant, impl Future<Output = Result<()>> + use<>) {
        let since = *lock(&self.busy_since).get_or_insert_with(Instant::now);
        let embedder = self.clone();
        let work = async move {
            let outcome = embedder.load_or_embed(passages).await;
            *lock(&embedder.busy_since) = None;
            outcome
        };
        (since, in_task(work))
    }

    async fn load_or_embed(&self, mut passages: FxHashMap<Key, Passage>) -> Result<()> {
        let _turn = self.adding.lock().await;
        let known = self.vectors();
        passages.retain(|key, _| !known.contains_key(key));
        if passages.is_empty() {
            return Ok(());
        }
        let mut vectors = self.store.get(&self.hash, passages.keys().copied().collect()).await;
        passages.retain(|key, _| !vectors.contains_key(key));
        let count = passages.len();
        for (key, passage) in passages {
            let mut parts = Vec::new();
            for (text, weight) in passage.texts() {
                parts.push((self.embed(&text).await?.vector, weight));
            }
            let vector = meaning::combine(&parts);
            self.store.put(&self.hash, key, vector.clone());
            vectors.insert(key, vector);
        }
        if count > 0 {
            tracing::info!("embedded {} for search", crate::display::count(count, "description"));
            self.store.trim();
        }
        vectors.extend(known.iter().map(|(key, vector)| (*key, vector.clone())));
        *lock(&self.vectors) = Arc::new(vectors);
        Ok(())
    }

    async fn embed(&self, text: &str) -> Result<Embedding> {
        let mut slot = self.child.lock().await;
        // A child that fails is not put back, so the next text starts a new one.
        let mut child = slot.take().map_or_else(|| Child::start(&self.files), Ok)?;
        let embedding = child.embed(text).await?;
        *slot = Some(child);
        *lock(&self.last_use) = Instant::now();
        Ok(embedding)
    }
}

fn in_task<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let task = tokio::spawn(work);
    async { task.await.unwrap_or_else(|cause| Err(Error::failed(cause.to_string()))) }
}

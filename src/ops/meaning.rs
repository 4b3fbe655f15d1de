//! Gets a query's meaning from the caller's search model. Whatever goes wrong here, search still matches words.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::{timeout, timeout_at};

use super::catalogs::{Listed, with_views};
use super::{RequestContext, Run};
use crate::api::Notice;
use crate::api::operations::{Compare, PrepareSearch};
use crate::catalog::meaning::{self, Key, Meaning, Passage};
use crate::config::{Inputs, settings};
use crate::embedding::{Embedder, FETCH_COMMAND, Model};
use crate::error::{Error, Result};
use crate::resolve::Servers;

/// How long searches wait for new tools to be embedded. It counts from when that began.
const TOOLS_WAIT: Duration = Duration::from_secs(1);
/// How long a search waits for its query's vector. That includes loading the model.
const QUERY_WAIT: Duration = Duration::from_secs(4);

type Passages = FxHashMap<Key, Passage>;

impl RequestContext {
    fn search_model(&self, servers: &Servers) -> Result<Option<Model>> {
        Model::from_settings(
            &servers.settings,
            &Inputs::new(&self.caller.env),
            &self.caller.cwd,
            &self.core.state,
        )
    }

    /// Runs `work` with the caller's model. Returns `None` if there is no model to use.
    async fn with_embedder<T, F: Future<Output = Result<T>>>(
        &self,
        servers: &Servers,
        work: impl FnOnce(Arc<Embedder>) -> F,
    ) -> Result<Option<T>> {
        let Some(model) = self.search_model(servers)? else { return Ok(None) };
        let Some(files) = model.files()? else { return Ok(None) };
        let idle_timeout = servers.settings.effective(&settings::IDLE_TIMEOUT).limit();
        let run = async { work(self.core.embedders.get(files, idle_timeout).await?).await };
        self.unless_cancelled(run).await.map(Some).map_err(|error| model.with_hint(error))
    }

    /// The meaning of a query about these servers' tools. `None` means that only words can be matched.
    pub(super) async fn meaning(
        &self,
        servers: &Arc<Servers>,
        listed: &[Listed<'_>],
        query: &str,
    ) -> Option<Meaning> {
        if query.trim().is_empty() {
            return None;
        }
        let work = |embedder: Arc<Embedder>| async move {
            embed_in_time(&embedder, query, missing(&embedder, servers, listed).await).await
        };
        self.or_warn(self.with_embedder(servers, work).await).await
    }

    /// Waits until all of these servers' tools are embedded. Returns `None` if there is no model to use.
    pub(super) async fn embed_tools(
        &self,
        servers: &Arc<Servers>,
        listed: &[Listed<'_>],
    ) -> Result<Option<()>> {
        let work = |embedder: Arc<Embedder>| async move {
            let passages = missing(&embedder, servers, listed).await;
            let _ =
                self.notices.send(Notice::Status { message: "reading the tools, for search".into() }).await;
            let (_, added) = embedder.add(passages);
            added.await
        };
        self.with_embedder(servers, work).await
    }

    pub(super) async fn or_warn<T>(&self, outcome: Result<Option<T>>) -> Option<T> {
        if let Err(error) = &outcome {
            self.warn(format!("search matches only words: {}", error.in_one_line())).await;
        }
        outcome.ok()?
    }

    /// Mentions the default model, if it has never been downloaded.
    pub(super) async fn suggest_model(&self, servers: &Servers) {
        if self
            .search_model(servers)
            .is_ok_and(|model| model.is_some_and(|model| matches!(model.files(), Ok(None))))
        {
            self.warn(format!(
                "search matches only words; to add meaning, the user can run `{FETCH_COMMAND}`"
            ))
            .await;
        }
    }
}

async fn missing(embedder: &Embedder, servers: &Arc<Servers>, listed: &[Listed<'_>]) -> Passages {
    let vectors = embedder.vectors();
    with_views(servers, listed, false, move |views| meaning::missing(views, &vectors)).await
}

/// Embeds the query and the passages that have no vector yet, unless that would hold up the search.
async fn embed_in_time(embedder: &Arc<Embedder>, query: &str, missing: Passages) -> Result<Meaning> {
    let late = |message: &str| Error::failed(message).hint("`mcpx refresh` waits for it");
    if !missing.is_empty() {
        let (since, added) = embedder.add(missing);
        timeout_at(since + TOOLS_WAIT, added)
            .await
            .map_err(|_| late("the model is still reading new tools"))??;
    }
    let slow =
        |_| Error::failed("the model is slow to answer").hint("try again, or choose a smaller search.model");
    let query = timeout(QUERY_WAIT, embedder.embed_query(query)).await.map_err(slow)??;
    Ok(Meaning { query, vectors: embedder.vectors() })
}

impl Run for PrepareSearch {
    async fn run(self, ctx: &RequestContext) -> Result<()> {
        let servers = ctx.servers().await?;
        // This shows that the model runs, even if there are no tools to embed.
        let try_model = |embedder: Arc<Embedder>| async move { embedder.embed_query("hello").await };
        let no_model = || Error::failed("there is no search model").hint(FETCH_COMMAND);
        ctx.with_embedder(&servers, try_model).await?.ok_or_else(no_model)?;
        ctx.embed_tools(&servers, &ctx.list_all(&servers).await).await.map(drop)
    }
}

impl Run for Compare {
    async fn run(self, ctx: &RequestContext) -> Result<Vec<f32>> {
        if self.passages.len() > Self::MAX_PASSAGES {
            return Err(Error::usage(format!("at most {} passages can be compared", Self::MAX_PASSAGES)));
        }
        let servers = ctx.servers_without_warnings().await?;
        let clipped = self.passages.iter().map(|passage| Passage::new(&passage.name, &passage.description));
        let passages: Vec<_> = clipped.map(|passage| (passage.key(), passage)).collect();
        let keys: Vec<_> = passages.iter().map(|(key, _)| *key).collect();
        let work = |embedder: Arc<Embedder>| async move {
            let vectors = embedder.vectors();
            let missing = passages.into_iter().filter(|(key, _)| !vectors.contains_key(key)).collect();
            embed_in_time(&embedder, &self.query, missing).await
        };
        let Some(meaning) = ctx.or_warn(ctx.with_embedder(&servers, work).await).await else {
            return Ok(Vec::new());
        };
        Ok(keys.into_iter().map(|key| meaning.similarity(key)).collect())
    }
}

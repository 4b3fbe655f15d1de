//! Finds servers by words. The API matches one piece of a name, so each word is asked for, and the union is ranked.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::Registry;
use super::server::{Listing, Status, is_name};
use crate::error::{Error, Result};

const MAX_WORDS: usize = 8;
/// In nearly every name, so asked for only where there is no other word.
const COMMON: [&str; 3] = ["mcp", "server", "io"];

/// The servers, best first, and the words that more names have than were read.
pub async fn search(registry: &Registry, query: &str) -> Result<(Vec<Listing>, Vec<String>)> {
    let query = query.to_lowercase();
    let (common, rare): (Vec<_>, Vec<_>) =
        query.split_whitespace().take(MAX_WORDS).partition(|word| word.len() < 2 || COMMON.contains(word));
    let words = if rare.is_empty() { common } else { rare };
    if words.is_empty() {
        return Err(Error::usage("there is nothing to search for").hint("give a part of a server's name"));
    }
    let mut by_name = BTreeMap::new();
    let mut cut = Vec::new();
    let replies = try_join_all(words.iter().map(|word| registry.named(word))).await?;
    for (word, (found, is_all)) in words.iter().zip(replies) {
        let is_offered =
            |it: &Listing| it.status() != Status::Deleted && !it.is_superseded() && is_name(&it.server.name);
        by_name.extend(found.into_iter().filter(is_offered).map(|it| (it.server.name.clone(), it)));
        cut.extend((!is_all).then(|| word.to_string()));
    }
    let mut ranked: Vec<_> = by_name.into_values().map(|it| (Reverse(rank(&it, &words)), it)).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    // A registry need not filter.
    Ok((ranked.into_iter().filter(|(rank, _)| rank.0.0 > 0).map(|(_, it)| it).collect(), cut))
}

fn rank(listing: &Listing, words: &[&str]) -> (usize, Status, usize, Reverse<usize>) {
    let server = &listing.server;
    let hits = |text: &str| words.iter().filter(|word| text.to_lowercase().contains(**word)).count();
    let own = server.name.rsplit('/').next().unwrap_or_default();
    let all = format!("{} {} {}", server.name, server.title, server.description);
    (hits(&all), listing.status(), hits(own), Reverse(own.len()))
}

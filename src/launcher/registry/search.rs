//! Searches the registry. Its API matches only one substring of a name, so this makes a request for each word
//! and ranks all the results together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::client::Registry;
use super::server::{Listing, Status, is_name};
use crate::error::{Error, Result};

const MAX_WORDS: usize = 8;
/// These words are in nearly every name, so they are searched for only if the query has no other word.
const COMMON: [&str; 3] = ["mcp", "server", "io"];

/// Returns the servers, best first, and the words that had too many matches to read them all.
pub async fn search(registry: &Registry, query: &str) -> Result<(Vec<Listing>, Vec<String>)> {
    let query = query.to_lowercase();
    let (common, rare): (Vec<_>, Vec<_>) =
        query.split_whitespace().take(MAX_WORDS).partition(|word| word.len() < 2 || COMMON.contains(word));
    let words = if rare.is_empty() { common } else { rare };
    if words.is_empty() {
        return Err(Error::usage("there is nothing to search for").hint("give a part of a server's name"));
    }
    let mut by_name = BTreeMap::new();
    let mut truncated = Vec::new();
    let replies = try_join_all(words.iter().map(|word| registry.search_names(word))).await?;
    for (word, (found, is_complete)) in words.iter().zip(replies) {
        let is_offered = |listing: &Listing| {
            listing.status() != Status::Deleted && !listing.is_superseded() && is_name(&listing.server.name)
        };
        by_name.extend(
            found.into_iter().filter(is_offered).map(|listing| (listing.server.name.clone(), listing)),
        );
        if !is_complete {
            truncated.push(word.to_string());
        }
    }
    let mut ranked: Vec<_> =
        by_name.into_values().map(|listing| (Reverse(rank(&listing, &words)), listing)).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    // A registry may ignore the search term, so servers that match no word are dropped here.
    ranked.retain(|(Reverse((matched_words, ..)), _)| *matched_words > 0);
    Ok((ranked.into_iter().map(|(_, listing)| listing).collect(), truncated))
}

fn rank(listing: &Listing, words: &[&str]) -> (usize, Status, usize, Reverse<usize>) {
    let server = &listing.server;
    let hits = |text: &str| words.iter().filter(|word| text.to_lowercase().contains(**word)).count();
    let short_name = server.name.rsplit('/').next().unwrap_or_default();
    let all = format!("{} {} {}", server.name, server.title, server.description);
    (hits(&all), listing.status(), hits(short_name), Reverse(short_name.len()))
}

//! Ranks tools for a query, with BM25F over word stems. Small typos in the query are corrected.
//! With a search model, each tool's similarity in meaning is added to that score.
//!
//! Each catalog has its own index, so callers with different sets of servers can share the indexes.
//! The rarity of a term is computed across all the catalogs in a search.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

pub use super::search_index::Topic;
use super::search_index::{Entry, Key, Posting, normalized_title};
use super::words::{stem, words};
use super::{Tool, View};

/// The weight of a match in a tool's name, description and parameters.
const FIELD_WEIGHTS: [f32; 3] = [3.0, 1.0, 0.5];
/// The usual BM25 constants. `K1` limits the effect of repeated terms, and `B` discounts long fields.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// The weight of a corrected word. A word that matches as it was typed has the weight 1.
const CORRECTION_WEIGHT: f32 = 0.7;
/// A deprecated tool keeps this share of its score, unless the query is its name.
const DEPRECATED_WEIGHT: f32 = 0.5;
/// A match is weak if it has less than this share of the query's words, each weighted by its rarity.
const MIN_COVERAGE: f32 = 0.3;
/// No tool has all the words of a long query, so a query counts as at most this many of the rarest words.
const MAX_COVERED_WORDS: f32 = 3.0;
const MAX_QUERY_WORDS: usize = 128;
/// A similarity of 0.1 is worth about as much as one rare word.
const SIMILARITY_WEIGHT: f32 = 70.0;
/// A tool that has none of the query's words must be at least this similar.
const MIN_SIMILARITY: f32 = 0.2;
/// A match that is at least this similar is not weak, however few words it has.
const STRONG_SIMILARITY: f32 = 0.35;
/// This is more than any similarity adds, so meaning never puts a tool ahead of the one that the query names.
const EXACT_NAME_BONUS: f32 = 100.0;
/// A short list ends at the first tool with less than this share of the best score.
const MIN_SHARE_OF_BEST: f32 = 0.5;
const SHORT_LIST_LENGTH: RangeInclusive<usize> = 3..=10;

pub struct Hit<'a> {
    pub view: View<'a>,
    pub tool: &'a Tool,
    score: f32,
    pub is_weak: bool,
}

impl Hit<'_> {
    pub fn rounded_score(&self) -> f64 {
        (f64::from(self.score) * 1000.0).round() / 1000.0
    }
}

/// Returns up to `limit` tools that match a word of the query or its meaning, best first.
///
/// `similarities` has a number for every tool of every view, in order. Without it, only words count.
pub fn rank<'a>(views: &[View<'a>], query: &str, similarities: Option<&[f32]>, limit: usize) -> Vec<Hit<'a>> {
    let (terms, unknown_words) = query_terms(views, query);
    let title_key = Entry::Title(&normalized_title(terms.keys().cloned())).key();
    let (mut all_scores, coverages) = bm25_scores(views, terms, unknown_words);
    let mut ranked = Vec::with_capacity(all_scores.len());
    let query = query.trim();
    let name_key = Entry::Name(query).key();
    let mut first = 0;
    for view in views {
        let tools = &view.catalog.tools;
        let scores = &mut all_scores[first..first + tools.len()];
        let local_name =
            [view.namespace, view.label].iter().find_map(|name| query.strip_prefix(name)?.strip_prefix('.'));
        let name_key = local_name.map_or(name_key, |name| Entry::Name(name).key());
        boost_exact_matches(view, title_key, name_key, scores);
        for (position, (tool, &word_score)) in (first..).zip(tools.iter().zip(&*scores)) {
            let similarity = similarities.map_or(0.0, |all| all[position].max(0.0));
            if (word_score <= 0.0 && similarity < MIN_SIMILARITY) || !view.filter.offers(tool) {
                continue;
            }
            let is_named = || tool.answers_to(local_name.unwrap_or(query));
            let mut score = word_score + SIMILARITY_WEIGHT * similarity;
            if similarities.is_some() && is_named() {
                score += EXACT_NAME_BONUS;
            } else if tool.marks.is_deprecated && !is_named() {
                score *= DEPRECATED_WEIGHT;
            }
            let is_weak = coverages[position] < MIN_COVERAGE && similarity < STRONG_SIMILARITY;
            ranked.push(Candidate { view, tool, score, is_weak, position });
        }
        first += tools.len();
    }
    // Most tools in a large catalog match some word, so only the best are sorted.
    let order = |a: &Candidate, b: &Candidate| b.score.total_cmp(&a.score).then(a.position.cmp(&b.position));
    if limit < ranked.len() {
        ranked.select_nth_unstable_by(limit, order);
        ranked.truncate(limit);
    }
    ranked.sort_unstable_by(order);
    ranked
        .into_iter()
        .map(|Candidate { view, tool, score, is_weak, .. }| Hit { view: *view, tool, score, is_weak })
        .collect()
}

/// Cuts a ranked list where relevance falls away.
pub fn shorten(hits: &mut Vec<Hit>) {
    let threshold = hits.first().map_or(0.0, |best| best.score * MIN_SHARE_OF_BEST);
    let relevant = hits.partition_point(|hit| hit.score >= threshold);
    hits.truncate(relevant.clamp(*SHORT_LIST_LENGTH.start(), *SHORT_LIST_LENGTH.end()));
}

struct Candidate<'v, 'a> {
    view: &'v View<'a>,
    tool: &'a Tool,
    score: f32,
    is_weak: bool,
    /// Keeps tools with equal scores in their original order.
    position: usize,
}

/// Raises the score of a tool whose title or name is exactly the query. Without this, a tool with a long
/// description could rank below weaker matches.
fn boost_exact_matches(view: &View, title_key: Key, name_key: Key, scores: &mut [f32]) {
    let index = view.catalog.index();
    for posting in index.postings(title_key) {
        scores[posting.tool as usize] *= 1.5;
    }
    for posting in index.postings(name_key) {
        let score = &mut scores[posting.tool as usize];
        *score = *score * 2.0 + 1.0;
    }
}

/// Scores every tool of every view, in order. Also returns how much of the query each tool covers.
fn bm25_scores(views: &[View], terms: BTreeMap<String, f32>, unknown_words: usize) -> (Vec<f32>, Vec<f32>) {
    let total = views.iter().map(|view| view.catalog.tools.len()).sum::<usize>();
    let mean_lengths = [0, 1, 2].map(|field| {
        let words: f32 = views.iter().map(|view| view.catalog.index().total_lengths[field]).sum();
        (words / total as f32).max(1.0)
    });
    let rarity_among =
        |matches: usize| (1.0 + ((total - matches) as f32 + 0.5) / (matches as f32 + 0.5)).ln();
    let mut scores = vec![0.0; total];
    let mut coverages = vec![0.0; total];
    let mut whole_query = unknown_words as f32 * rarity_among(0);
    // The tools that match the current term: each one's index in `scores`, and the term's weighted frequency.
    let mut matches: Vec<(usize, f32)> = Vec::with_capacity(total);
    for (term, weight) in terms {
        let key = Entry::Term(&term).key();
        let mut first = 0;
        for view in views {
            let index = view.catalog.index();
            let start = matches.len();
            let topic_weight = view.topic.weights.get(&key);
            if let Some(&topic_weight) = topic_weight {
                matches.extend(
                    (first..first + index.lengths.len()).map(|tool_index| (tool_index, topic_weight)),
                );
            }
            for Posting { tool, counts } in index.postings(key) {
                let tool = *tool as usize;
                let in_field = |field: usize| {
                    FIELD_WEIGHTS[field] * f32::from(counts[field])
                        / (1.0 - B + B * index.lengths[tool][field] / mean_lengths[field])
                };
                let frequency: f32 = (0..3).map(in_field).sum();
                match topic_weight {
                    Some(_) => matches[start + tool].1 += frequency,
                    None => matches.push((first + tool, frequency)),
                }
            }
            first += index.lengths.len();
        }
        let rarity = rarity_among(matches.len());
        whole_query += rarity;
        for (tool_index, frequency) in matches.drain(..) {
            scores[tool_index] += weight * rarity * frequency * (K1 + 1.0) / (frequency + K1);
            coverages[tool_index] += weight.min(1.0) * rarity;
        }
    }
    let whole_query = whole_query.min(MAX_COVERED_WORDS * rarity_among(0));
    for coverage in &mut coverages {
        *coverage /= whole_query;
    }
    (scores, coverages)
}

/// Returns the query's terms with their weights. A word that no tool has is replaced by the closest known
/// words. Also returns the number of words that are close to none.
fn query_terms(views: &[View], query: &str) -> (BTreeMap<String, f32>, usize) {
    let mut unknown_words = 0;
    let mut weights = BTreeMap::new();
    for word in words(query).into_iter().take(MAX_QUERY_WORDS) {
        let term = stem(&word);
        let key = Entry::Term(&term).key();
        let has_term =
            |view: &View| view.topic.weights.contains_key(&key) || view.catalog.index().has_key(key);
        if views.iter().any(has_term) {
            // A word that the query repeats is more likely to be its subject.
            weights.entry(term).and_modify(|weight| *weight += 0.5).or_insert(1.0);
        } else {
            let corrections = corrections(views, &word);
            unknown_words += usize::from(corrections.is_empty());
            for correction in corrections {
                weights.entry(correction).or_insert(CORRECTION_WEIGHT);
            }
        }
    }
    (weights, unknown_words)
}

/// Returns the stems of the known words that are the fewest edits away from `word`. Completing `word` counts
/// as one edit.
fn corrections(views: &[View], word: &str) -> HashSet<String> {
    let tolerance = match word.len() {
        _ if !word.is_ascii() => return HashSet::new(),
        0..3 | 33.. => return HashSet::new(),
        3 => 0,
        4..8 => 1,
        _ => 2,
    };
    let letters = |word: &str| word.bytes().fold(0_u32, |set, byte| set | 1 << (byte % 32));
    let own_letters = letters(word);
    let distance = |known: &str| {
        if known.starts_with(word) {
            return Some(1);
        }
        // A fast filter: each edit changes the length by at most one, and the set of letters by at most two.
        let may_be_close = known.len().abs_diff(word.len()) <= tolerance
            && (letters(known) ^ own_letters).count_ones() as usize <= 2 * tolerance;
        may_be_close.then(|| strsim::osa_distance(word, known)).filter(|&edits| edits <= tolerance)
    };
    let known =
        views.iter().flat_map(|view| view.catalog.index().vocabulary.iter().chain(&view.topic.vocabulary));
    let near: Vec<_> = known.filter_map(|known| Some((distance(known)?, known))).collect();
    let fewest = near.iter().map(|(edits, _)| *edits).min();
    near.iter().filter(|(edits, _)| Some(*edits) == fewest).map(|(_, known)| stem(known)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::sample::Sample;

    fn found(query: &str) -> Vec<String> {
        found_with(query, None)
    }

    fn found_with(query: &str, similarities: Option<&[f32]>) -> Vec<String> {
        let files = Sample::new(
            "files",
            json!([
                {"name": "listDirectory", "description": "Shows the entries of a folder"},
                {"name": "read_text", "description": "Returns what is in a file"},
                {"name": "read", "description": "Reads bytes, and is slower than read_text to read a long read"},
                {"name": "hidden", "description": "Secret forecast"},
            ]),
        );
        let sky = Sample::new("sky", json!([{"name": "forecast", "description": "查询城市天气预报"}]));
        rank(&[files.view(), sky.view()], query, similarities, 9)
            .iter()
            .map(|hit| hit.tool.name.clone())
            .collect()
    }

    #[test]
    fn the_intended_tool_comes_first() {
        for (query, expected) in [
            ("listing directories", "listDirectory"),
            ("direcotry", "listDirectory"),
            ("dir", "listDirectory"),
            ("readText", "read_text"),
            ("read", "read"),
            ("今天的天气", "forecast"),
            ("sky", "forecast"),
        ] {
            assert_eq!(found(query).first().map(String::as_str), Some(expected), "{query}");
        }
    }

    #[test]
    fn meaning_finds_offered_tools_that_share_no_word() {
        assert_eq!(found_with("zebra", Some(&[0.3, 0.1, -0.2, 0.9, 0.5])), ["forecast", "listDirectory"]);
    }

    #[test]
    fn an_exact_name_beats_any_meaning() {
        for query in ["read", "files.read"] {
            assert_eq!(found_with(query, Some(&[1.25, 1.25, 0.0, 0.0, 1.25]))[0], "read");
        }
    }

    #[test]
    fn a_short_list_ends_where_relevance_falls_away() {
        let tools = (0..15).map(|number| json!({"name": format!("tool{number}")})).collect();
        let sample = Sample::new("many", tools);
        for (relevant, shown) in [(1, 3), (6, 6), (15, 10)] {
            let mut similarities = [0.3; 15];
            similarities[..relevant].fill(0.8);
            let mut hits = rank(&[sample.view()], "zebra", Some(&similarities), 20);
            shorten(&mut hits);
            assert_eq!(hits.len(), shown);
        }
    }

    #[test]
    fn only_offered_tools_that_match_are_found() {
        assert_eq!(found("forecast"), ["forecast"]);
        assert_eq!(found("zebra"), [""; 0]);
    }
}

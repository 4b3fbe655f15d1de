//! Ranks tools against words: BM25F over stems, forgiving of typos.
//!
//! Each catalog has an index of its own, so that callers with different servers share the work.
//! How rare a term is gets counted across the catalogs of each search.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::words::{stem, terms, words};
use super::{Tool, View};

/// Name, description and parameters: how much a match in each counts.
const WEIGHTS: [f32; 3] = [3.0, 1.0, 0.5];
/// How much a match in the namespace's name, and in its description, counts for each of its tools.
const TOPIC_WEIGHTS: [f32; 2] = [2.0, 0.5];
/// BM25's usual constants: how soon repeats stop counting, and how much a long field is discounted.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// What a guess at a word counts for, against the word itself.
const GUESS: f32 = 0.7;
const MAX_QUERY: usize = 128;

/// A search visits every catalog, so what it reads of each lies close together.
pub struct Index {
    /// The start and the end of each key's postings.
    places: FxHashMap<Key, (u32, u32)>,
    postings: Vec<Posting>,
    /// Each word as written, with which typos are compared: a misspelt word stems unpredictably.
    vocabulary: Vec<Box<str>>,
    lengths: Vec<[f32; 3]>,
    total_lengths: [f32; 3],
}

struct Posting {
    tool: u32,
    counts: [u16; 3],
}

/// What a tool can be found by.
#[derive(Hash)]
enum Clue<'a> {
    Term(&'a str),
    /// By its `gist`.
    Title(&'a str),
    Name(&'a str),
}

/// A clue, hashed once for all the catalogs.
type Key = u64;

impl Clue<'_> {
    fn key(self) -> Key {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(self)
    }
}

impl Index {
    pub(super) fn new(tools: &[Tool]) -> Self {
        let mut lists: FxHashMap<Key, Vec<Posting>> = FxHashMap::default();
        let mut stems = HashMap::new();
        let mut lengths = Vec::new();
        for (at, tool) in (0..).zip(tools) {
            let mut count = |key: Key, field: usize| {
                let list = lists.entry(key).or_default();
                let posting = match list.last_mut() {
                    Some(last) if last.tool == at => last,
                    _ => list.push_mut(Posting { tool: at, counts: [0; 3] }),
                };
                posting.counts[field] = posting.counts[field].saturating_add(1);
            };
            [&tool.name, &tool.function].into_iter().for_each(|name| count(Clue::Name(name).key(), 0));
            if !tool.title.is_empty() {
                count(Clue::Title(&gist(terms(&tool.title))).key(), 0);
            }
            let fields = [&tool.name, &format!("{} {}", tool.title, tool.description), &parameter_text(tool)]
                .map(|text| words(text));
            lengths.push(fields.each_ref().map(|words| words.len() as f32));
            for (field, words) in fields.into_iter().enumerate() {
                for word in words {
                    count(*stems.entry(word).or_insert_with_key(|word| Clue::Term(&stem(word)).key()), field);
                }
            }
        }
        let total_lengths =
            [0, 1, 2].map(|field| lengths.iter().map(|lengths: &[f32; 3]| lengths[field]).sum());
        let mut postings = Vec::with_capacity(lists.values().map(Vec::len).sum());
        let place = |(key, list)| {
            let start = postings.len() as u32;
            postings.extend(list);
            (key, (start, postings.len() as u32))
        };
        let places = lists.into_iter().map(place).collect();
        Self {
            places,
            postings,
            vocabulary: stems.into_keys().map(Into::into).collect(),
            lengths,
            total_lengths,
        }
    }

    pub(super) fn has(&self, term: &str) -> bool {
        self.places.contains_key(&Clue::Term(term).key())
    }

    fn postings(&self, key: Key) -> &[Posting] {
        self.places.get(&key).map_or(&[], |&(start, end)| &self.postings[start as usize..end as usize])
    }
}

/// The same for texts with the same terms, in any order.
fn gist(terms: impl Iterator<Item = String>) -> String {
    terms.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

fn parameter_text(tool: &Tool) -> String {
    let schema = super::parse_schema(tool.input.as_deref());
    let properties = schema["properties"].as_object().into_iter().flatten();
    let text = properties.flat_map(|(name, property)| {
        [name.as_str(), property.get("description").and_then(Value::as_str).unwrap_or("")]
    });
    text.collect::<Vec<_>>().join(" ")
}

/// The words that a namespace lends to all of its tools.
pub struct Topic {
    weights: FxHashMap<Key, f32>,
    vocabulary: Vec<Box<str>>,
}

impl Topic {
    pub fn new(name: &str, description: &str) -> Self {
        let mut weights = FxHashMap::default();
        for (text, weight) in [name, description].into_iter().zip(TOPIC_WEIGHTS) {
            terms(text).for_each(|term| _ = weights.entry(Clue::Term(&term).key()).or_insert(weight));
        }
        Self {
            weights,
            vocabulary: [name, description].into_iter().flat_map(words).map(Into::into).collect(),
        }
    }
}

pub struct Hit<'a> {
    pub view: View<'a>,
    pub tool: &'a Tool,
    score: f32,
}

impl Hit<'_> {
    pub fn rounded_score(&self) -> f64 {
        (f64::from(self.score) * 1000.0).round() / 1000.0
    }
}

/// The best `limit` tools that match any of the words, best first.
pub fn rank<'a>(views: &[View<'a>], query: &str, limit: usize) -> Vec<Hit<'a>> {
    let total = views.iter().map(|view| view.catalog.tools.len()).sum::<usize>();
    let mean_lengths = [0, 1, 2].map(|field| {
        (views.iter().map(|view| view.catalog.index().total_lengths[field]).sum::<f32>() / total as f32)
            .max(1.0)
    });
    let mut scores = vec![0.0; total];
    let mut matches: Vec<(usize, f32)> = Vec::with_capacity(total);
    let asked = query_terms(views, query);
    let whole = Clue::Title(&gist(asked.keys().cloned())).key();
    for (term, weight) in asked {
        let key = Clue::Term(&term).key();
        let mut first = 0;
        for view in views {
            let index = view.catalog.index();
            let start = matches.len();
            let lent = view.topic.weights.get(&key);
            matches.extend(
                lent.into_iter()
                    .flat_map(|&lent| (first..first + index.lengths.len()).map(move |at| (at, lent))),
            );
            for Posting { tool, counts } in index.postings(key) {
                let tool = *tool as usize;
                let in_field = |field: usize| {
                    WEIGHTS[field] * f32::from(counts[field])
                        / (1.0 - B + B * index.lengths[tool][field] / mean_lengths[field])
                };
                let frequency: f32 = (0..3).map(in_field).sum();
                match lent {
                    Some(_) => matches[start + tool].1 += frequency,
                    None => matches.push((first + tool, frequency)),
                }
            }
            first += index.lengths.len();
        }
        let rarity = (1.0 + ((total - matches.len()) as f32 + 0.5) / (matches.len() as f32 + 0.5)).ln();
        for (at, frequency) in matches.drain(..) {
            scores[at] += weight * rarity * frequency * (K1 + 1.0) / (frequency + K1);
        }
    }
    let mut ranked = Vec::with_capacity(total);
    let mut rest = &mut scores[..];
    let query = query.trim();
    let bare = Clue::Name(query).key();
    for view in views {
        let (index, scores);
        (index, (scores, rest)) = (view.catalog.index(), rest.split_at_mut(view.catalog.tools.len()));
        // A long description must not bury the tool whose title is just what was asked for.
        index.postings(whole).iter().for_each(|titled| scores[titled.tool as usize] *= 1.5);
        let name = query.strip_prefix(view.namespace).and_then(|rest| rest.strip_prefix('.'));
        for named in index.postings(name.map_or(bare, |name| Clue::Name(name).key())) {
            scores[named.tool as usize] = scores[named.tool as usize] * 2.0 + 1.0;
        }
        for (tool, &score) in view.catalog.tools.iter().zip(&*scores) {
            if score > 0.0 && view.filter.offers(tool) {
                ranked.push((view, tool, score, ranked.len()));
            }
        }
    }
    // Most of a large catalog matches some word, and only the best need sorting.
    let order = |a: &(_, _, f32, usize), b: &(_, _, f32, usize)| b.2.total_cmp(&a.2).then(a.3.cmp(&b.3));
    if limit < ranked.len() {
        ranked.select_nth_unstable_by(limit, order);
        ranked.truncate(limit);
    }
    ranked.sort_unstable_by(order);
    ranked.into_iter().map(|(&view, tool, score, _)| Hit { view, tool, score }).collect()
}

/// The query's terms with their weights. A word that no tool has stands for those it is nearest to.
fn query_terms(views: &[View], query: &str) -> BTreeMap<String, f32> {
    let mut weights = BTreeMap::new();
    for word in words(query).into_iter().take(MAX_QUERY) {
        let term = stem(&word);
        let key = Clue::Term(&term).key();
        let knows = |view: &View| {
            view.topic.weights.contains_key(&key) || view.catalog.index().places.contains_key(&key)
        };
        if views.iter().any(knows) {
            // A word that the query repeats is likelier its subject.
            weights.entry(term).and_modify(|weight| *weight += 0.5).or_insert(1.0);
        } else {
            guesses(views, &word).into_iter().for_each(|guess| _ = weights.entry(guess).or_insert(GUESS));
        }
    }
    weights
}

/// The stems of the known words that `word` is the fewest slips from, or is the beginning of.
fn guesses(views: &[View], word: &str) -> HashSet<String> {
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
        // Each slip changes the length by at most one and the set of letters by at most two.
        let could_be = known.len().abs_diff(word.len()) <= tolerance
            && (letters(known) ^ own_letters).count_ones() as usize <= 2 * tolerance;
        could_be.then(|| strsim::osa_distance(word, known)).filter(|&slips| slips <= tolerance)
    };
    let known =
        views.iter().flat_map(|view| view.catalog.index().vocabulary.iter().chain(&view.topic.vocabulary));
    let near: Vec<_> = known.filter_map(|known| Some((distance(known)?, known))).collect();
    let fewest = near.iter().map(|(slips, _)| *slips).min();
    near.iter().filter(|(slips, _)| Some(*slips) == fewest).map(|(_, known)| stem(known)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::sample::Sample;

    fn found(query: &str) -> Vec<String> {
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
        rank(&[files.view(), sky.view()], query, 9).iter().map(|hit| hit.tool.name.clone()).collect()
    }

    #[test]
    fn the_meant_tool_comes_first() {
        for (query, meant) in [
            ("listing directories", "listDirectory"),
            ("direcotry", "listDirectory"),
            ("dir", "listDirectory"),
            ("readText", "read_text"),
            ("read", "read"),
            ("今天的天气", "forecast"),
            ("sky", "forecast"),
        ] {
            assert_eq!(found(query).first().map(String::as_str), Some(meant), "{query}");
        }
    }

    #[test]
    fn only_offered_tools_that_match_are_found() {
        assert_eq!(found("forecast"), ["forecast"]);
        assert_eq!(found("zebra"), [""; 0]);
    }
}

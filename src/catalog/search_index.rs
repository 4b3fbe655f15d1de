//! The search index of one catalog, and the searchable words of one namespace.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::shared::parse_schema;
use super::tool::Tool;
use super::words::{stem, terms, words};

/// The weight of a match in a namespace's name and description. The match counts for each of its tools.
const TOPIC_WEIGHTS: [f32; 2] = [2.0, 0.5];

/// An inverted index of one catalog. All postings are in one vector, because every search reads every index.
pub struct Index {
    /// The range in `postings` for each key.
    ranges: FxHashMap<Key, (u32, u32)>,
    postings: Vec<Posting>,
    /// The unstemmed words. Typos are compared with these, because a misspelled word stems unpredictably.
    pub vocabulary: Vec<Box<str>>,
    /// The number of words in each tool's name, description and parameters.
    pub lengths: Vec<[f32; 3]>,
    pub total_lengths: [f32; 3],
}

/// How often a key occurs in one tool's name, description and parameters.
pub struct Posting {
    pub tool: u32,
    pub counts: [u16; 3],
}

/// Something by which a tool can be found.
#[derive(Hash)]
pub enum Entry<'a> {
    Term(&'a str),
    /// A whole title, as `normalized_title` returns it.
    Title(&'a str),
    Name(&'a str),
}

/// The hash of an `Entry`. It is computed once and then looked up in every index.
pub type Key = u64;

impl Entry<'_> {
    pub fn key(self) -> Key {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(self)
    }
}

impl Index {
    pub fn new(tools: &[Tool]) -> Self {
        let mut lists: FxHashMap<Key, Vec<Posting>> = FxHashMap::default();
        let mut stems = HashMap::new();
        let mut lengths = Vec::new();
        for (tool_index, tool) in (0..).zip(tools) {
            let mut count = |key: Key, field: usize| {
                let list = lists.entry(key).or_default();
                let posting = match list.last_mut() {
                    Some(last) if last.tool == tool_index => last,
                    _ => list.push_mut(Posting { tool: tool_index, counts: [0; 3] }),
                };
                posting.counts[field] = posting.counts[field].saturating_add(1);
            };
            count(Entry::Name(&tool.name).key(), 0);
            count(Entry::Name(&tool.function).key(), 0);
            if tool.label != tool.function {
                count(Entry::Name(&tool.label).key(), 0);
            }
            if !tool.title.is_empty() {
                count(Entry::Title(&normalized_title(terms(&tool.title))).key(), 0);
            }
            let fields = [&tool.name, &format!("{} {}", tool.title, tool.description), &parameter_text(tool)]
                .map(|text| words(text));
            lengths.push(fields.each_ref().map(|words| words.len() as f32));
            for (field, words) in fields.into_iter().enumerate() {
                for word in words {
                    let key = stems.entry(word).or_insert_with_key(|word| Entry::Term(&stem(word)).key());
                    count(*key, field);
                }
            }
        }
        let total_lengths =
            [0, 1, 2].map(|field| lengths.iter().map(|lengths: &[f32; 3]| lengths[field]).sum());
        let mut postings = Vec::with_capacity(lists.values().map(Vec::len).sum());
        let mut ranges = FxHashMap::with_capacity_and_hasher(lists.len(), Default::default());
        for (key, list) in lists {
            let start = postings.len() as u32;
            postings.extend(list);
            ranges.insert(key, (start, postings.len() as u32));
        }
        Self {
            ranges,
            postings,
            vocabulary: stems.into_keys().map(Into::into).collect(),
            lengths,
            total_lengths,
        }
    }

    pub fn has_term(&self, term: &str) -> bool {
        self.has_key(Entry::Term(term).key())
    }

    pub fn has_key(&self, key: Key) -> bool {
        self.ranges.contains_key(&key)
    }

    pub fn postings(&self, key: Key) -> &[Posting] {
        self.ranges.get(&key).map_or(&[], |&(start, end)| &self.postings[start as usize..end as usize])
    }
}

/// Sorts and joins terms, so that titles with the same terms in any order are equal.
pub fn normalized_title(terms: impl Iterator<Item = String>) -> String {
    terms.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

fn parameter_text(tool: &Tool) -> String {
    let schema = parse_schema(tool.input.as_deref());
    let properties = schema["properties"].as_object().into_iter().flatten();
    let text = properties.flat_map(|(name, property)| {
        [name.as_str(), property.get("description").and_then(Value::as_str).unwrap_or("")]
    });
    text.collect::<Vec<_>>().join(" ")
}

/// The words of a namespace's name and description. They match every tool in the namespace.
pub struct Topic {
    pub(super) weights: FxHashMap<Key, f32>,
    pub(super) vocabulary: Vec<Box<str>>,
    pub(super) passage_key: OnceLock<super::meaning::Key>,
}

impl Topic {
    pub fn new(name: &str, description: &str) -> Self {
        let mut weights = FxHashMap::default();
        for (text, weight) in [name, description].into_iter().zip(TOPIC_WEIGHTS) {
            for term in terms(text) {
                weights.entry(Entry::Term(&term).key()).or_insert(weight);
            }
        }
        Self {
            weights,
            vocabulary: [name, description].into_iter().flat_map(words).map(Into::into).collect(),
            passage_key: OnceLock::new(),
        }
    }
}

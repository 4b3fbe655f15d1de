//! Compares a query with tools by meaning, given the vectors that a sentence model has made for them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::View;
use super::words::split_name;
use crate::display::{clip, one_line};

/// The start of a description says what a tool is for. The rest is mostly about its parameters.
const MAX_DESCRIPTION_CHARS: usize = 200;
/// A name is embedded alone as well, so that it counts as much beside a long description as beside a short one.
const NAME_WEIGHT: f32 = 0.5;
/// How much the similarity of a tool's server adds to the tool's own.
const SERVER_WEIGHT: f32 = 0.25;

/// A tool, a server or a recipe, as the model reads it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub name: String,
    pub description: String,
}

/// The hash of a passage's texts. Keys are stored, so they must be the same in every build.
pub type Key = i64;
/// A vector whose length is 1.
pub type Vector = Arc<[f32]>;
pub type Vectors = FxHashMap<Key, Vector>;

impl Passage {
    pub fn new(name: &str, description: &str) -> Self {
        Self {
            name: clip(name, MAX_DESCRIPTION_CHARS),
            description: clip(&one_line(description), MAX_DESCRIPTION_CHARS),
        }
    }

    /// The texts to embed, each with its weight in the passage's vector.
    pub fn texts(&self) -> [(String, f32); 2] {
        let name = split_name(&self.name);
        [(format!("{name}: {}", self.description), 1.0), (name, NAME_WEIGHT)]
    }

    pub fn key(&self) -> Key {
        let [(whole, _), _] = self.texts();
        let hash = Sha256::digest(whole);
        Key::from_le_bytes(*hash.first_chunk().expect("a hash has 32 bytes"))
    }
}

/// The direction of the weighted sum of the parts' directions.
pub fn combine(parts: &[(Vec<f32>, f32)]) -> Vector {
    let length = |vector: &[f32]| dot(vector, vector).sqrt().max(f32::MIN_POSITIVE);
    let mut sum = vec![0.0; parts.first().map_or(0, |(vector, _)| vector.len())];
    for (vector, weight) in parts {
        let scale = weight / length(vector);
        for (total, value) in sum.iter_mut().zip(vector) {
            *total += scale * value;
        }
    }
    let total_length = length(&sum);
    sum.iter().map(|value| value / total_length).collect()
}

/// The sum is kept in separate lanes, so that the compiler can use vector instructions.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

impl<'a> View<'a> {
    fn server_passage(self) -> Passage {
        Passage::new(self.label, self.description)
    }

    fn server_key(self) -> Key {
        *self.topic.passage_key.get_or_init(|| self.server_passage().key())
    }

    fn tool_passage(self, index: usize) -> Passage {
        let tool = &self.catalog.tools[index];
        Passage::new(&tool.name, tool.about())
    }

    fn tool_keys(self) -> &'a [Key] {
        let keys = || (0..self.catalog.tools.len()).map(|index| self.tool_passage(index).key()).collect();
        self.catalog.passage_keys.get_or_init(keys)
    }
}

/// The passages of these views that have no vector yet.
pub fn missing(views: &[View], vectors: &Vectors) -> FxHashMap<Key, Passage> {
    let mut missing = FxHashMap::default();
    for view in views.iter().filter(|view| !view.catalog.tools.is_empty()) {
        if !vectors.contains_key(&view.server_key()) {
            missing.insert(view.server_key(), view.server_passage());
        }
        for (index, key) in view.tool_keys().iter().enumerate() {
            if !vectors.contains_key(key) {
                missing.insert(*key, view.tool_passage(index));
            }
        }
    }
    missing
}

/// A query's vector, and the vectors to compare it with.
pub struct Meaning {
    pub query: Vector,
    pub vectors: Arc<Vectors>,
}

impl Meaning {
    /// Near 0 for an unrelated passage, and 1 for the same text.
    pub fn similarity(&self, key: Key) -> f32 {
        self.vectors.get(&key).map_or(0.0, |vector| dot(&self.query, vector))
    }

    /// The similarity of every tool of every view, in order.
    pub fn similarities(&self, views: &[View]) -> Vec<f32> {
        let mut all = Vec::new();
        for view in views {
            let of_server = SERVER_WEIGHT * self.similarity(view.server_key());
            all.extend(view.tool_keys().iter().map(|key| self.similarity(*key) + of_server));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_depends_only_on_what_the_model_reads() {
        let key = Passage::new("readFile", "Reads a\n  file").key();
        assert_eq!(key, Passage::new("read-File", "Reads a file").key());
        assert_ne!(key, Passage::new("readFile", "Reads a folder").key());
    }

    #[test]
    fn parts_count_by_their_weights_and_not_by_their_lengths() {
        assert_eq!(*combine(&[(vec![10.0, 0.0], 4.0), (vec![0.0, 0.5], 3.0)]), [0.8, 0.6]);
    }

    #[test]
    fn a_dot_product_covers_every_element() {
        let numbers: Vec<f32> = (1..=35).map(|number| number as f32).collect();
        assert_eq!(dot(&numbers, &[1.0; 35]), 630.0);
    }
}

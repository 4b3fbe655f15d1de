//! The vectors that search models have made, by the hash of the model and the key of the passage.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};

use super::database::Database;
use crate::catalog::meaning::{Key, Vector, Vectors, dot};

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS vectors (model TEXT, passage INTEGER, vector BLOB, PRIMARY KEY (model, passage))";
const MAX_ROWS: u32 = 50_000;

#[derive(Clone)]
pub struct VectorStore(Database);

impl VectorStore {
    pub fn new(state: &Path) -> Self {
        Self(Database::new(state, "vectors-1.db", SCHEMA))
    }

    /// Returns those of the passages' vectors that are stored.
    pub async fn get(&self, model: &str, keys: Vec<Key>) -> Vectors {
        let model = model.to_owned();
        let read = move |database: &Connection| {
            let mut query = database.prepare("SELECT vector FROM vectors WHERE model = ? AND passage = ?")?;
            let mut found = Vectors::default();
            for key in &keys {
                let bytes: Option<Vec<u8>> =
                    query.query_row(params![model, key], |row| row.get(0)).optional()?;
                found.extend(bytes.as_deref().and_then(decode).map(|vector| (*key, vector)));
            }
            Ok(found)
        };
        self.0.read(read).await.unwrap_or_default()
    }

    pub fn put(&self, model: &str, key: Key, vector: Vector) {
        let model = model.to_owned();
        let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.0.write(move |database| {
            database
                .prepare_cached("REPLACE INTO vectors VALUES (?, ?, ?)")?
                .execute(params![model, key, bytes])
        });
    }

    /// Drops the oldest vectors beyond the limit.
    pub fn trim(&self) {
        let statement = "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?";
        self.0.write(move |database| database.execute(statement, [MAX_ROWS]));
    }

    pub async fn flush(&self) {
        self.0.flush().await;
    }
}

/// Every stored vector has the length 1, so one that does not is damaged.
fn decode(bytes: &[u8]) -> Option<Vector> {
    let vector: Vector = bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
    ((dot(&vector, &vector) - 1.0).abs() < 0.001).then_some(vector)
}

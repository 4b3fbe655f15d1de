//! The search model: finding its files, downloading them, and turning text into vectors with it.
//!
//! Invariants:
//! - Only `download` uses the network, and only `mcpx search --fetch-model` calls it.
//! - The model runs in `mcpx-embed`, a child that ends when the model is idle.
//! - A passage is embedded once for each model, and its vector is kept on disk.

mod child;
pub mod download;
mod embedder;
mod model;

pub use self::child::Child;
pub use self::embedder::{Embedder, Embedders};
pub use self::model::{FETCH_COMMAND, Model};

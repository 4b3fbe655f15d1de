//! What mcpx keeps in its state directory, besides trust.
//!
//! All of it can be made again, so damage here costs time and never a command.

pub mod artifacts;
mod cache;

pub use cache::{Cache, Row};

//! A client for the MCP Registry's API v0.1, and the `server.json` format that the registry uses.
//!
//! Invariants:
//! - Data from a registry is untrusted.
//! - The token is sent to only one origin, and never appears in a message.

mod client;
pub mod publication;
mod search;
pub mod server;
pub mod token;

pub use client::{Registry, is_encrypted_or_local};
pub use search::search;

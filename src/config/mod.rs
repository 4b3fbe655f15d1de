//! Config files, settings, trust and paths.
//!
//! `loading.rs` finds a caller's files, `file.rs` parses each of them, and `layers.rs` merges them.
//!
//! Invariants:
//! - A config is read with the variables and the directory that are passed in, never with those of this
//!   process. So the daemon reads a caller's config exactly as the caller would.
//! - No message quotes a config value, because the value may be a secret.

pub mod access;
pub mod adapter;
pub mod adapter_files;
pub mod api;
pub mod browser;
pub mod choices;
mod client;
pub mod clients;
pub mod credentials;
pub mod document;
pub mod edit;
pub mod endpoint;
pub mod entry;
mod env;
pub mod env_file;
mod escaped_secret;
pub mod expand;
pub mod extra_paths;
mod file;
pub mod files;
#[cfg(test)]
mod fuzz;
mod inputs;
mod layers;
mod loading;
pub mod mcp_json;
pub mod oauth;
pub mod overrides;
pub mod paths;
mod patterns;
pub mod plugin;
pub mod reference;
mod repository;
pub mod sandbox;
pub mod schema;
pub mod scripts;
pub mod secret;
mod self_reference;
pub mod settings;
pub mod shown;
mod snapshot;
mod span;
mod syntax;
pub mod toml;
pub mod trust;
pub mod wasm;

pub use env::Env;
pub use file::{File, Level, POLICY};
pub use inputs::Inputs;
pub use layers::Config;
pub use loading::ONE_OFF;
pub use patterns::Patterns;
pub use repository::{Repository, main_checkout};
pub use snapshot::Snapshot;
pub use span::Span;

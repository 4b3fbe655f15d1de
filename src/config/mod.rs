//! Config files, settings, trust and paths.
//!
//! Nothing here looks at this process's own environment or directory unless handed them, so the
//! daemon reads a caller's config exactly as the caller would. No message quotes a config value.

pub mod adapter;
pub mod adapter_files;
pub mod api;
pub mod choices;
pub mod clients;
pub mod document;
pub mod edit;
pub mod endpoint;
pub mod entry;
mod env;
pub mod env_file;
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
pub mod paths;
mod patterns;
pub mod reference;
mod repository;
pub mod schema;
pub mod scripts;
pub mod secret;
pub mod settings;
pub mod shown;
mod snapshot;
mod span;
pub mod toml;
pub mod trust;

pub use env::Env;
pub use file::{File, Level};
pub use inputs::Inputs;
pub use layers::Config;
pub use loading::{ONE_OFF, OWN_FILES, PROJECT_FILES};
pub use patterns::Patterns;
pub use repository::{Repository, main_checkout};
pub use snapshot::Snapshot;
pub use span::Span;

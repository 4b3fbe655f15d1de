//! Builds an adapter from a program's completions, man page or help, and detects when the program's version
//! changes.
//!
//! The parsers are pure, accept any text, and do a bounded amount of work. A completion file is never run.
//! Only `probe.rs` runs a program, and only with arguments that ask for its help, version or completions.

mod bash;
pub mod declaration;
pub mod drift;
mod fish;
mod fish_condition;
mod fish_script;
#[cfg(test)]
mod fuzz;
mod import;
mod kind;
mod manual;
mod model;
mod option_line;
mod outline;
mod probe;
mod search_paths;
mod shell;
#[cfg(test)]
mod tests;
mod zsh;

pub use import::{Import, Origin, Reading};
pub use kind::Kind;
pub use model::UnparsedLine;
pub use probe::Probe;
pub use search_paths::SearchPaths;

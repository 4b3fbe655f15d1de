//! Installs mcpx into coding agents, which are called harnesses. Each harness has one source file, which lists
//! the pieces to install: whole files, or parts of files.
//!
//! Invariants:
//! - Nothing is written unless every file can be read.
//! - Content that differs from what mcpx wrote belongs to the user, and is kept.
//! - A piece that several installs share is removed only with the last of them.

mod claude;
mod codex;
mod definition;
mod edits;
#[cfg(test)]
mod fuzz;
pub mod hook;
pub mod installer;
mod json;
mod opencode;
mod piece;
mod record;
mod scaffold;
mod section;
mod takeover;
mod toml;

pub use self::definition::{Extras, Harness};
pub use self::takeover::commands_to_hand_back;

pub const ALL: &[Harness] = &[claude::HARNESS, codex::HARNESS, opencode::HARNESS];

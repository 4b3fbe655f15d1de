//! Runs and checks scripts, in the caller's own process or a child of it.
//!
//! A script reaches tools only through `api`, like any other client. So a script that hangs, crashes or is
//! killed affects nobody else.
//!
//! Scripts behave the same on every runtime, because all their requests go to `requests.rs`, and all
//! TypeScript goes through the same compiler and prelude. Start reading at `Job::run` in `job.rs`.

mod built_in;
mod call_log;
pub mod client;
mod context;
mod diagnosis;
mod embedded;
mod failure;
#[cfg(test)]
mod fuzz;
mod host;
mod job;
pub mod model;
mod outside;
pub mod plugin;
mod program;
pub mod recipe;
mod requests;
mod run_state;
mod runtime_choice;
mod source;
mod syntax;
mod transcript;
mod typecheck;

pub use self::context::Context;
pub use self::diagnosis::{Diagnostic, verdict};
pub use self::host::{Flow, OnStuck, Sink};
pub use self::job::Job;
pub use self::source::{Language, Source};

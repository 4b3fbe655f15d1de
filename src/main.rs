//! mcpx finds, calls and scripts MCP servers through one daemon. `docs/architecture.md` is the map.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod api;
mod auth;
mod catalog;
mod cli;
mod config;
mod daemon;
mod digest;
mod doctor;
mod error;
#[cfg(test)]
mod fuzz;
mod gateway;
mod harness;
mod launcher;
mod lock;
mod ops;
mod pool;
mod process;
mod resolve;
mod script;
mod service;
mod source;
mod store;
mod usage;
mod web;

fn main() -> std::process::ExitCode {
    cli::main().into()
}

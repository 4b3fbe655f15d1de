//! mcpx finds, calls and scripts MCP servers through one daemon. `docs/architecture.md` is the map.

#![cfg_attr(all(clippy, not(test)), warn(unused_crate_dependencies))]

// Only the programs in `bin/` use these. Naming them in a real build would link them into the other programs.
#[cfg(all(clippy, feature = "iroh"))]
use iroh as _;
#[cfg(clippy)]
use {rten as _, tokenizers as _};
#[cfg(all(clippy, feature = "wasm"))]
use {wasmparser as _, wasmtime as _, wasmtime_wasi as _, wasmtime_wasi_http as _, wit_parser as _};

mod adapter_import;
mod api;
mod auth;
mod blocking;
mod brief;
mod catalog;
pub mod cli;
mod config;
mod daemon;
mod digest;
mod display;
mod doctor;
mod embedding;
mod error;
#[cfg(test)]
mod fuzz;
mod gateway;
mod harness;
mod json_size;
mod launcher;
mod lock;
mod lockfile;
mod media_type;
mod ops;
mod panics;
mod policy;
mod pool;
mod process;
mod resolve;
mod sandbox;
mod script;
mod service;
mod source;
mod store;
mod telemetry;
mod turns;
mod web;

//! Runs a WebAssembly file for the daemon, as an MCP server on stdio. `source/wasm.rs` starts it.
//!
//! A WASI command speaks MCP itself. For any other component, `server.rs` offers its functions as tools.

mod cache;
mod comments;
mod functions;
mod guest;
mod server;
mod stderr;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use wasmtime::component::Component;
use wasmtime::error::Context;
use wasmtime::{Config, Engine, Linker, Module, Result, Store, bail, format_err};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::bindings::Command;

use self::guest::{Grants, Guest, MemoryLimit};

/// mcpx runs this program by itself, for a server that has "wasm" in its entry
#[derive(Parser)]
struct Options {
    /// The folder for this file's compiled code
    #[arg(long)]
    cache: PathBuf,
    /// The WIT source whose comments describe the functions
    #[arg(long)]
    wit: Option<PathBuf>,
    #[command(flatten)]
    grants: Grants,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    if let Some(I32Exit(code)) = error.downcast_ref() {
        return ExitCode::from(*code as u8);
    }
    eprintln!("{}", guest::describe(&error));
    ExitCode::FAILURE
}

async fn run(Options { cache, wit, grants }: Options) -> Result<()> {
    let file = &grants.words[0];
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {file}"))?;
    let engine = Engine::new(Config::new().epoch_interruption(true))?;
    if wasmparser::Parser::is_core_wasm(&bytes) {
        let module = cache::module(&engine, &bytes, &cache)?;
        drop(bytes);
        return run_module(&module, &grants).await;
    }
    if !wasmparser::Parser::is_component(&bytes) {
        bail!("{file} is not a WebAssembly file");
    }
    let component = cache::component(&engine, &bytes, &cache)?;
    let is_command =
        component.component_type().exports(&engine).any(|(name, _)| name.starts_with("wasi:cli/run@"));
    if is_command {
        drop(bytes);
        return run_command(&component, &grants).await;
    }
    let comments = comments::Comments::read(&bytes, wit.as_deref())?;
    drop(bytes);
    server::serve(&component, &comments, &grants).await
}

/// Runs a command for WASI 0.1.
async fn run_module(module: &Module, grants: &Grants) -> Result<()> {
    let mut linker = Linker::<(WasiP1Ctx, MemoryLimit)>::new(module.engine());
    p1::add_to_linker_async(&mut linker, |(wasi, _)| wasi)?;
    let mut store = Store::new(module.engine(), (grants.wasi()?.inherit_stdio().build_p1(), grants.limits()));
    store.limiter(|(_, limits)| limits);
    store.set_epoch_deadline(1);
    let instance = linker.instantiate_async(&mut store, module).await?;
    let start = instance.get_typed_func::<(), ()>(&mut store, "_start");
    start.context("it is neither a component nor a WASI command")?.call_async(&mut store, ()).await
}

/// Runs a command for WASI 0.2.
async fn run_command(component: &Component, grants: &Grants) -> Result<()> {
    let mut store = Guest::store(component.engine(), grants.wasi()?.inherit_stdio().build(), grants);
    let command =
        Command::instantiate_async(&mut store, component, &Guest::linker(component.engine(), grants)?)
            .await?;
    command.wasi_cli_run().call_run(&mut store).await?.map_err(|()| format_err!("the command failed"))
}

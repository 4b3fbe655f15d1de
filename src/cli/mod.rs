//! The command line: it turns arguments into requests, and replies into text or JSON.
//!
//! `commands/` has one file for each command. The other files are the code that commands share.
//! `light.rs` and `full.rs` are the entry points of the two programs, `mcpx` and `mcpxd`.
//!
//! Results go to stdout, and everything else to stderr. With `--json`, stdout holds one document,
//! even when the command fails.

mod arguments;
mod browser;
mod call_filter;
mod capture;
mod commands;
mod completion;
mod content;
mod duplicates;
mod execution;
mod form;
pub mod full;
mod handover;
mod help;
mod input;
mod invocation;
mod jq;
mod launch;
pub mod light;
mod mistakes;
mod one_off;
mod output;
mod printer;
mod program;
mod remote_script;
mod removal;
mod script_output;
mod target;

use std::path::PathBuf;

use clap::Parser;

use self::commands::Command;
use self::invocation::Invocation;
use crate::config::choices::{LogFormat, Scope};

/// Find, call and script MCP servers through one pooling daemon
#[derive(Parser)]
#[command(name = "mcpx", version, arg_required_else_help = true, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// Print one JSON document, for errors too
    #[arg(long, global = true)]
    json: bool,
    /// Use this config file alone [env: MCPX_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The session to call in [env: MCPX_SESSION]
    #[arg(long, global = true, value_name = "ID")]
    session: Option<String>,
    /// Use this scope, such as session, in place of a server's own
    #[arg(long, global = true)]
    scope: Option<Scope>,
    /// Add the servers of these profiles [env: MCPX_PROFILE]
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    profile: Vec<String>,
    /// Allow only the tools that are known to be read-only [env: MCPX_READ_ONLY]
    #[arg(long, global = true)]
    read_only: bool,
    /// Start servers for this command only, with no daemon
    #[arg(long, global = true)]
    no_daemon: bool,
    /// Search these first for config and scripts [env: MCPX_OVERRIDE_PATHS]
    #[arg(long, global = true, value_name = "PATHS", value_delimiter = ':')]
    override_paths: Vec<PathBuf>,
    /// Search these last [env: MCPX_FALLBACK_PATHS]
    #[arg(long, global = true, value_name = "PATHS", value_delimiter = ':')]
    fallback_paths: Vec<PathBuf>,
    /// Log as text, compact, bare, logfmt, json or json-pretty
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// The command's name, and its own flags that change the caller.
    #[arg(skip)]
    command_name: String,
    #[arg(skip)]
    capture: capture::CaptureFlags,
}

/// The process's exit code.
type Exit = u8;

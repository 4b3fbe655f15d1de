//! The command line: arguments in, text or JSON out. One file for each command.
//!
//! Results go to stdout and all else to stderr. With `--json`, stdout is one document, on failure too.

mod adapter;
mod api;
mod arguments;
mod artifact;
mod auth;
mod batch;
mod browser;
mod call;
mod catalog;
mod completions;
mod config;
mod content;
mod daemon;
mod daemons;
mod diagnose;
mod doctor;
mod elicit;
mod emit;
mod env;
mod events;
mod exec;
mod execution;
mod form;
pub mod full;
mod handover;
mod harness;
mod help;
mod import;
mod init;
mod input;
mod install;
mod invocation;
mod launch;
pub mod light;
mod list;
mod log;
mod ls;
mod man;
mod one_off;
mod output;
mod program;
mod prompt;
mod prompts;
mod publish;
mod recipes;
mod reference;
mod refresh;
mod relay;
mod remote_script;
mod removal;
mod resources;
mod restart;
mod run;
mod scripts;
mod search;
mod serve;
mod servers;
mod service;
mod session;
mod settings;
mod setup_prompt;
mod stats;
mod status;
mod stop;
mod target;
mod task;
mod trust;
mod types;
mod uninstall;
mod upgrade;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use self::invocation::Invocation;
use crate::config::choices::{LogFormat, Scope};
use crate::error::Result;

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
}

/// The process's exit code.
type Exit = u8;

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            const NAMES: &[&str] = &[$(stringify!($module),)* "help", "setup-prompt", "install-prompt"];

            fn run(self, invocation: &Invocation) -> Result<Exit> {
                match self {
                    $(Self::$variant(args) => args.run(invocation),)*
                }
            }
        }
    };
}

commands! {
    Ls => ls,
    Search => search,
    Types => types,
    Catalog => catalog,
    Call => call,
    Batch => batch,
    Exec => exec,
    Run => run,
    Resources => resources,
    Prompts => prompts,
    Serve => serve,
    Elicit => elicit,
    Task => task,
    Scripts => scripts,
    Diagnose => diagnose,
    Recipes => recipes,
    Prompt => prompt,
    Artifact => artifact,
    Init => init,
    Servers => servers,
    Adapter => adapter,
    Api => api,
    Trust => trust,
    Auth => auth,
    Config => config,
    Settings => settings,
    List => list,
    Env => env,
    Install => install,
    Upgrade => upgrade,
    Uninstall => uninstall,
    Publish => publish,
    Status => status,
    Session => session,
    Refresh => refresh,
    Restart => restart,
    Stop => stop,
    Log => log,
    Events => events,
    Stats => stats,
    Daemon => daemon,
    Daemons => daemons,
    Harness => harness,
    Service => service,
    Doctor => doctor,
    SetupPrompt => setup_prompt,
    Completions => completions,
    Man => man,
    Relay => relay,
}

//! The command line: arguments in, text or JSON out. One file for each command.
//!
//! Results go to stdout and all else to stderr. With `--json`, stdout is one document, on failure too.

mod adapter;
mod api;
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
mod harness;
mod help;
mod import;
mod init;
mod input;
mod install;
mod invocation;
mod launch;
mod list;
mod log;
mod ls;
mod man;
mod one_off;
mod output;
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

use clap::{Args, FromArgMatches, Parser, Subcommand};

use self::invocation::Invocation;
use crate::config::choices::{LogFormat, Scope};
use crate::error::{Error, Result};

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

            /// The command line with only this one command in it, which is quick to build.
            fn alone(word: &std::ffi::OsStr) -> Option<clap::Command> {
                let command = match word.to_str()? {
                    $(stringify!($module) => $module::Args::augment_args(clap::Command::new(stringify!($module))),)*
                    _ => return None,
                };
                Some(Options::augment_args(clap::Command::new("mcpx")).subcommand(command))
            }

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

pub fn main() -> Exit {
    let mut words: Vec<_> = std::env::args_os().collect();
    // `mcpx ID` is short for `mcpx run --module ID`.
    let is_module = |word: &str| !word.starts_with('-') && !Command::NAMES.contains(&word);
    if words
        .iter()
        .skip(1)
        .find(|word| *word != "--json")
        .and_then(|word| word.to_str())
        .is_some_and(is_module)
    {
        words.splice(1..1, ["run".into(), "--module".into()]);
    }
    let parse = |command: clap::Command| {
        let mut command = std::mem::ManuallyDrop::new(command);
        Cli::from_arg_matches_mut(&mut command.try_get_matches_from_mut(&words)?)
    };
    // Help and errors come from the whole.
    let quickly =
        words.iter().skip(1).find_map(|word| Command::alone(word)).and_then(|command| parse(command).ok());
    let parsed = quickly.map_or_else(|| parse(help::command()), Ok);
    let Cli { options, command } = match parsed {
        Ok(cli) => cli,
        Err(error) => return misused(&error),
    };
    let json = options.json;
    let outcome = Invocation::new(options).and_then(|invocation| {
        let outcome = command.run(&invocation);
        invocation.finish();
        outcome
    });
    outcome.unwrap_or_else(|error| output::report(&error, json))
}

/// Also how `--help` and `--version` end.
fn misused(error: &clap::Error) -> Exit {
    let wants_json = std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
    if wants_json && error.use_stderr() {
        let text = error.render().to_string();
        let cause = text.split("\n\nUsage:").next().unwrap_or_default().trim_start_matches("error: ");
        return output::report(
            &Error::usage(crate::display::one_line(cause)).hint("see `mcpx --help`"),
            true,
        );
    }
    let _ = error.print();
    if error.use_stderr() { 2 } else { 0 }
}

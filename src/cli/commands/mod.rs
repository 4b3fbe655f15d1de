//! The commands. Each has a file or a folder here, with its clap `Args` and a `run` method.
//!
//! The doc comments on `Args` and its fields are the command's help text.

pub mod adapter;
pub mod api;
pub mod approve;
pub mod artifact;
pub mod auth;
pub mod batch;
pub mod call;
pub mod catalog;
pub mod completions;
pub mod config;
pub mod daemon;
pub mod daemons;
pub mod diagnose;
pub mod doctor;
pub mod elicit;
pub mod env;
pub mod events;
pub mod exec;
pub mod harness;
pub mod init;
pub mod install;
pub mod list;
pub mod lock;
pub mod log;
pub mod ls;
pub mod man;
pub mod prompt;
pub mod prompts;
pub mod publish;
pub mod recipes;
pub mod refresh;
pub mod relay;
pub mod resources;
pub mod restart;
pub mod run;
pub mod scripts;
pub mod search;
pub mod serve;
pub mod servers;
pub mod service;
pub mod session;
pub mod settings;
pub mod setup_prompt;
pub mod stats;
pub mod status;
pub mod stop;
pub mod task;
pub mod top;
pub mod trust;
pub mod types;
pub mod uninstall;
pub mod upgrade;

use clap::Subcommand;

use super::{Exit, Invocation};
use crate::error::Result;

macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(Subcommand)]
        pub enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            /// The words that `mcpx WORD` never takes for a module's id.
            pub const NAMES: &[&str] = &[$(stringify!($module),)* "help", "setup-prompt", "install-prompt"];

            pub fn run(self, invocation: &Invocation) -> Result<Exit> {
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
    Approve => approve,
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
    Lock => lock,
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
    Top => top,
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

//! The entry point of `mcpx`, which runs the most frequent commands and hands the others to `mcpxd`.
//!
//! Linking a large library slows every start, even if its code never runs, because the loader must adjust
//! every pointer in its constant data.
//!
//! The linker keeps only the code that `main` can reach. So nothing that this file calls may
//! use TLS, SQLite, D-Bus, rmcp, jq, the JSON Schema validator or a regex.
//! `tests/e2e/programs.rs` checks that.

use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use clap::parser::ValueSource;
use clap::{Args, FromArgMatches};

use super::capture::CaptureFlags;
use super::commands::{batch, call, catalog, exec, ls, run, search, types};
use super::handover::hand_over;
use super::program::{Executable, JqFilter, QuestionHandler, connect_or_start};
use super::{Exit, Invocation, Options, arguments, output};
use crate::api::tape::REPLAY;
use crate::api::{Transport, socket, transport};
use crate::error::Result;
use crate::lock::lock;

pub fn main() -> Exit {
    let words = arguments::expanded();
    // A replay needs the daemon's code in this process.
    let is_replaying = std::env::var_os(REPLAY).is_some_and(|tape| !tape.is_empty());
    let Some((options, command)) = parse(&words).filter(|_| !is_replaying) else {
        return output::report(&hand_over(), arguments::has_json_flag());
    };
    let json = options.json;
    let program = LightProgram::default();
    let outcome =
        Invocation::run(options, Box::new(program.clone()), |invocation| command.run(invocation, &program));
    outcome.unwrap_or_else(|error| output::report(&error, json))
}

enum LightCommand {
    Ls(ls::Args),
    Search(search::Args),
    Types(types::Args),
    Catalog(catalog::Args),
    Call(call::Args),
    Batch(batch::Args),
    Exec(exec::Args),
    Run(run::Args),
}

/// Returns `None` for other commands, for help, for `--jq`, traces and tapes, and for wrong arguments. `mcpxd` handles those.
fn parse(words: &[OsString]) -> Option<(Options, LightCommand)> {
    // Global options may come before the command's name.
    for word in words.iter().skip(1) {
        return match word.to_str() {
            Some("ls") => parse_as("ls", words, LightCommand::Ls),
            Some("search") => parse_as("search", words, LightCommand::Search),
            Some("types") => parse_as("types", words, LightCommand::Types),
            Some("catalog") => parse_as("catalog", words, LightCommand::Catalog),
            Some("call") => parse_as("call", words, LightCommand::Call),
            Some("batch") => parse_as("batch", words, LightCommand::Batch),
            Some("exec") => parse_as("exec", words, LightCommand::Exec),
            Some("run") => parse_as("run", words, LightCommand::Run),
            _ => continue,
        };
    }
    None
}

/// Builds a parser for this one command only, because a parser for all commands is slow to build.
fn parse_as<A: Args>(
    name: &'static str,
    words: &[OsString],
    variant: fn(A) -> LightCommand,
) -> Option<(Options, LightCommand)> {
    let subcommand = A::augment_args(clap::Command::new(name));
    let parser = Options::augment_args(clap::Command::new("mcpx")).subcommand(subcommand);
    // The process exits soon, so freeing the parser would only waste time.
    let mut parser = ManuallyDrop::new(parser);
    let mut matches = parser.try_get_matches_from_mut(words).ok()?;
    let (_, mut command_matches) = matches.remove_subcommand()?;
    let is_given = |id: &str| {
        command_matches.try_contains_id(id).unwrap_or(false)
            && command_matches.value_source(id) == Some(ValueSource::CommandLine)
    };
    if is_given("jq") || CaptureFlags::IDS.into_iter().any(is_given) {
        return None;
    }
    let options = Options { command_name: name.into(), ..Options::from_arg_matches_mut(&mut matches).ok()? };
    let args = A::from_arg_matches_mut(&mut command_matches).ok()?;
    // `mcpxd` warns of a global option that means nothing to the command.
    let is_script = matches!(name, "exec" | "run");
    (is_script || options.log_format.is_none()).then(|| (options, variant(args)))
}

impl LightCommand {
    /// Every decision to hand over is made first, before the command reads stdin or prints anything.
    fn run(self, invocation: &Invocation, program: &LightProgram) -> Result<Exit> {
        match &self {
            Self::Search(args) if args.registry || args.fetch_model => return Err(hand_over()),
            // A module needs no daemon.
            Self::Run(args) => args.launch_if_module(invocation)?,
            _ => {}
        }
        // A person at a terminal may have to fill in a form, and only `mcpxd` can check its fields.
        let only_lists = matches!(self, Self::Ls(_) | Self::Search(_) | Self::Types(_) | Self::Catalog(_));
        let may_show_a_form = !only_lists && invocation.can_ask();
        if may_show_a_form || !program.try_connect(invocation) {
            return Err(hand_over());
        }
        match self {
            Self::Ls(args) => args.run(invocation),
            Self::Search(args) => args.search_tools(invocation),
            Self::Types(args) => args.run(invocation),
            Self::Catalog(args) => args.run(invocation),
            Self::Call(args) => args.run(invocation),
            Self::Batch(args) => args.run(invocation),
            Self::Exec(args) => args.run(invocation),
            Self::Run(args) => args.run_script(invocation),
        }
    }
}

/// Reaches the daemon only through its local socket.
#[derive(Clone, Default)]
struct LightProgram {
    /// The connection that `try_connect` made, until the first request takes it.
    first_connection: Arc<Mutex<Option<UnixStream>>>,
}

impl LightProgram {
    /// Returns whether the command is for the local daemon, and its socket accepts a connection now.
    fn try_connect(&self, invocation: &Invocation) -> bool {
        if invocation.no_daemon || invocation.is_remote() {
            return false;
        }
        let Ok(Some(stream)) = socket::connect(&invocation.places.socket) else { return false };
        *lock(&self.first_connection) = Some(stream);
        true
    }
}

impl Executable for LightProgram {
    fn transport(&self, invocation: &Invocation) -> Transport {
        let path = invocation.places.socket.as_path();
        let first_connection = self.first_connection.clone();
        let places = invocation.places.clone();
        let config = invocation.caller.explicit_config();
        let connect_or_start = move || {
            let unused = lock(&first_connection).take();
            let stream = match unused {
                Some(stream) => stream,
                // The daemon may stop while a script runs, and then a new one must start.
                None => connect_or_start(&places, config.as_deref())?,
            };
            socket::connection(stream, &places.socket)
        };
        let socket = path.to_owned();
        Transport::Socket {
            path: path.into(),
            connect_or_start: Arc::new(connect_or_start),
            connect_if_running: Arc::new(move || transport::connect_if_running(&socket)),
        }
    }

    /// `mcpx` hands over when a person could answer, so here every question waits in the daemon.
    fn question_handler(&self) -> QuestionHandler {
        |_| None
    }

    fn compile_jq(&self, _: &str) -> Result<JqFilter> {
        unreachable!("`parse` leaves a command with --jq to mcpxd")
    }
}

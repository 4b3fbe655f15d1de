//! The entry point of `mcpxd`, which accepts every command.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use clap::FromArgMatches;
use tokio::runtime::Runtime;

use super::commands::{Command, types};
use super::program::{Executable, JqFilter, QuestionHandler, connect_or_start};
use super::{
    Cli, Exit, Invocation, arguments, capture, completion, form, handover, help, jq, mistakes, output,
};
use crate::api::socket::{self, Unreachable};
use crate::api::tape::REPLAY_STATE;
use crate::api::{Caller, Transport, transport, tunnel};
use crate::daemon::Daemon;
use crate::display::one_line;
use crate::error::{Error, Result};

pub fn main() -> Exit {
    if let Err(error) = handover::check_version() {
        return output::report(&error, arguments::has_json_flag());
    }
    completion::answer_if_asked(|| Box::new(FullProgram::default()));
    let Cli { options, command } = match parse() {
        Ok(cli) => cli,
        Err(error) => return report_parse_error(&error),
    };
    let json = options.json;
    let program = Box::new(FullProgram::default());
    let outcome = Invocation::run(options, program, |invocation| command.run(invocation));
    outcome.unwrap_or_else(|error| output::report(&error, json))
}

fn parse() -> Result<Cli, clap::Error> {
    let words = arguments::expanded();
    let matches = match help::command().try_get_matches_from(&words) {
        Ok(matches) => matches,
        Err(error) => {
            let Some((mut matches, tool)) = mistakes::tool_asked_about(&words, &error) else {
                return Err(error);
            };
            let Cli { options, command } = Cli::from_arg_matches_mut(&mut matches)?;
            let Command::Call(call) = command else { return Err(error) };
            return Ok(Cli { options, command: Command::Types(types::Args::for_tool(tool, call.one_off)) });
        }
    };
    let mut cli = Cli::from_arg_matches(&matches)?;
    if let Some((command, own_matches)) = matches.subcommand() {
        mistakes::warn_of_unused_options(&matches, command, own_matches.subcommand_name());
        cli.options.command_name = command.to_owned();
    }
    cli.options.capture = match &cli.command {
        Command::Call(args) => args.capture.clone(),
        Command::Exec(args) => args.capture.clone(),
        Command::Run(args) => args.capture.clone(),
        Command::Serve(args) => args.capture.clone(),
        _ => Default::default(),
    };
    Ok(cli)
}

/// clap reports `--help` and `--version` as errors too. They go to stdout, with exit code 0.
fn report_parse_error(error: &clap::Error) -> Exit {
    if let Some(error) = mistakes::flag_for_parameter(&arguments::expanded(), error) {
        return output::report(&error, arguments::has_json_flag());
    }
    if arguments::has_json_flag() && error.use_stderr() {
        let text = error.render().to_string();
        let cause = text.split("\n\nUsage:").next().unwrap_or_default().trim_start_matches("error: ");
        return output::report(&Error::usage(one_line(cause)).hint("see `mcpx --help`"), true);
    }
    let _ = error.print();
    if error.use_stderr() { 2 } else { 0 }
}

/// Reaches a local or a remote daemon, or runs the daemon's code in this process.
#[derive(Default)]
struct FullProgram {
    /// Set on first use, with `--no-daemon` or when a sandbox forbids the socket.
    in_process: Arc<OnceLock<Daemon>>,
}

impl Executable for FullProgram {
    fn transport(&self, invocation: &Invocation) -> Transport {
        if let Some(url) = invocation.remote_url() {
            let env = &invocation.caller.env;
            return tunnel::transport(url, env.non_empty("MCPX_DAEMON_TOKEN"), env, &invocation.places);
        }
        let places = invocation.places.clone();
        let no_daemon = invocation.no_daemon;
        let config = invocation.caller.explicit_config();
        let in_process = self.in_process.clone();
        let replay_state = invocation.caller.env.non_empty(REPLAY_STATE).map(PathBuf::from);
        let replay_state = replay_state.filter(|_| capture::is_replaying(&invocation.caller));
        let connect_or_start = move || {
            if let Some(daemon) = in_process.get() {
                return Ok(daemon.connect_in_process());
            }
            // A replay leaves nothing in the real caches, statistics or record of calls.
            if let Some(state) = &replay_state {
                let caller = Caller { config: config.clone(), ..Caller::this_process()? };
                return Ok(in_process.get_or_init(|| Daemon::new(caller, state, None)).connect_in_process());
            }
            let advice = if no_daemon {
                "leave out --no-daemon to keep it".to_owned()
            } else {
                match connect_or_start(&places, config.as_deref()) {
                    Ok(stream) => return socket::connection(stream, &places.socket),
                    Err(Unreachable::Failed(error)) => return Err(error),
                    Err(Unreachable::Forbidden(error)) => {
                        format!("{}; {}", error.message, Caller::this_process()?.sandbox_advice())
                    }
                }
            };
            let caller = Caller { config: config.clone(), ..Caller::this_process()? };
            let daemon = Daemon::new(caller, &places.state, None);
            output::warn(&format!("servers will keep no state after this command: {advice}"));
            Ok(in_process.get_or_init(|| daemon).connect_in_process())
        };
        let in_process = self.in_process.clone();
        let socket = invocation.places.socket.clone();
        let connect_if_running = move || match in_process.get() {
            Some(daemon) => Ok(daemon.connect_in_process()),
            None => transport::connect_if_running(&socket),
        };
        Transport::Socket {
            path: invocation.places.socket.as_path().into(),
            connect_or_start: Arc::new(connect_or_start),
            connect_if_running: Arc::new(connect_if_running),
        }
    }

    fn question_handler(&self) -> QuestionHandler {
        form::ask
    }

    fn compile_jq(&self, code: &str) -> Result<JqFilter> {
        jq::compile(code)
    }

    fn is_in_process(&self) -> bool {
        self.in_process.get().is_some()
    }

    fn shut_down(&self, runtime: &Runtime) {
        if let Some(daemon) = self.in_process.get() {
            runtime.block_on(daemon.shut_down());
        }
    }
}

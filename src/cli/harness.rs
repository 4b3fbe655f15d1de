use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Exit, Invocation, output};
use crate::api::operations::StopSession;
use crate::api::{Caller, Client};
use crate::display::printable;
use crate::error::{Error, Kind, Result};
use crate::harness::installer::{self, Installer, Placed, Report, State};
use crate::harness::{ALL, Extras, Harness, hook};

/// Set up a coding agent to use mcpx
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Add or update the skill, the guidance, and what ends a session's instances
    Install {
        #[command(flatten)]
        which: Which,
        /// Also add the gateway as an MCP server; recommended where there is a sandbox
        #[arg(long)]
        mcp: bool,
        /// Let the mcpx command out of the sandbox; through it, the agent can run any program outside
        #[arg(long)]
        unsandboxed: bool,
        /// Also replace what you have edited
        #[arg(long)]
        force: bool,
    },
    /// Remove what install wrote
    Uninstall {
        #[command(flatten)]
        which: Which,
        /// Remove only the gateway
        #[arg(long)]
        mcp: bool,
        /// Remove only the way out of the sandbox
        #[arg(long)]
        unsandboxed: bool,
        /// Also remove what you have edited
        #[arg(long)]
        force: bool,
    },
    /// Show what is in place
    Status {
        /// Only this coding agent
        #[arg(value_parser = by_name())]
        harness: Option<&'static Harness>,
        /// In this project's files, not your own
        #[arg(long)]
        project: bool,
    },
    /// What a harness runs when a session ends, with the event on stdin
    #[command(hide = true)]
    Hook { harness: String },
}

#[derive(clap::Args)]
struct Which {
    /// The coding agent
    #[arg(value_parser = by_name())]
    harness: &'static Harness,
    /// In this project's files, not your own
    #[arg(long)]
    project: bool,
}

fn by_name() -> impl TypedValueParser<Value = &'static Harness> {
    PossibleValuesParser::new(ALL.iter().map(|harness| harness.name))
        .try_map(|name| ALL.iter().find(|harness| harness.name == name).ok_or("no such harness"))
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = &invocation.inputs();
        let cwd = &invocation.caller.cwd;
        let top = installer::project_around(inputs, cwd);
        let at = |Which { harness, project }| -> Result<Installer> {
            let homeless = || Error::usage("your home directory is no project").hint("leave out --project");
            let project = project.then(|| top.as_deref().ok_or_else(homeless)).transpose()?;
            Ok(Installer { harness, inputs, cwd, state: &invocation.places.state, project })
        };
        let report = match self.verb {
            Verb::Install { which, mcp, unsandboxed, force } => {
                at(which)?.install(Extras { mcp, unsandboxed }, force)?
            }
            Verb::Uninstall { which, mcp, unsandboxed, force } => {
                at(which)?.uninstall(Extras { mcp, unsandboxed }, force)?
            }
            Verb::Hook { harness } => {
                // Whatever is wrong, the harness is on its way out and can do nothing about it.
                end_session(invocation, &harness).unwrap_or_else(|error| output::warn(&error.message));
                return invocation.show(&serde_json::json!({}), |_| String::new());
            }
            Verb::Status { harness, project } => {
                let chosen = harness.map_or(ALL, std::slice::from_ref).iter();
                let reports: Vec<_> =
                    chosen.map(|harness| at(Which { harness, project })?.status()).collect::<Result<_>>()?;
                return invocation.show(&reports, |reports| {
                    reports
                        .iter()
                        .map(|report| {
                            if report.installed || report.extras.unsandboxed {
                                text(report)
                            } else {
                                heading(report)
                            }
                        })
                        .collect()
                });
            }
        };
        invocation.show(&report, text)
    }
}

/// The daemon carries on with a slow server after this, which is within every harness's limit for a hook.
const HOOK_TIMEOUT: Duration = Duration::from_secs(1);

fn end_session(invocation: &Invocation, harness: &str) -> Result<()> {
    let sessions = hook::ended(harness, std::io::stdin().lock(), &invocation.caller)?;
    let way = invocation.transport().if_running();
    let stop = async |session| {
        let client =
            Client::new(&Caller { session: Some(session), ..invocation.caller_for_daemon()? }, way.clone())?;
        client.ask(&StopSession { session: None, subagents: true }).await
    };
    let all = futures_util::future::join_all(sessions.into_iter().map(stop));
    let outcomes = invocation.runtime()?.block_on(async { tokio::time::timeout(HOOK_TIMEOUT, all).await });
    let mut errors = outcomes.into_iter().flatten().filter_map(Result::err);
    errors.find(|error| !matches!(error.kind, Kind::NotFound | Kind::Stopping)).map_or(Ok(()), Err)
}

fn heading(Report { harness, project, installed, .. }: &Report) -> String {
    let place = project.as_ref().map(|project| format!(" in {}", project.display())).unwrap_or_default();
    printable(&format!("{harness}: {}installed{place}\n", if *installed { "" } else { "not " }))
}

fn text(report: &Report) -> String {
    let row = |Placed { role, path, state }: &Placed| {
        let note = match state {
            State::Edited => " (left alone; --force overrides)",
            State::Inherited => " (your own files have it; --force adds it here too)",
            State::Doubled => " (your own files have it too)",
            State::Shared => " (kept for another install)",
            State::Foreign => " (not written from here; --force removes it)",
            _ => "",
        };
        [
            format!("  {role:?}").to_lowercase(),
            format!("{state:?}").to_lowercase(),
            format!("{}{note}", path.display()),
        ]
    };
    // A plugin has many files, and those that fare alike take one row.
    let rows = report.pieces.chunk_by(|one, other| (one.role, one.state) == (other.role, other.state)).map(
        |alike| {
            let [role, state, path] = row(&alike[0]);
            [
                role,
                state,
                if alike.len() > 1 { format!("{path}, and {} more", alike.len() - 1) } else { path },
            ]
        },
    );
    heading(report) + &printable(&output::table(rows)) + &report.advice.join("\n")
}

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::api::operations::StopSession;
use crate::api::{Caller, Client};
use crate::cli::{Exit, Invocation, duplicates, output};
use crate::display::{self, printable};
use crate::error::{Error, Kind, Result};
use crate::harness::installer::{self, Installer, Placed, Report, State, Switched};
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
        selection: Selection,
        /// Also add the gateway as an MCP server; recommended where there is a sandbox
        #[arg(long)]
        mcp: bool,
        /// Let the mcpx command out of the sandbox; through it, the agent can run any program outside
        #[arg(long)]
        unsandboxed: bool,
        /// Switch off its own entries for the servers that mcpx has, so that their tools leave its context
        #[arg(long)]
        take_over: bool,
        /// Also replace what you have edited
        #[arg(long)]
        force: bool,
    },
    /// Remove what install wrote
    Uninstall {
        #[command(flatten)]
        selection: Selection,
        /// Remove only the gateway
        #[arg(long)]
        mcp: bool,
        /// Remove only the way out of the sandbox
        #[arg(long)]
        unsandboxed: bool,
        /// Only switch its own entries back on
        #[arg(long)]
        take_over: bool,
        /// Also remove what you have edited
        #[arg(long)]
        force: bool,
    },
    /// Show what is in place
    Status {
        /// Only this coding agent
        #[arg(value_parser = harness_parser())]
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
struct Selection {
    /// The coding agent
    #[arg(value_parser = harness_parser())]
    harness: &'static Harness,
    /// In this project's files, not your own
    #[arg(long)]
    project: bool,
}

fn harness_parser() -> impl TypedValueParser<Value = &'static Harness> {
    PossibleValuesParser::new(ALL.iter().map(|harness| harness.name))
        .try_map(|name| ALL.iter().find(|harness| harness.name == name).ok_or("no such harness"))
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = &invocation.inputs();
        let cwd = &invocation.caller.cwd;
        let project_root = installer::project_around(inputs, cwd);
        let installer_for = |Selection { harness, project }| -> Result<Installer> {
            let not_in_project =
                || Error::usage("your home directory is no project").hint("leave out --project");
            let project =
                if project { Some(project_root.as_deref().ok_or_else(not_in_project)?) } else { None };
            Ok(Installer { harness, inputs, cwd, state: &invocation.places.state, project })
        };
        let report = match self.verb {
            Verb::Install { selection, mcp, unsandboxed, take_over, force } => {
                let installer = installer_for(selection)?;
                let config = take_over.then(|| invocation.config()).transpose()?;
                let mut report = installer.install(Extras { mcp, unsandboxed }, force)?;
                if let Some(config) = config {
                    report.switched = installer.take_over(&config)?;
                    if report.switched.is_empty() {
                        output::warn(
                            "it loads no server here that mcpx has; `mcpx servers import` copies its servers",
                        );
                    }
                }
                let exit = invocation.show(&report, text);
                duplicates::warn(invocation, std::slice::from_ref(installer.harness), true);
                return exit;
            }
            Verb::Uninstall { selection, mcp, unsandboxed, take_over, force } => {
                let installer = installer_for(selection)?;
                let only = Extras { mcp, unsandboxed };
                let names_no_extra = only == Extras::default();
                let switched = if take_over || names_no_extra { installer.hand_back()? } else { Vec::new() };
                let report = if take_over && names_no_extra {
                    installer.status()?
                } else {
                    installer.uninstall(only, force)?
                };
                Report { switched, ..report }
            }
            Verb::Hook { harness } => {
                // An error is only a warning, because the harness is exiting and cannot act on it.
                end_session(invocation, &harness).unwrap_or_else(|error| output::warn(&error.message));
                return invocation.show(&serde_json::json!({}), |_| String::new());
            }
            Verb::Status { harness, project } => {
                let chosen = harness.map_or(ALL, std::slice::from_ref).iter();
                let reports: Vec<_> = chosen
                    .map(|harness| installer_for(Selection { harness, project })?.status())
                    .collect::<Result<_>>()?;
                return invocation.show(&reports, |reports| reports.iter().map(status_text).collect());
            }
        };
        invocation.show(&report, text)
    }
}

/// This is within every harness's time limit for a hook. The daemon goes on stopping a slow server afterwards.
const HOOK_TIMEOUT: Duration = Duration::from_secs(1);

fn end_session(invocation: &Invocation, harness: &str) -> Result<()> {
    let sessions = hook::ended(harness, std::io::stdin().lock(), &invocation.caller)?;
    let transport = invocation.transport().if_running();
    let stop = async |session| {
        let client = Client::new(
            &Caller { session: Some(session), ..invocation.caller_for_daemon()? },
            transport.clone(),
        )?;
        client.send(&StopSession { session: None, subagents: true }).await
    };
    let all = futures_util::future::join_all(sessions.into_iter().map(stop));
    let finished = invocation.runtime()?.block_on(async { tokio::time::timeout(HOOK_TIMEOUT, all).await });
    for outcome in finished.unwrap_or_default() {
        // These two errors mean that there is nothing left to stop.
        if let Err(error) = outcome
            && !matches!(error.kind, Kind::NotFound | Kind::Stopping)
        {
            return Err(error);
        }
    }
    Ok(())
}

fn status_text(report: &Report) -> String {
    if report.installed || report.extras.unsandboxed { text(report) } else { heading(report) }
}

fn heading(Report { harness, project, installed, .. }: &Report) -> String {
    let place = project.as_ref().map(|project| format!(" in {}", project.display())).unwrap_or_default();
    printable(&format!("{harness}: {}installed{place}\n", if *installed { "" } else { "not " }))
}

fn text(report: &Report) -> String {
    let row = |Placed { role, path, state }: &Placed| {
        let note = match state {
            State::Edited => " (left alone; --force overrides)",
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
    // A plugin has many files, so files with the same role and state share one row.
    let groups = report.pieces.chunk_by(|one, other| one.role == other.role && one.state == other.state);
    let rows = groups.map(|group| {
        let [role, state, mut path] = row(&group[0]);
        if group.len() > 1 {
            path += &format!(", and {} more", group.len() - 1);
        }
        [role, state, path]
    });
    let switch = |Switched { server, path, enabled }: &Switched| {
        [
            "  entry".into(),
            if *enabled { "switched on" } else { "switched off" }.into(),
            format!("{server}, in {}", path.display()),
        ]
    };
    let rows = rows.chain(report.switched.iter().map(switch));
    heading(report) + &printable(&display::table(rows)) + &report.advice.join("\n")
}

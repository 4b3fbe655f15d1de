use super::log;
use crate::cli::{Exit, Invocation, output};
use crate::error::{Error, Result};
use crate::service::homebrew::HomebrewState;
use crate::service::installer::{InstalledFile, Installer, Report, UnitFile};
use crate::service::unit_file::Origin;
use crate::service::{self, Action, Activity};

/// Have systemd or launchd own the daemon
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Write the user units or the agent, and listen from now on
    Install {
        /// Only show the files
        #[arg(long)]
        print: bool,
        /// Also replace files that you have edited
        #[arg(long)]
        force: bool,
    },
    /// Stop, and remove the files that install wrote
    Uninstall {
        /// Also remove files that you have edited
        #[arg(long)]
        force: bool,
    },
    /// Listen on the socket; the first command then starts the daemon
    Start,
    /// Stop listening, and stop the daemon
    Stop,
    /// Stop, read the files again, and start
    Restart,
    /// Show what the service manager says
    Status,
    Logs(log::Args),
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = invocation.inputs();
        let manager = service::manager(&inputs);
        let installer =
            Installer { manager: &*manager, inputs: &inputs, places: &invocation.places, warn: output::warn };
        match self.verb {
            Verb::Logs(log) => return log.run(invocation),
            Verb::Install { print: true, .. } => {
                let text = |file: &UnitFile| format!("# {}\n{}", file.path.display(), file.content);
                return invocation.show(&installer.files()?, |files| {
                    files.iter().map(text).collect::<Vec<_>>().join("\n")
                });
            }
            Verb::Status => {}
            _ if !manager.is_running() => {
                return Err(Error::failed(format!("no {} runs for this user", manager.name()))
                    .hint("mcpx works without one: the first command starts the daemon"));
            }
            Verb::Install { force, .. } => {
                installer.install(force)?;
                if manager.homebrew_service().is_some() {
                    output::warn(
                        "`brew services` runs a daemon too; end that with `brew services stop mcpx`",
                    );
                }
            }
            Verb::Uninstall { force } => installer.uninstall(force)?,
            _ if manager.installed().is_none() && manager.homebrew_service().is_some() => {
                return Err(Error::failed("`brew services` manages the daemon")
                    .hint("run `brew services start mcpx`, or its `stop` or `restart`"));
            }
            _ if manager.installed().is_none() => {
                return Err(Error::failed("the service is not installed").hint("run `mcpx service install`"));
            }
            Verb::Start => installer.hand_socket_to_manager(&[Action::Reload, Action::Start])?,
            Verb::Stop => manager.perform(Action::Stop)?,
            Verb::Restart => {
                installer.hand_socket_to_manager(&[Action::Reload, Action::Stop, Action::Start])?
            }
        }
        let report = invocation.runtime()?.block_on(installer.report())?;
        invocation.show(&report, text)
    }
}

fn text(report: &Report) -> String {
    let manager = report.manager;
    let homebrew = report.state.homebrew.as_ref().map(|HomebrewState { file, daemon, pid, failure }| {
        let daemon = daemon_text(*daemon, *pid, failure);
        format!("installed under {manager} by `brew services`\n  {}\ndaemon: {daemon}", file.display())
    });
    match homebrew {
        Some(homebrew) if report.state.installed => format!("{}\n\n{homebrew}", units_text(report)),
        Some(homebrew) => homebrew,
        None if report.state.installed => units_text(report),
        None => format!("not installed under {manager}; the first command starts the daemon"),
    }
}

fn daemon_text(daemon: Activity, pid: Option<u32>, failure: &Option<String>) -> String {
    match daemon {
        Activity::Active => format!("running, pid {}", pid.unwrap_or_default()),
        Activity::Inactive => "not running".into(),
        Activity::Failed => failure_text(failure),
    }
}

fn failure_text(failure: &Option<String>) -> String {
    format!("failed ({})", failure.as_deref().unwrap_or_default())
}

fn units_text(Report { manager, files, state }: &Report) -> String {
    let socket = match state.socket {
        Activity::Active => {
            format!("listening on {}", state.listens_on.clone().unwrap_or_default().display())
        }
        Activity::Inactive => "not listening".into(),
        Activity::Failed => failure_text(&state.failure),
    };
    let daemon = daemon_text(state.daemon, state.pid, &state.failure);
    let file = |InstalledFile { path, origin }: &InstalledFile| match origin {
        Some(Origin::Nix) => format!("  {} (from Nix)\n", path.display()),
        Some(Origin::User) => format!("  {} (edited)\n", path.display()),
        _ => format!("  {}\n", path.display()),
    };
    let enabled = match (state.masked, state.enabled) {
        (true, _) => "masked",
        (_, true) => "enabled",
        _ => "not enabled",
    };
    format!(
        "installed under {manager}, {enabled}\n{}socket: {socket}\ndaemon: {daemon}",
        files.iter().map(file).collect::<String>()
    )
}

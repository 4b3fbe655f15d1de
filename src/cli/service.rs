use super::{Exit, Invocation, log, output};
use crate::error::{Error, Result};
use crate::service::installer::{Installer, Placed, Report, UnitFile};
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
        let service =
            Installer { manager: &*manager, inputs: &inputs, places: &invocation.places, warn: output::warn };
        match self.verb {
            Verb::Logs(log) => return log.run(invocation),
            Verb::Install { print: true, .. } => {
                let text = |file: &UnitFile| format!("# {}\n{}", file.path.display(), file.content);
                return invocation
                    .show(&service.files()?, |files| files.iter().map(text).collect::<Vec<_>>().join("\n"));
            }
            Verb::Status => {}
            _ if !manager.is_running() => {
                return Err(Error::failed(format!("no {} runs for this user", manager.name()))
                    .hint("mcpx works without one: the first command starts the daemon"));
            }
            Verb::Install { force, .. } => service.install(force)?,
            Verb::Uninstall { force } => service.uninstall(force)?,
            _ if manager.installed().is_none() => {
                return Err(Error::failed("the service is not installed").hint("run `mcpx service install`"));
            }
            Verb::Start => service.take_over(&[Action::Reload, Action::Start])?,
            Verb::Stop => manager.perform(Action::Stop)?,
            Verb::Restart => service.take_over(&[Action::Reload, Action::Stop, Action::Start])?,
        }
        invocation.show(&invocation.runtime()?.block_on(service.report())?, text)
    }
}

fn text(Report { manager, files, state }: &Report) -> String {
    if !state.installed {
        return format!("not installed under {manager}; the first command starts the daemon");
    }
    let failed = format!("failed ({})", state.failure.as_deref().unwrap_or_default());
    let socket = match state.socket {
        Activity::Active => {
            format!("listening on {}", state.listens_on.clone().unwrap_or_default().display())
        }
        Activity::Inactive => "not listening".into(),
        Activity::Failed => failed.clone(),
    };
    let daemon = match state.daemon {
        Activity::Active => format!("running, pid {}", state.pid.unwrap_or_default()),
        Activity::Inactive => "not running".into(),
        Activity::Failed => failed,
    };
    let file = |Placed { path, origin }: &Placed| match origin {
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

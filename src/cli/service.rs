use std::path::PathBuf;

use serde::Serialize;

use super::{Exit, Invocation, log, output};
use crate::api::presence;
use crate::config::files;
use crate::error::{Error, Result};
use crate::service::unit_file::{self, Origin};
use crate::service::{self, Action, Activity, Manager, Plan, State};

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

#[derive(Serialize)]
struct UnitFile {
    path: PathBuf,
    content: String,
}

#[derive(Serialize)]
struct Report {
    manager: &'static str,
    files: Vec<Placed>,
    #[serde(flatten)]
    state: State,
}

#[derive(Serialize)]
struct Placed {
    path: PathBuf,
    origin: Option<Origin>,
}

struct Service<'a> {
    invocation: &'a Invocation,
    manager: &'a dyn Manager,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let inputs = invocation.inputs();
        let manager = service::manager(&inputs);
        let service = Service { invocation, manager: &*manager };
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
        invocation.show(&service.report()?, text)
    }
}

impl Service<'_> {
    fn files(&self) -> Result<Vec<UnitFile>> {
        let plan = Plan::new(&self.invocation.inputs(), &self.invocation.places)?;
        if plan.program.starts_with(files::NIX_STORE) {
            output::warn(
                "this mcpx is in no profile, so Nix may collect it; install it, or use the services.mcpx module",
            );
        }
        let texts = self.manager.render(&plan)?;
        Ok(self
            .manager
            .paths()
            .into_iter()
            .zip(texts)
            .map(|(path, text)| UnitFile { path, content: unit_file::signed(&text) })
            .collect())
    }

    fn placed(&self) -> Vec<Placed> {
        let files = self.manager.installed().into_iter().flat_map(|installed| installed.files);
        files.map(|path| Placed { origin: unit_file::origin(&path), path }).collect()
    }

    fn nix_file(&self) -> Option<PathBuf> {
        self.placed().into_iter().find(|file| file.origin == Some(Origin::Nix)).map(|file| file.path)
    }

    fn install(&self, force: bool) -> Result<()> {
        if let Some(path) = self.nix_file() {
            output::warn(&format!("left {} alone: Nix manages it, through services.mcpx", path.display()));
            return self.take_over(&[Action::Reload, Action::Start]);
        }
        let (before, mut changed) = (self.manager.installed(), false);
        for UnitFile { path, content } in self.files()? {
            if unit_file::origin(&path) == Some(Origin::User) && !force {
                output::warn(&format!(
                    "left {} alone: it is not as mcpx wrote it; --force replaces it",
                    path.display()
                ));
            } else if std::fs::read(&path).ok().as_deref() != Some(content.as_bytes()) {
                // A link, to /dev/null or into someone's dotfiles, is replaced and not written through.
                let _ = path.is_symlink().then(|| std::fs::remove_file(&path));
                files::write_atomically(&path, content.as_bytes())?;
                changed = true;
            }
        }
        // Neither manager moves a socket that is listening, and launchd rereads nothing while loaded.
        let moved = before.is_some_and(|before| {
            self.manager.installed().is_some_and(|after| after.socket != before.socket)
        });
        match moved || (changed && self.manager.name() == "launchd") {
            true => self.take_over(&[Action::Reload, Action::Enable, Action::Stop, Action::Start]),
            false => self.take_over(&[Action::Reload, Action::Enable, Action::Start]),
        }
    }

    fn uninstall(&self, force: bool) -> Result<()> {
        if let Some(path) = self.nix_file() {
            return Err(Error::failed(format!("Nix manages {}", path.display()))
                .hint("set services.mcpx.enable = false, and switch"));
        }
        let mut paths = self.manager.paths();
        paths.retain(|path| unit_file::origin(path).is_some());
        if let Some(path) = paths.iter().find(|path| unit_file::origin(path) != Some(Origin::Mcpx) && !force)
        {
            return Err(Error::failed(format!(
                "{} is not as mcpx wrote it, so nothing was removed",
                path.display()
            ))
            .hint("remove it anyway with --force"));
        }
        // Half of a pair of units cannot be stopped or disabled, and has to go all the same.
        for action in [Action::Stop, Action::Disable].into_iter().filter(|_| !paths.is_empty()) {
            self.manager.perform(action).unwrap_or_else(|error| output::warn(&error.message));
        }
        paths.iter().try_for_each(|path| {
            std::fs::remove_file(path).map_err(|cause| Error::file("remove", path, cause))
        })?;
        self.manager.perform(Action::Reload)
    }

    /// Performs actions that end with the manager listening, and retires a daemon that started by itself.
    /// That one is told to stop afterwards, so that there is no moment when nobody listens.
    fn take_over(&self, actions: &[Action]) -> Result<()> {
        let places = &self.invocation.places;
        if service::owns_socket(self.manager, places) {
            files::create_private_dir(places.socket.parent().unwrap_or(&places.state))?;
        }
        actions.iter().try_for_each(|action| self.manager.perform(*action))?;
        presence::dismiss_orphan(&places.socket);
        Ok(())
    }

    fn report(&self) -> Result<Report> {
        let state = match self.manager.is_running() {
            true => self.invocation.runtime()?.block_on(self.manager.state())?,
            false => State::default(),
        };
        Ok(Report { manager: self.manager.name(), files: self.placed(), state })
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

//! Puts the units in place and takes them away again, leaving other people's files alone.

use std::path::PathBuf;

use serde::Serialize;

use super::unit_file::{self, Origin};
use super::{Action, Manager, Plan, State};
use crate::api::presence;
use crate::config::paths::Places;
use crate::config::{Inputs, files};
use crate::error::{Error, Result};

#[derive(Serialize)]
pub struct UnitFile {
    pub path: PathBuf,
    pub content: String,
}

#[derive(Serialize)]
pub struct Report {
    pub manager: &'static str,
    pub files: Vec<Placed>,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Serialize)]
pub struct Placed {
    pub path: PathBuf,
    pub origin: Option<Origin>,
}

pub struct Installer<'a> {
    pub manager: &'a dyn Manager,
    pub inputs: &'a Inputs<'a>,
    pub places: &'a Places,
    pub warn: fn(&str),
}

impl Installer<'_> {
    pub fn files(&self) -> Result<Vec<UnitFile>> {
        let plan = Plan::new(self.inputs, self.places)?;
        if plan.program.starts_with(files::NIX_STORE) {
            (self.warn)(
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

    pub fn install(&self, force: bool) -> Result<()> {
        if let Some(path) = self.nix_file() {
            (self.warn)(&format!("left {} alone: Nix manages it, through services.mcpx", path.display()));
            return self.take_over(&[Action::Reload, Action::Start]);
        }
        let before = self.manager.installed();
        let mut changed = false;
        for UnitFile { path, content } in self.files()? {
            if unit_file::origin(&path) == Some(Origin::User) && !force {
                (self.warn)(&format!(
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
        if moved || (changed && self.manager.name() == "launchd") {
            self.take_over(&[Action::Reload, Action::Enable, Action::Stop, Action::Start])
        } else {
            self.take_over(&[Action::Reload, Action::Enable, Action::Start])
        }
    }

    pub fn uninstall(&self, force: bool) -> Result<()> {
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
            self.manager.perform(action).unwrap_or_else(|error| (self.warn)(&error.message));
        }
        paths.iter().try_for_each(|path| {
            std::fs::remove_file(path).map_err(|cause| Error::file("remove", path, cause))
        })?;
        self.manager.perform(Action::Reload)
    }

    /// Performs actions that end with the manager listening, and retires a daemon that started by itself.
    /// That one is told to stop afterwards, so that there is no moment when nobody listens.
    pub fn take_over(&self, actions: &[Action]) -> Result<()> {
        let places = self.places;
        if super::owns_socket(self.manager, places) {
            files::create_private_dir(places.socket.parent().unwrap_or(&places.state))?;
        }
        actions.iter().try_for_each(|action| self.manager.perform(*action))?;
        presence::dismiss_orphan(&places.socket);
        Ok(())
    }

    pub async fn report(&self) -> Result<Report> {
        let state =
            if self.manager.is_running() { super::query_state(self.inputs).await? } else { State::default() };
        Ok(Report { manager: self.manager.name(), files: self.placed(), state })
    }
}
